package bridge_test

import (
	"errors"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
)

// holds is a predicate that reads one Boolean member.
func holds(name string) bridge.Predicate {
	return func(observation jcs.Value) (bool, error) {
		value, ok := observation.Get(name).Bool()
		if !ok {
			return true, errors.New("no " + name)
		}
		return value, nil
	}
}

func TestEvaluate(t *testing.T) {
	type R = bridge.Requirements
	const none = bridge.NotEstablished
	observed := func(json string, at int64) func(*scene, *R) {
		return func(s *scene, _ *R) { s.after = bridge.Envelope(j(json), "probe", at) }
	}
	for name, c := range map[string]struct {
		change  func(*scene, *R)
		outcome bridge.Outcome
		reason  bridge.Reason
	}{
		"observer not accepted":   {func(_ *scene, r *R) { r.Observers = []string{"bank"} }, none, bridge.ObserverUntrusted},
		"future":                  {observed(`{"paid":true}`, 161), none, bridge.ObservationFuture},
		"stale":                   {func(_ *scene, r *R) { r.MaxAge = 9 * time.Second }, none, bridge.ObservationStale},
		"stale by default":        {func(s *scene, _ *R) { s.terms.ExpiresAt, s.now = 9999, 150+901 }, none, bridge.ObservationStale},
		"before authorization":    {observed(`{"paid":true}`, 99), none, bridge.ObservationPrecedesAuthorization},
		"executor unknown":        {func(_ *scene, r *R) { r.Executor = "" }, none, bridge.ExecutorUnknown},
		"not independent":         {func(_ *scene, r *R) { r.Executor = "probe" }, none, bridge.ObserverNotIndependent},
		"no predicate":            {func(_ *scene, r *R) { r.Predicate = nil }, none, bridge.PredicateAbsent},
		"undecidable":             {observed(`{}`, 150), none, bridge.PredicateUndecidable},
		"false":                   {observed(`{"paid":false}`, 150), bridge.Contradicted, bridge.PredicateContradicted},
		"observer accepted":       {func(_ *scene, r *R) { r.Observers = []string{"bank", "probe"} }, bridge.Established, bridge.PredicateSatisfied},
		"at the maximum age":      {func(_ *scene, r *R) { r.MaxAge = 10 * time.Second }, bridge.Established, bridge.PredicateSatisfied},
		"just now":                {observed(`{"paid":true}`, 160), bridge.Established, bridge.PredicateSatisfied},
		"as it was authorized":    {observed(`{"paid":true}`, 100), bridge.Established, bridge.PredicateSatisfied},
		"independence turned off": {func(_ *scene, r *R) { r.Executor, r.AllowSelfObservation = "probe", true }, bridge.Established, bridge.PredicateSatisfied},
	} {
		s, requirements := newScene(t), R{Executor: "gate", Predicate: holds("paid")}
		c.change(s, &requirements)
		s.sign()
		successor, err := s.verify()
		testkit.Check(t, err)
		if got := bridge.Evaluate(successor, requirements, s.now); got.Outcome != c.outcome || got.Reason != c.reason {
			t.Errorf("%s: got %v, want %s, %s", name, got, c.outcome, c.reason)
		}
	}
	if got := bridge.Evaluate(nil, R{Executor: "gate", Predicate: holds("paid")}, 160); got.Outcome != none || got.Reason != bridge.SuccessorAbsent {
		t.Errorf("no successor: got %v", got)
	}
}
