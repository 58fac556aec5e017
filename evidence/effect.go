package evidence

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
)

// judgeEffect judges each observation of an authorized call, and returns the result that the weightiest gives.
func (v *Verifier) judgeEffect(authorized Result, authorization *bridge.Authorization, f facts, executors []string) Result {
	requirements, source := v.requirementsFor(f.call)
	authorized.Expected = requirements.Predicate != nil
	authorized.Expect = source
	// While only a checkpoint names the executor, any gateway that shares the log may have run the call.
	sharedLog := f.logSigner != "" && !authorized.Recorded && v.Executor == ""

	decisive := authorized.evaluated(Absent, bridge.Evaluate(nil, requirements, f.timing.at), f.timing)
	reported := ""
	for i, o := range f.observations {
		var result Result
		successor, err := v.verifySuccessor(authorization, o)
		switch {
		case o.withholds("after"):
			result = authorized.withheld()
		case err != nil:
			result = authorized
			result.Successor = result.explain(err)
			result.Hint = cmp.Or(hintFor(result.Reason, o.timing), result.Hint)
		default:
			requirements.Executor = authorized.Executor
			// A kid given for the executor's identity must not make its holder pass for someone else.
			if slices.Contains(executors, o.Observer) || v.Executor == successor.Key().ID() || sharedLog && v.Trust.Executes(o.Observer) {
				requirements.Executor = o.Observer
				reported = cmp.Or(reported, o.Reported)
			}
			result = judgeSuccessor(authorized, successor, o, requirements)
		}
		if result.Successor != Bound {
			fault := result.Finding
			authorized.Observations[i].Fault = &fault
		}
		if weightOf(&result) >= weightOf(&decisive) {
			decisive = result
		}
	}
	decisive.Reported = strings.Clone(reported)
	return decisive
}

// requirementsFor returns what is expected of a call, and the source of the predicate.
func (v *Verifier) requirementsFor(call *Call) (requirements bridge.Requirements, source string) {
	requirements = bridge.Requirements{MaxAge: v.MaxAge, AllowSelfObservation: v.AllowSelfObservation}
	expect := v.Expect
	if v.Policy != nil {
		rule, err := v.Policy.Match(call.PolicyCall())
		if err == nil {
			expect = cmp.Or(expect, rule.Expect)
			requirements.AllowSelfObservation = v.AllowSelfObservation || !rule.Independent
		} else {
			requirements.Predicate = func(jcs.Value) (bool, error) { return false, err }
		}
	}
	if expect == nil {
		return requirements, ""
	}
	requirements.Predicate = memoized(expect, call.PolicyCall())
	return requirements, expect.String()
}

// memoized evaluates each distinct observation once. Anyone can repeat a
// signed line, and every copy would cost a pass over the call's arguments.
func memoized(expect *policy.Predicate, call policy.Call) bridge.Predicate {
	holds := map[jcs.Digest]bool{}
	undecidable := map[jcs.Digest]error{}
	return func(observation jcs.Value) (bool, error) {
		digest := observation.Digest()
		if _, known := holds[digest]; !known {
			holds[digest], undecidable[digest] = expect.Eval(call, observation)
		}
		return holds[digest], undecidable[digest]
	}
}

func (v *Verifier) verifySuccessor(authorization *bridge.Authorization, o timedObservation) (*bridge.Successor, error) {
	successor, err := authorization.VerifySuccessor(v.Trust, o.Successor, o.After)
	if err != nil {
		return nil, err
	}
	return successor, o.timing.checkInService(successor.Key())
}

// judgeSuccessor returns the result that one bound observation would give by itself.
func judgeSuccessor(authorized Result, successor *bridge.Successor, o timedObservation, requirements bridge.Requirements) Result {
	if !o.ExecutedCall.IsZero() && o.ExecutedCall.TextOrEmpty() != authorized.Call.ToolCallDigest {
		return authorized.refused(mismatch(ExecutedCallMismatch,
			"%s saw a call run that is not the one that was authorized", o.Observer))
	}
	result := authorized.evaluated(Bound, bridge.Evaluate(successor, requirements, o.timing.at), o.timing)
	result.Observer = o.Observer
	if o.ProbeError == "" || strings.Contains(result.Message, o.ProbeError) {
		return result
	}
	if result.Reason == bridge.ObserverNotIndependent {
		result.Message = "no independent observer saw the call: " + o.ProbeError
		result.Hint = ""
	} else if result.Outcome == bridge.NotEstablished {
		result.Message += "; the probe failed: " + o.ProbeError
	}
	return result
}

// evaluated returns the result with the bridge's outcome.
func (r Result) evaluated(successor State, verdict bridge.Verdict, t timing) Result {
	r.Successor = successor
	r.Outcome = verdict.Outcome
	r.Finding = Finding{Reason: verdict.Reason, Message: verdict.Message, Hint: hintFor(verdict.Reason, t)}
	if !r.Expected {
		return r
	}
	switch r.Reason {
	case bridge.ExecutorUnknown:
		r.Hint = "say who ran the call with --executor NAME, or pass --allow-self-observation"
	case bridge.ObserverNotIndependent:
		r.Hint = `to take the executor's own word, give the rule "independent: false", or pass --allow-self-observation`
	case bridge.PredicateContradicted, bridge.PredicateUndecidable:
		if r.Expect != "" {
			r.Hint = "the predicate is " + strings.Join(strings.Fields(r.Expect), " ")
		}
	}
	return r
}

// A weight says which of a call's observations decides: the weightiest, and of equals the last.
type weight int

const (
	// Those that establish nothing, by how many checks they passed.
	weightAbsent weight = iota
	weightNotIndependent
	weightUntimely
	weightExecutorUnknown
	weightUndecided

	// A success outweighs those, and anything that could show a failure outweighs a success.
	weightEstablished
	weightWithheld
	weightContradicted
	weightMismatch
	weightInvalid
)

func weightOf(r *Result) weight {
	switch r.Verdict() {
	case VerdictInvalid:
		return weightInvalid
	case VerdictMismatch:
		return weightMismatch
	case VerdictContradicted:
		return weightContradicted
	case VerdictWithheld:
		return weightWithheld
	case VerdictEstablished:
		return weightEstablished
	}
	switch r.Reason {
	case bridge.SuccessorAbsent:
		return weightAbsent
	case bridge.ObserverNotIndependent:
		return weightNotIndependent
	case bridge.ObservationFuture, bridge.ObservationStale, bridge.ObservationPrecedesAuthorization:
		return weightUntimely
	case bridge.ExecutorUnknown:
		return weightExecutorUnknown
	}
	return weightUndecided
}
