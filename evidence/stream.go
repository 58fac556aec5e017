package evidence

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/internal/spool"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trace"
)

// A Source is evidence as people save it: any layout, with or without a byte-order mark.
type Source struct {
	Name   string // for messages
	Reader io.Reader
}

// progressEvery is how many calls pass between two reports of progress.
const progressEvery = 1024

// Verify checks all the evidence, and gives emit a result for each call, in input order.
// Bad evidence is reported in the results and the summary. An error means that
// the check could not be finished, and that nothing was shown.
//
// An observation, a record or a checkpoint may stand anywhere after or before its
// call, so there are three passes: read everything and prove the log, verify the
// records, then judge the calls. Between them, evidence past a few megabytes waits in
// private temporary files, and memory holds about 100 bytes a call.
func (v *Verifier) Verify(ctx context.Context, sources []Source, emit func(*Result) error) (*Summary, error) {
	r := &run{
		Verifier:  v,
		sources:   sources,
		now:       time.Now().Unix(),
		seeds:     [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		subjectOf: map[subjectKey]uint32{},
		subjects:  make([]subject, 1),
	}
	for _, s := range []*spool.Spool{&r.calls, &r.observations, &r.records, &r.citations} {
		defer s.Close()
	}
	if err := r.read(ctx); err != nil {
		return nil, err
	}
	if err := spool.InOrder(ctx, r.records.Batches(), r.verifyRecord, r.fileCitations); err != nil {
		return nil, err
	}
	if err := r.judgeCalls(ctx, emit); err != nil {
		return nil, err
	}
	if err := r.reportStrays(); err != nil {
		return nil, err
	}
	if r.summary.Calls == 0 {
		r.summary.report(Finding{}, invalid(NoCalls, "the evidence holds no calls"))
	}
	summary := r.summary // a pointer into the run would keep all of it alive
	return &summary, nil
}

// A run is one call of Verify. It gathers the facts about each call for the judge.
type run struct {
	*Verifier
	sources   []Source
	now       int64
	summary   Summary
	callsRead int

	calls, observations, records, citations spool.Spool
	kept                                    []*Object // large objects, which are not spooled

	seeds      [2]maphash.Seed
	subjectOf  map[subjectKey]uint32
	subjects   []subject // the first is unused, as an item with no subject has 0
	logSigners []string  // for each segment, the identity that signed its checkpoint; empty if it failed
}

// A subject is what is known of one authorization_id.
type subject struct {
	observations, citations spool.Ref // the last of each
	calls                   uint8     // 0, 1, or 2 for more
	used                    bool      // by a genuine call that has been judged
}

// A subjectKey stands for an id of any length. Its seeds are random and secret, so ids cannot be made to collide.
type subjectKey [2]uint64

func (r *run) keyOf(id string) subjectKey {
	return subjectKey{maphash.String(r.seeds[0], id), maphash.String(r.seeds[1], id)}
}

func (r *run) where(item spool.Item) Finding {
	return Finding{File: r.sources[item.Source].Name, Line: item.Line}
}

// logSigner returns who signed the checkpoint that proves an entry, or "" if none does.
func (r *run) logSigner(item spool.Item) string {
	if item.Segment == 0 {
		return ""
	}
	return r.logSigners[item.Segment-1]
}

// parse reads an item. If it is not JSON, the error names the line of the fault.
func (r *run) parse(item spool.Item) (*Object, error) {
	if item.Kept > 0 {
		return r.kept[item.Kept-1], nil
	}
	o, err := ParseObject(item.Data)
	if fault, ok := errors.AsType[*jcs.Error](err); ok {
		item.Line += fault.Line(item.Data) - 1
		err = refusalOf(fault, r.where(item))
	}
	return &o, err
}

func refusalOf(fault *jcs.Error, where Finding) error {
	reason := bridge.NoCanonicalForm
	switch fault.Fault {
	case jcs.Syntax:
		reason = SyntaxError
	case jcs.TooDeep, jcs.TooLarge:
		reason = bridge.LimitExceeded
	}
	return invalid(reason, "%s: %v", where.Where(), fault)
}

func (r *run) verifyRecord(item spool.Item) RecordResult {
	o, _ := r.parse(item) // only objects that parse are spooled as records
	return r.judgeRecord(*o, r.timingOf(*o, r.logSigner(item) != "", r.now), trace.Options{})
}

// fileCitations files each of a record's citations with its call. A cited call that is not in the evidence is no fault.
func (r *run) fileCitations(item spool.Item, record RecordResult) (err error) {
	if record.State != Verified {
		problem := Problem{State: record.State, Finding: r.where(item)}
		problem.Reason = record.Reason
		problem.Message = record.Message
		if record.Reason == bridge.Reason(trace.Stale) {
			o, _ := r.parse(item)
			problem.Hint = r.timingOf(*o, r.logSigner(item) != "", r.now).hint
		}
		r.summary.add(problem)
		return nil
	}
	r.summary.Records++
	for _, note := range record.Notes {
		if !slices.Contains(r.summary.Notes, note) && len(r.summary.Notes) < maxListed {
			r.summary.Notes = append(r.summary.Notes, note)
		}
	}
	for _, c := range record.citations {
		index, known := r.subjectOf[r.keyOf(c.AuthorizationID)]
		if !known {
			continue
		}
		s := &r.subjects[index]
		encoded := c.BridgeDigest + " " + c.ToolCallDigest + " " + record.Executor
		if s.citations, err = r.citations.Add(spool.Item{Data: []byte(encoded), Previous: s.citations}); err != nil {
			return err
		}
	}
	return nil
}

// judgeCalls judges on all cores, and then goes through the results in input
// order, to tell the first use of an authorization_id from a replay.
func (r *run) judgeCalls(ctx context.Context, emit func(*Result) error) error {
	type judged struct {
		result *Result
		err    error
	}
	work := func(item spool.Item) judged {
		// Of several calls with one id, only the first gets the observations: that keeps time linear.
		result, err := r.judgeCall(item, r.subjects[item.Subject].calls == 1)
		return judged{result, err}
	}
	return spool.InOrder(ctx, r.calls.Batches(), work, func(item spool.Item, j judged) error {
		// Only a genuine signature uses up an id, so that a forgery cannot spoil the real call.
		if s := &r.subjects[item.Subject]; j.err == nil && s.calls > 1 && j.result.Authorization != Invalid {
			if s.used {
				*j.result = j.result.refused(mismatch(AuthorizationReplayed, "an earlier call has already used this authorization_id"))
			} else {
				j.result, j.err = r.judgeCall(item, true)
			}
			s.used = true
		}
		if j.err != nil {
			return j.err
		}
		j.result.File = r.sources[item.Source].Name
		j.result.Line = item.Line
		r.summary.count(j.result)
		if r.Progress != nil && r.summary.Calls%progressEvery == 0 {
			r.Progress(r.callsRead, r.summary.Calls)
		}
		return emit(j.result)
	})
}

// judgeCall gathers the facts about a call, with or without the objects that name it, and judges them.
func (r *run) judgeCall(item spool.Item, joined bool) (*Result, error) {
	o, fault := r.parse(item)
	call := o.Call()
	if fault != nil {
		result := Result{ID: o.AuthorizationID(), Tool: call.Tool}.refused(fault)
		return &result, nil
	}
	f := facts{call: call, logSigner: r.logSigner(item)}
	f.timing = r.timingOf(*o, f.logSigner != "", r.now)
	if !joined {
		return r.judge(f), nil
	}

	s := &r.subjects[item.Subject]
	err := r.citations.Chain(s.citations, func(item spool.Item) {
		parts := strings.SplitN(string(item.Data), " ", 3)
		f.citations = append(f.citations, citation{trace.Citation{BridgeDigest: parts[0], ToolCallDigest: parts[1]}, parts[2]})
	})
	if err != nil {
		return nil, err
	}
	err = r.observations.Chain(s.observations, func(item spool.Item) {
		o, _ := r.parse(item) // only objects that parse are spooled as observations
		f.observations = append(f.observations, timedObservation{o.Observation(), r.timingOf(*o, r.logSigner(item) != "", r.now)})
	})
	if err != nil {
		return nil, err
	}
	slices.Reverse(f.observations) // a chain runs backwards
	return r.judge(f), nil
}

// reportStrays reports the observations whose call is nowhere.
func (r *run) reportStrays() error {
	for _, s := range r.subjects {
		if s.calls > 0 {
			continue
		}
		err := r.observations.Chain(s.observations, func(item spool.Item) {
			o, _ := r.parse(item)
			stray := mismatch(ObservationWithoutCall,
				"this observation is of call %.80q, which is not in the evidence", o.AuthorizationID())
			r.summary.report(r.where(item), hinted(stray, "verify it together with the file that holds its call"))
		})
		if err != nil {
			return fmt.Errorf("reading observations back: %w", err)
		}
	}
	return nil
}
