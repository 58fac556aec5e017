package evidence

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
)

// beginObservations finds what is expected of the call, and judges the observation in its own object.
func (h *hearing) beginObservations() {
	if h.authorization == nil {
		return
	}
	h.requirements = h.require()
	h.result.Expected = h.requirements.Predicate != nil
	h.result.Successor = Absent
	h.decide(bridge.Evaluate(nil, h.requirements, h.moment.at), h.moment)
	if h.call.IsObservation() {
		h.observe(h.call, h.moment)
	}
}

func (h *hearing) require() bridge.Requirements {
	r := bridge.Requirements{MaxAge: h.MaxAge, AllowSelfObservation: h.AllowSelfObservation}
	if h.Policy == nil && h.Expect == nil {
		return r
	}
	call := h.call.PolicyCall()
	h.expect = h.Expect
	if h.Policy != nil {
		rule, err := h.Policy.Match(call)
		if err == nil {
			h.expect, r.AllowSelfObservation = cmp.Or(h.expect, rule.Expect), r.AllowSelfObservation || !rule.Independent
		} else if h.expect == nil {
			r.Predicate = func(jcs.Value) (bool, error) { return false, err }
		}
	}
	if h.expect != nil {
		r.Predicate = remembering(h.expect, call)
	}
	return r
}

// remembering evaluates each distinct observation once. Anyone can repeat a
// signed line, and every copy would cost a pass over the call's arguments.
func remembering(expect *policy.Predicate, call policy.Call) bridge.Predicate {
	type answer struct {
		holds bool
		err   error
	}
	answers := map[jcs.Digest]answer{}
	return func(observation jcs.Value) (bool, error) {
		digest := observation.Digest()
		a, known := answers[digest]
		if !known {
			a.holds, a.err = expect.Eval(call, observation)
			answers[digest] = a
		}
		return a.holds, a.err
	}
}

// weights orders what observations can show. The heaviest decides; among those
// that establish nothing, that is the one that passed the most checks.
var weights = []string{
	string(bridge.SuccessorAbsent), string(bridge.ObserverNotIndependent), string(bridge.ObserverUntrusted),
	string(bridge.ObservationFuture), string(bridge.ObservationStale), string(bridge.ObservationPrecedesAuthorization),
	string(bridge.ExecutorUnknown), string(bridge.PredicateAbsent), string(bridge.PredicateUndecidable),
	string(bridge.PredicateSatisfied), string(Withheld), string(bridge.PredicateContradicted), string(Mismatch), string(Invalid),
}

// outweighs reports whether this finding now decides.
func outweighs[Word ~string](h *hearing, finding Word) bool {
	weight := slices.Index(weights, string(finding))
	if weight <= h.weight {
		return false
	}
	h.weight = weight
	return true
}

func (h *hearing) observe(o *Object, m moment) {
	if h.authorization == nil {
		return
	}
	if o.withholds("after") {
		if outweighs(h, Withheld) {
			h.withhold()
		}
		return
	}
	r := h.result
	successor, err := h.authorization.VerifySuccessor(h.Trust, o.Successor, o.After)
	if err == nil {
		err = m.inService(successor.Key())
	}
	if err != nil {
		finding := r.Finding
		if state := finding.explain(err); outweighs(h, state) {
			r.Authorization, r.Successor, r.Outcome, r.Observer, r.Finding = Verified, state, "", "", finding
			h.hint(m)
		}
		return
	}

	var executed, probeError, result jcs.Value
	successor.Observation().Fields([]string{"executed_call_digest", "probe_error", "result"}, &executed, &probeError, &result)
	if status := result.Get("status").TextOrEmpty(); status != "" && h.mayHaveRun(successor) {
		r.Reported = strings.Clone(status)
	}
	if !executed.IsZero() && executed.TextOrEmpty() != h.authorization.ToolCallDigest().String() {
		if outweighs(h, Mismatch) {
			r.refuse(mismatch(ExecutedCallMismatch, "%s saw a call run that is not the one that was authorized", successor.Observer()))
		}
		return
	}

	h.requirements.Executor = r.Executor
	if h.mayHaveRun(successor) {
		h.requirements.Executor = successor.Observer()
	}
	verdict := bridge.Evaluate(successor, h.requirements, m.at)
	if !outweighs(h, verdict.Reason) {
		return
	}
	r.Authorization, r.Successor, r.Observer = Verified, Bound, successor.Observer()
	h.decide(verdict, m)
	switch cause := probeError.TextOrEmpty(); {
	case cause == "" || strings.Contains(r.Message, cause):
	case r.Reason == bridge.ObserverNotIndependent:
		r.Message, r.Hint = "no independent observer saw the call: "+cause, ""
	case r.Outcome == bridge.NotEstablished:
		r.Message += "; the probe failed: " + cause
	}
}

func (h *hearing) mayHaveRun(s *bridge.Successor) bool {
	// A kid given for the identity must not make its holder pass for someone else.
	return slices.Contains(h.executors, s.Observer()) || h.Executor == s.Key().ID() || h.sharedLog && h.Trust.Executes(s.Observer())
}

func (h *hearing) decide(verdict bridge.Verdict, m moment) {
	r := h.result
	r.Outcome, r.Reason, r.Message, r.Hint = verdict.Outcome, verdict.Reason, verdict.Message, ""
	h.hint(m)
}
