package evidence

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/trace"
)

// facts are a call, its observations, and what has been proved about them.
type facts struct {
	call         *Call
	timing       timing
	observations []timedObservation // in input order
	citations    []citation         // by TRACE records that have verified
	logSigner    string             // who signed the checkpoint that proves the call, if one does
}

type timedObservation struct {
	*Observation
	timing timing
}

// A citation is an executor's signed word that it ran a call.
type citation struct {
	trace.Citation
	executor string
}

// judge is the only way to a verdict. It reads nothing but the verifier's
// configuration and the facts, and changes neither.
func (v *Verifier) judge(f facts) *Result {
	if f.call.IsObservation() { // the call's own object holds one too
		f.observations = append(slices.Clip(f.observations), timedObservation{f.call.Observation(), f.timing})
	}
	result, authorization := v.judgeAuthorization(f)
	if result.Authorization != Invalid && result.Authorization != Mismatch {
		result = judgeCitations(result, f)
	}
	executors := v.executorsOf(f, result.Recorded)
	if len(executors) > 0 {
		result.Executor = executors[0]
	}
	if result.Authorization == Verified {
		result = v.judgeEffect(result, authorization, f, executors)
	}
	return &result
}

// judgeAuthorization returns the authorization too, if the result is that it verified.
func (v *Verifier) judgeAuthorization(f facts) (Result, *bridge.Authorization) {
	call := f.call
	result := Result{
		ID:         call.ID,
		Tool:       strings.Clone(call.Tool), // the clone lets go of the arguments
		Authorizer: call.Authorizer,
		Time:       cmp.Or(f.timing.logged, call.AuthorizedAt),
		Call:       call,
		LoggedBy:   f.logSigner,
	}
	for _, o := range f.observations {
		result.Observations = append(result.Observations, JudgedObservation{Observation: o.Observation})
	}

	grant, err := v.verifyGrant(call.Object, f.timing)
	if err == nil && (call.withholds("tool_call") || call.withholds("declaration") || call.withholds("transcript")) {
		result.Tool = cmp.Or(result.Tool, strings.Join(grant.Terms().Tools, ", "))
		return result.withheld(), nil
	}
	var authorization *bridge.Authorization
	if err == nil {
		authorization, err = matchGrant(grant, call)
	}
	if err == nil {
		result.Authorization = Verified
		return result, authorization
	}

	result = result.refused(err)
	result.Hint = cmp.Or(hintFor(result.Reason, f.timing), result.Hint)
	if result.Reason == bridge.AuthorizationMalformed && isKey(call.Bridge) {
		result.Hint = keyHint
	}
	if result.Authorization == Denied && f.timing.proved && !call.Log.Dispatched {
		result.Authorization = Blocked
		result.Message += ", and it was never dispatched"
	}
	return result, nil
}

// judgeCitations holds the call to what verified records say of it.
func judgeCitations(result Result, f facts) Result {
	for _, c := range f.citations {
		otherBridge := c.BridgeDigest != "" && !trace.Matches(c.BridgeDigest, f.call.Bridge)
		otherCall := c.ToolCallDigest != "" && c.ToolCallDigest != f.call.ToolCallDigest
		if otherBridge || otherCall {
			return result.refused(mismatch(RecordCitationMismatch,
				"a TRACE record by %s cites another authorization or call under this id", c.executor))
		}
	}
	result.Recorded = len(f.citations) > 0
	if result.Recorded && result.Authorization == Blocked {
		result.Authorization = Denied
		result.Message = result.Authorizer + " denied this call, but a TRACE record by " + f.citations[0].executor + " says that it ran"
	}
	return result
}

// executorsOf returns every identity that must be taken to have run the call.
func (v *Verifier) executorsOf(f facts, recorded bool) []string {
	if v.Executor != "" {
		return []string{v.Executor}
	}
	var executors []string
	for _, c := range f.citations {
		if recorded && !slices.Contains(executors, c.executor) {
			executors = append(executors, c.executor)
		}
	}
	if f.logSigner != "" {
		executors = append(executors, f.logSigner)
	}
	return executors
}

// hintFor says what a user of the command can do about a refusal, where that is known.
func hintFor(reason bridge.Reason, t timing) string {
	switch reason {
	case bridge.AuthorizationExpired, bridge.AuthorizationNotYetValid, bridge.ObservationStale:
		return t.hint
	case bridge.AuthorizerKeyMismatch, bridge.ObserverKeyMismatch:
		return `if you trust that key, add it with "tallystick key trust" or name its trust store with --trust`
	}
	return ""
}
