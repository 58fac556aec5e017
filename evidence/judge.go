package evidence

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trust"
)

// A Verifier holds the verifier's own configuration; nothing in the evidence can
// add to it. The zero value trusts nobody. It is safe for concurrent use.
type Verifier struct {
	Trust *trust.Store
	// Policy gives each call's predicate, and says whether its observer must be independent.
	Policy *policy.Policy
	// Expect replaces the policy's predicates.
	Expect *policy.Predicate
	// At, unless zero, is the time at which everything is judged.
	At time.Time
	// MaxAge is how old an observation may be; if zero, [bridge.DefaultMaxAge].
	MaxAge time.Duration
	// Executor, unless empty, is the identity that ran every call.
	Executor             string
	AllowSelfObservation bool
	// Since, unless empty, is a signed checkpoint that the log must extend.
	Since string
	// Progress, unless nil, is told from time to time how far Verify has got.
	Progress func(Progress)
}

// Authorization checks one call as an auditor will, if it is logged at the time at.
// The error is a [*bridge.Error].
func (v *Verifier) Authorization(call Object, at int64) (*bridge.Authorization, error) {
	grant, err := v.grant(&call, moment{at: at, logged: at, proved: true})
	if err != nil {
		return nil, err
	}
	return match(grant, &call)
}

// Judge gives the verdict on one call and its observations, as [Verifier.Verify]
// would. It is for whoever has just logged them: it takes each Log at its word,
// and Executor as the only executor. Anyone else verifies an extract.
func (v *Verifier) Judge(call Object, observations ...Object) *Result {
	now := time.Now().Unix()
	h := v.open(&call, v.moment(&call, true, now))
	h.beginObservations()
	for i := range observations {
		h.observe(&observations[i], v.moment(&observations[i], true, now))
	}
	return h.result
}

// A moment is when an object is judged.
type moment struct {
	at     int64
	logged int64
	proved bool   // a trusted checkpoint proves the object's Log
	hint   string // for an object that is too early or too late at this time
}

func (v *Verifier) moment(o *Object, proved bool, now int64) moment {
	m := moment{at: now, hint: "to judge evidence as of the time when it was made, pass --at TIME"}
	if proved && o.Log != nil {
		m = moment{at: o.Log.Time, logged: o.Log.Time, proved: true}
	} else if o.Log != nil {
		m.hint = "the log is not proved, so its entries are judged now, not at their logged times"
	}
	if !v.At.IsZero() {
		if m.at, m.hint = v.At.Unix(), ""; m.proved {
			m.hint = "leave out --at, and each entry is judged at the time when it was logged"
		}
	}
	return m
}

// inService keeps a retired key from backdating: the log's time is not its holder's to choose.
func (m moment) inService(key *trust.Key) error {
	if m.proved {
		if err := key.InService(m.logged); err != nil {
			return invalid(bridge.KeyRetired, "%v", err)
		}
	}
	return nil
}

func (v *Verifier) grant(call *Object, m moment) (*bridge.Grant, error) {
	grant, err := bridge.VerifyGrant(v.Trust, call.Bridge, m.at)
	if err != nil {
		return nil, err
	}
	if err := m.inService(grant.Key()); err != nil {
		return nil, err
	}
	return grant, nil
}

func match(grant *bridge.Grant, call *Object) (*bridge.Authorization, error) {
	authorization, err := grant.Match(call.call())
	if err == nil {
		err = call.checkProposal()
	}
	if err != nil {
		return nil, err
	}
	return authorization, nil
}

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
	call := policy.Call{Tool: h.result.Tool, Args: h.call.Arguments(), Declaration: h.call.Declaration}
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

	var executed, probeError jcs.Value
	successor.Observation().Fields([]string{"executed_call_digest", "probe_error"}, &executed, &probeError)
	if !executed.IsZero() && text(executed) != h.authorization.ToolCallDigest().String() {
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
	if cause := text(probeError); cause != "" && verdict.Outcome == bridge.NotEstablished && !strings.Contains(verdict.Message, cause) {
		verdict.Message += "; the probe failed: " + cause
	}
	if outweighs(h, verdict.Reason) {
		r.Authorization, r.Successor, r.Observer = Verified, Bound, successor.Observer()
		h.decide(verdict, m)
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
