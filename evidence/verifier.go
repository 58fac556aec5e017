package evidence

import (
	"time"

	"github.com/tallystick-project/tallystick/bridge"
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
