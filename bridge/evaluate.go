package bridge

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tallystick-project/tallystick/jcs"
)

// An Outcome says whether a call had its intended effect.
type Outcome string

// The outcomes.
const (
	Established    Outcome = "established"
	Contradicted   Outcome = "contradicted"
	NotEstablished Outcome = "not-established"
)

// MarshalJSON writes null for the empty Outcome, which a refused call has.
func (o Outcome) MarshalJSON() ([]byte, error) {
	if o == "" {
		return []byte("null"), nil
	}
	return jcs.String(string(o)).MarshalJSON()
}

// DefaultMaxAge is how old an observation may be unless [Requirements] say otherwise.
const DefaultMaxAge = 15 * time.Minute

// A Predicate tells whether an observation shows the intended effect. An error means that it cannot decide.
type Predicate func(observation jcs.Value) (bool, error)

// Requirements are the verifier's own policy. The zero value establishes nothing.
type Requirements struct {
	Predicate Predicate
	// Executor is the identity of whoever ran the call, as the verifier knows it.
	Executor string
	// AllowSelfObservation accepts an observer who is, or may be, the executor.
	AllowSelfObservation bool
	// Observers, unless empty, are the only identities to accept among the trusted observers.
	Observers []string
	// MaxAge is DefaultMaxAge if zero.
	MaxAge time.Duration
}

// A Verdict is an outcome and its cause.
type Verdict struct {
	Outcome Outcome
	Reason  Reason
	Message string
}

// Evaluate judges a successor at the time now. A nil successor means that there is none.
func Evaluate(s *Successor, r Requirements, now int64) Verdict {
	maxAge := cmp.Or(r.MaxAge, DefaultMaxAge)
	notEstablished := func(reason Reason, message string) Verdict {
		return Verdict{Outcome: NotEstablished, Reason: reason, Message: message}
	}
	switch {
	case s == nil || s.key == nil:
		return notEstablished(SuccessorAbsent, "nobody has signed an observation of this call")
	case len(r.Observers) > 0 && !slices.Contains(r.Observers, s.observer):
		return notEstablished(ObserverUntrusted, s.observer+" is not an accepted observer for this call")
	case s.observedAt > now:
		return notEstablished(ObservationFuture, "the observation is dated in the future, at "+timestamp(s.observedAt))
	case now-s.observedAt > int64(maxAge/time.Second):
		message := fmt.Sprintf("the observation of %s is older than %v", timestamp(s.observedAt), maxAge.Truncate(time.Second))
		return notEstablished(ObservationStale, message)
	case s.observedAt < s.authorizedAt:
		return notEstablished(ObservationPrecedesAuthorization, "the observation is dated before the authorization")
	case !r.AllowSelfObservation && r.Executor == "":
		return notEstablished(ExecutorUnknown, "the executor is unknown, so the observer may not be independent")
	case !r.AllowSelfObservation && r.Executor == s.observer:
		return notEstablished(ObserverNotIndependent, s.observer+" both ran the call and observed it")
	case r.Predicate == nil:
		return notEstablished(PredicateAbsent, "no predicate says what effect to expect")
	}

	holds, err := r.Predicate(s.observation)
	if err != nil {
		return notEstablished(PredicateUndecidable, "the predicate cannot decide: "+err.Error())
	}
	if !holds {
		message := "what " + s.observer + " saw is not the expected effect"
		return Verdict{Outcome: Contradicted, Reason: PredicateContradicted, Message: message}
	}
	return Verdict{Outcome: Established, Reason: PredicateSatisfied, Message: s.observer + " saw the expected effect"}
}
