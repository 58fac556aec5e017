package evidence

import (
	"errors"
	"slices"
	"strings"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trace"
)

// A verifiedRecord is a TRACE record's say on the calls that it cites, or why it has none.
type verifiedRecord struct {
	record    *trace.Record
	citations []trace.Citation
	err       error
}

func (r *run) verifyRecord(it item) (v verifiedRecord) {
	o, _ := r.parse(it) // only objects that parse are kept as records
	m := r.momentOf(it, o)
	if v.record, v.err = trace.Verify(r.Trust, o.Trace, trace.Options{Now: m.at}); v.err == nil {
		v.err = m.inService(v.record.Key())
	}
	if !given(o.ToolTranscript) {
		o.ToolTranscript = jcs.Value{}
	}
	if v.err == nil {
		v.citations, v.err = v.record.Citations(o.ToolTranscript)
	}
	if fault, ok := errors.AsType[*trace.Error](v.err); ok {
		refusal := invalid(bridge.Reason(fault.Reason), "%v", fault)
		if fault.Reason == trace.TranscriptMismatch {
			refusal.Class = bridge.ErrMismatch
		}
		if fault.Reason == trace.Stale {
			refusal.Hint = m.hint
		}
		v.err = refusal
	}
	return v
}

// noteRecord files each citation with its call. A cited call that is not in the evidence is no fault.
func (r *run) noteRecord(it item, v verifiedRecord) (err error) {
	if v.err != nil {
		r.summary.report(r.where(it), v.err)
		return nil
	}
	r.summary.Records++
	for _, note := range v.record.Notes() {
		if !slices.Contains(r.summary.Notes, note) && len(r.summary.Notes) < maxListed {
			r.summary.Notes = append(r.summary.Notes, note)
		}
	}
	for _, c := range v.citations {
		index, known := r.subjectOf[r.keyOf(c.AuthorizationID)]
		if !known {
			continue
		}
		s := &r.subjects[index]
		citation := []byte(c.BridgeDigest + " " + c.ToolCallDigest + " " + v.record.Executor())
		if s.citations, err = r.citations.add(item{data: citation, previous: s.citations}); err != nil {
			return err
		}
	}
	return nil
}

// cite holds the call to what a verified record says of it.
func (h *hearing) cite(citation item) {
	if h.result.Authorization == Invalid || h.result.Authorization == Mismatch {
		return
	}
	parts := strings.SplitN(string(citation.data), " ", 3)
	bridgeDigest, toolCallDigest, executor := parts[0], parts[1], parts[2]
	if bridgeDigest != "" && !trace.Matches(bridgeDigest, h.call.Bridge) || toolCallDigest != "" && toolCallDigest != h.call.claim("tool_call_digest") {
		h.authorization, h.result.Recorded = nil, false
		h.result.refuse(mismatch(RecordCitationMismatch, "a TRACE record by %s cites another authorization or call under this id", executor))
		return
	}
	if h.result.Recorded = true; h.result.Authorization == Blocked {
		h.result.Authorization = Denied
		h.result.Message = h.result.Authorizer + " denied this call, but a TRACE record by " + executor + " says that it ran"
	}
	h.ranBy(executor)
}
