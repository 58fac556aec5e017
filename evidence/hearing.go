package evidence

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/policy"
)

// A hearing builds up one call's Result: open, then executors, then beginObservations and observe.
type hearing struct {
	*Verifier
	call          *Object
	moment        moment
	authorization *bridge.Authorization // nil if it failed
	result        *Result

	executors    []string // every identity that must be taken to have run the call
	sharedLog    bool     // only a checkpoint names the executor, and any gateway that shares the log may have run the call
	requirements bridge.Requirements
	expect       *policy.Predicate
	weight       int // of the observation that decides so far
}

func (v *Verifier) open(call *Object, m moment) *hearing {
	r := &Result{Time: m.logged}
	h := &hearing{Verifier: v, call: call, moment: m, result: r}
	if v.Executor != "" {
		h.executors, r.Executor = []string{v.Executor}, v.Executor
	}

	grant, err := v.grant(call, m)
	if err == nil {
		r.ID, r.Authorizer, r.Time = grant.ID(), grant.Authorizer(), cmp.Or(r.Time, grant.AuthorizedAt())
		if call.withholds("tool_call") || call.withholds("declaration") || call.withholds("transcript") {
			r.Tool = cmp.Or(strings.Clone(call.Tool()), strings.Join(grant.Terms().Tools, ", "))
			h.withhold()
			return h
		}
		h.authorization, err = match(grant, call)
	} else {
		r.ID, r.Authorizer = call.AuthorizationID(), call.Authorizer()
		if r.Time == 0 {
			r.Time, _ = call.Bridge.Get("authorization").Get("authorized_at").Int()
		}
	}

	if err == nil {
		r.Authorization, r.Tool = Verified, h.authorization.Tool()
		return h
	}
	r.Tool = strings.Clone(call.Tool()) // the clone lets go of the arguments
	r.refuse(err)
	if r.Authorization == Denied && m.proved && !call.Log.Dispatched {
		r.Authorization, r.Message = Blocked, r.Message+", and it was never dispatched"
	}
	if r.Reason == bridge.AuthorizationMalformed && isKey(call.Bridge) {
		r.Hint = keyHint
	}
	h.hint(m)
	return h
}

func (h *hearing) withhold() {
	r := h.result
	r.Authorization, r.Successor, r.Outcome, r.Observer = Withheld, "", "", ""
	r.Reason, r.Message, r.Hint = ContentWithheld, "content was withheld, so the call cannot be checked", ""
}

// hint adds what a user of the command can do about the result.
func (h *hearing) hint(m moment) {
	r := h.result
	switch r.Reason {
	case bridge.AuthorizationExpired, bridge.AuthorizationNotYetValid, bridge.ObservationStale:
		r.Hint = m.hint
	case bridge.AuthorizerKeyMismatch, bridge.ObserverKeyMismatch:
		r.Hint = `if you trust that key, add it with "tallystick key trust" or name its trust store with --trust`
	case bridge.ExecutorUnknown:
		if r.Expected {
			r.Hint = "say who ran the call with --executor NAME, or pass --allow-self-observation"
		}
	case bridge.ObserverNotIndependent:
		if r.Expected {
			r.Hint = `to take the executor's own word, give the rule "independent: false", or pass --allow-self-observation`
		}
	case bridge.PredicateContradicted, bridge.PredicateUndecidable:
		if h.expect != nil {
			r.Hint = "the predicate is " + strings.Join(strings.Fields(h.expect.String()), " ")
		}
	}
}

// ranBy notes a trusted signer's word that it ran the call, unless the verifier has named the executor.
func (h *hearing) ranBy(executor string) {
	if h.Executor == "" && !slices.Contains(h.executors, executor) {
		h.executors, h.result.Executor = append(h.executors, executor), cmp.Or(h.result.Executor, executor)
	}
}
