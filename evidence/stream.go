package evidence

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/jcs"
)

// A Source is evidence as people save it: any layout, with or without a byte-order mark.
type Source struct {
	Name   string // for messages
	Reader io.Reader
}

// Progress tells how far [Verifier.Verify] has got. It reads all the calls before it judges any.
type Progress struct {
	Read, Judged int
}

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
		Verifier: v, sources: sources, now: time.Now().Unix(),
		subjectOf: map[subjectKey]int32{}, seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
	}
	for _, s := range []*spool{&r.calls, &r.observations, &r.records, &r.citations} {
		defer s.close()
	}
	if err := r.read(ctx); err != nil {
		return nil, err
	}
	if err := inOrder(ctx, r.records.batches(), r.verifyRecord, r.noteRecord); err != nil {
		return nil, err
	}
	err := inOrder(ctx, r.calls.batches(), r.judge, func(it item, j judgement) error {
		result, err := r.conclude(it, j)
		if err != nil {
			return err
		}
		r.summary.count(result)
		r.tellProgress(&r.progress.Judged)
		return emit(result)
	})
	if err == nil {
		err = r.reportStrays()
	}
	if err != nil {
		return nil, err
	}
	if r.summary.Calls == 0 {
		r.summary.report(Finding{}, invalid(NoCalls, "the evidence holds no calls"))
	}
	summary := r.summary // a pointer into the run would keep all of it alive
	return &summary, nil
}

// A run is one call of Verify.
type run struct {
	*Verifier
	sources  []Source
	now      int64
	summary  Summary
	progress Progress

	calls, observations, records, citations spool
	kept                                    []*Object

	seeds     [2]maphash.Seed
	subjectOf map[subjectKey]int32
	subjects  []subject
	provedBy  []string // for each segment, the identity that signed its checkpoint; empty if it failed
}

// A subject is what is known of one authorization_id.
type subject struct {
	observations, citations ref   // the last of each
	calls                   uint8 // 0, 1, or 2 for more
	used                    bool  // by a call that has been concluded
}

// A subjectKey stands for an id of any length. Its seeds are random and secret, so ids cannot be made to collide.
type subjectKey [2]uint64

const noSubject = -1

func (r *run) keyOf(id string) subjectKey {
	return subjectKey{maphash.String(r.seeds[0], id), maphash.String(r.seeds[1], id)}
}

func (r *run) subject(key subjectKey) int32 {
	index, known := r.subjectOf[key]
	if !known {
		index = int32(len(r.subjects))
		r.subjectOf[key], r.subjects = index, append(r.subjects, subject{})
	}
	return index
}

func (r *run) tellProgress(counter *int) {
	if *counter++; r.Progress != nil && *counter%1024 == 0 {
		r.Progress(r.progress)
	}
}

func (r *run) where(it item) Finding { return Finding{File: r.sources[it.source].Name, Line: it.line} }

// executorOf returns who signed the checkpoint that proves an entry, or "" if none does.
func (r *run) executorOf(it item) string {
	if it.segment == 0 {
		return ""
	}
	return r.provedBy[it.segment-1]
}

func (r *run) momentOf(it item, o *Object) moment { return r.moment(o, r.executorOf(it) != "", r.now) }

// parse reads an item. If it is not JSON, the error names the line of the fault.
func (r *run) parse(it item) (*Object, error) {
	if it.kept > 0 {
		return r.kept[it.kept-1], nil
	}
	o, err := ParseObject(it.data)
	if fault, ok := errors.AsType[*jcs.Error](err); ok {
		it.line += fault.Line(it.data) - 1
		err = refusalOf(fault, r.where(it))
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

// A judgement is a call's hearing, as far as it can go without knowing the calls before it.
type judgement struct {
	*hearing
	err error
}

func (r *run) judge(it item) judgement {
	call, err := r.parse(it)
	if err != nil {
		result := &Result{ID: call.AuthorizationID(), Tool: call.Tool(), Finding: r.where(it)}
		result.refuse(err)
		return judgement{hearing: &hearing{result: result}}
	}
	h := r.open(call, r.momentOf(it, call))
	h.result.File, h.result.Line = r.sources[it.source].Name, it.line
	// Of several calls with one id, only the first may have the observations: that keeps time linear.
	if it.subject != noSubject && r.subjects[it.subject].calls == 1 {
		err = r.hear(it, h)
	}
	return judgement{h, err}
}

// hear brings the records and observations that name a call to its hearing.
func (r *run) hear(it item, h *hearing) error {
	s := &r.subjects[it.subject]
	if err := r.citations.chain(s.citations, h.cite); err != nil {
		return err
	}
	if logger := r.executorOf(it); logger != "" {
		h.ranBy(logger)
		h.sharedLog = !h.result.Recorded && r.Executor == ""
	}
	h.beginObservations()
	if h.authorization == nil {
		return nil
	}
	return r.observations.chain(s.observations, func(it item) {
		observation, _ := r.parse(it) // only objects that parse are kept as observations
		h.observe(observation, r.momentOf(it, observation))
	})
}

// conclude runs in input order, so that it can tell a first use from a replay.
// Only a genuine signature uses up an id; a forgery cannot spoil the real call.
func (r *run) conclude(it item, j judgement) (*Result, error) {
	if j.err != nil || j.result.Authorization == Invalid {
		return j.result, j.err
	}
	switch s := &r.subjects[it.subject]; {
	case s.calls == 1:
	case s.used:
		j.result.refuse(mismatch(AuthorizationReplayed, "an earlier call has already used this authorization_id"))
	default:
		s.used = true
		return j.result, r.hear(it, j.hearing)
	}
	return j.result, nil
}

// reportStrays reports the observations whose call is nowhere.
func (r *run) reportStrays() error {
	for _, s := range r.subjects {
		if s.calls > 0 {
			continue
		}
		err := r.observations.chain(s.observations, func(it item) {
			observation, _ := r.parse(it)
			stray := mismatch(ObservationWithoutCall, "this observation is of call %.80q, which is not in the evidence", observation.AuthorizationID())
			stray.Hint = "verify it together with the file that holds its call"
			r.summary.report(r.where(it), stray)
		})
		if err != nil {
			return fmt.Errorf("reading observations back: %w", err)
		}
	}
	return nil
}
