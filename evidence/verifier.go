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
	// Progress, unless nil, is told from time to time how many calls Verify has read, and
	// how many it has judged. It reads them all before it judges any.
	Progress func(read, judged int)
}

// Authorization checks one call as an auditor will, if it is logged at the time at.
// The error is a [*bridge.Error].
func (v *Verifier) Authorization(call Object, at int64) (*bridge.Authorization, error) {
	grant, err := v.verifyGrant(call, timing{at: at, logged: at, proved: true})
	if err != nil {
		return nil, err
	}
	return matchGrant(grant, call.Call())
}

// Judge gives the verdict on one call and its observations, as [Verifier.Verify]
// would. It is for whoever has just logged them: it takes each Log at its word,
// and Executor as the only executor. Anyone else verifies an extract.
func (v *Verifier) Judge(call Object, observations ...Object) *Result {
	now := time.Now().Unix()
	f := facts{call: call.Call(), timing: v.timingOf(call, true, now)}
	for _, o := range observations {
		f.observations = append(f.observations, timedObservation{o.Observation(), v.timingOf(o, true, now)})
	}
	return v.judge(f)
}

// A timing is when an object is judged.
type timing struct {
	at     int64
	proved bool   // a trusted checkpoint proves the object's Log
	logged int64  // the time in that Log, if it is proved
	hint   string // for an object that is too early or too late at this time
}

func (v *Verifier) timingOf(o Object, proved bool, now int64) timing {
	var t timing
	switch {
	case o.Log == nil:
		t = timing{at: now, hint: "to judge evidence as of the time when it was made, pass --at TIME"}
	case proved:
		t = timing{at: o.Log.Time, proved: true, logged: o.Log.Time}
	default:
		t = timing{at: now, hint: "the log is not proved, so its entries are judged now, not at their logged times"}
	}
	if v.At.IsZero() {
		return t
	}
	t.at = v.At.Unix()
	t.hint = ""
	if t.proved {
		t.hint = "leave out --at, and each entry is judged at the time when it was logged"
	}
	return t
}

// checkInService keeps a retired key from backdating: the log's time is not its holder's to choose.
func (t timing) checkInService(key *trust.Key) error {
	if !t.proved {
		return nil
	}
	if err := key.InService(t.logged); err != nil {
		return invalid(bridge.KeyRetired, "%v", err)
	}
	return nil
}

func (v *Verifier) verifyGrant(call Object, t timing) (*bridge.Grant, error) {
	grant, err := bridge.VerifyGrant(v.Trust, call.Bridge, t.at)
	if err != nil {
		return nil, err
	}
	if err := t.checkInService(grant.Key()); err != nil {
		return nil, err
	}
	return grant, nil
}

func matchGrant(grant *bridge.Grant, call *Call) (*bridge.Authorization, error) {
	authorization, err := grant.Match(call.bridgeCall())
	if err != nil {
		return nil, err
	}
	if err := call.CheckProposal(); err != nil {
		return nil, err
	}
	return authorization, nil
}
