package evidence

import (
	"errors"
	"fmt"

	"github.com/tallystick-project/tallystick/bridge"
)

// A State says how far the checking of an authorization or a successor got.
type State string

// The states. Invalid and Mismatch serve for both.
const (
	Verified State = "verified"
	Denied   State = "denied"
	Blocked  State = "blocked"  // denied, and a proved log shows that it was never dispatched
	Withheld State = "withheld" // its content was left out, so it could not be checked
	Bound    State = "bound"
	Absent   State = "absent"
	Invalid  State = "invalid"
	Mismatch State = "mismatch"
)

// MarshalJSON writes null for the empty State, as for the empty outcome.
func (s State) MarshalJSON() ([]byte, error) { return bridge.Outcome(s).MarshalJSON() }

// An Exit sums up a verification as the command's exit code. Of several failures, the smallest counts.
type Exit int

// The exit codes. 2 is for the command's own errors.
const (
	ExitPassed         Exit = 0
	ExitInvalid        Exit = 1
	ExitMismatch       Exit = 3
	ExitDenied         Exit = 4
	ExitContradicted   Exit = 5
	ExitNotEstablished Exit = 6
)

func (e Exit) and(other Exit) Exit {
	if e == ExitPassed || other != ExitPassed && other < e {
		return other
	}
	return e
}

// A Finding explains a verdict or a problem.
type Finding struct {
	Reason  bridge.Reason `json:"reason"`
	Message string        `json:"message"`
	Hint    string        `json:"hint,omitzero"`
	File    string        `json:"file,omitzero"`
	Line    int           `json:"line,omitzero"`
}

// Where returns the file and line, if they are known.
func (f Finding) Where() string {
	if f.Line == 0 {
		return f.File
	}
	return fmt.Sprintf("%s:%d", f.File, f.Line)
}

// explain takes over a refusal's words, and returns the state that its class stands for.
func (f *Finding) explain(err error) State {
	refusal, ok := errors.AsType[*bridge.Error](err)
	if !ok {
		refusal = invalid(ObjectMalformed, "%v", err)
	}
	f.Reason, f.Message, f.Hint = refusal.Reason, refusal.Message, refusal.Hint
	switch {
	case errors.Is(refusal, bridge.ErrDenied):
		return Denied
	case errors.Is(refusal, bridge.ErrMismatch):
		return Mismatch
	default:
		return Invalid
	}
}

// A Result is the report on one call. It is for reading, and grants nothing.
// Unless the authorization verified, its names are only what the evidence claims.
type Result struct {
	ID            string         `json:"authorization_id"`
	Tool          string         `json:"tool"`
	Authorization State          `json:"authorization"`
	Successor     State          `json:"successor"` // empty unless the authorization verified
	Outcome       bridge.Outcome `json:"outcome"`   // empty after any refusal
	Finding

	Recorded   bool   `json:"recorded"`      // a verified TRACE record covers the call
	Expected   bool   `json:"expected"`      // a predicate applies
	Time       int64  `json:"time,omitzero"` // when it was logged if that is proved, else authorized_at
	Authorizer string `json:"authorizer,omitzero"`
	Executor   string `json:"executor,omitzero"`
	Reported   string `json:"reported,omitzero"` // the tool's own word, as the executor signed it: succeeded, failed or unknown
	Observer   string `json:"observer,omitzero"` // of the observation that decided
}

// Exit returns what this call alone would make the command exit with.
func (r *Result) Exit() Exit {
	switch {
	case r.Authorization == Invalid || r.Successor == Invalid:
		return ExitInvalid
	case r.Authorization == Mismatch || r.Successor == Mismatch:
		return ExitMismatch
	case r.Authorization == Denied:
		return ExitDenied
	case r.Outcome == bridge.Contradicted:
		return ExitContradicted
	case r.Authorization == Withheld || r.Outcome == bridge.NotEstablished && r.Expected:
		return ExitNotEstablished
	case r.Authorization == Verified || r.Authorization == Blocked:
		return ExitPassed
	default:
		return ExitInvalid
	}
}

// Verdict returns the one word that matters most: the refusal if there was one, else the outcome.
func (r *Result) Verdict() string {
	switch {
	case r.Authorization != Verified:
		return string(r.Authorization)
	case r.Outcome == "":
		return string(r.Successor)
	default:
		return string(r.Outcome)
	}
}

// refuse records that the authorization failed, whatever was found before.
func (r *Result) refuse(err error) {
	r.Authorization, r.Successor, r.Outcome, r.Observer = r.explain(err), "", "", ""
}

// A Completeness says what the evidence shows about calls that it does not hold.
type Completeness string

// From the weakest claim to the strongest.
const (
	BrokenLog Completeness = "broken-log" // it claims to be a log, and that failed
	Loose     Completeness = "loose"      // no claim: calls may be missing
	Extract   Completeness = "extract"    // these entries are in a log, and there may be others
	WholeLog  Completeness = "whole-log"  // every entry up to the checkpoint, in order
)

// A Problem is a failure that belongs to no one call.
type Problem struct {
	State State `json:"class"` // Invalid or Mismatch
	Finding
}

// A ProvedLog is a checkpoint that the entries before it were proved against.
type ProvedLog struct {
	Origin     string `json:"origin"`
	Size       int64  `json:"size"`
	Entries    int64  `json:"entries"` // how many were shown
	Executor   string `json:"executor"`
	Checkpoint string `json:"checkpoint"` // the signed note
}

// maxListed bounds the lists in a Summary. Its counts are exact.
const maxListed = 100

// A Summary is the report on all the evidence.
type Summary struct {
	Exit  Exit `json:"exit"`
	Calls int  `json:"calls"`

	// By the state of the authorization.
	Verified int `json:"verified"`
	Invalid  int `json:"invalid"`
	Mismatch int `json:"mismatch"`
	Denied   int `json:"denied"`
	Blocked  int `json:"blocked"`
	Withheld int `json:"withheld"`

	// The verified calls, by what followed.
	Established      int `json:"established"`
	Contradicted     int `json:"contradicted"`
	NotEstablished   int `json:"not_established"`
	SuccessorRefused int `json:"successor_refused"`

	Records int `json:"records"` // TRACE records that verified

	Completeness Completeness `json:"completeness"`
	Logs         []ProvedLog  `json:"logs,omitzero"`
	Unlogged     int          `json:"unlogged,omitzero"`     // objects that were given beside a log
	Extends      *int64       `json:"extends_size,omitzero"` // the size of the earlier checkpoint, if the log was proved to extend it

	ProblemCount int       `json:"problem_count"`
	Problems     []Problem `json:"problems,omitzero"`
	Notes        []string  `json:"notes,omitzero"` // what was not checked
}

func (s *Summary) count(r *Result) {
	s.Exit = s.Exit.and(r.Exit())
	s.Calls++
	switch r.Authorization {
	case Verified:
		s.Verified++
	case Mismatch:
		s.Mismatch++
	case Denied:
		s.Denied++
	case Blocked:
		s.Blocked++
	case Withheld:
		s.Withheld++
	default:
		s.Invalid++
	}
	switch {
	case r.Outcome == bridge.Established:
		s.Established++
	case r.Outcome == bridge.Contradicted:
		s.Contradicted++
	case r.Outcome == bridge.NotEstablished:
		s.NotEstablished++
	case r.Authorization == Verified:
		s.SuccessorRefused++
	}
}

func (s *Summary) report(where Finding, err error) {
	problem := Problem{Finding: where}
	problem.State = problem.explain(err)
	s.Exit = s.Exit.and((&Result{Authorization: problem.State}).Exit())
	if s.ProblemCount++; len(s.Problems) < maxListed {
		s.Problems = append(s.Problems, problem)
	}
}

func (s *Summary) merge(problems *Summary) {
	s.Exit, s.ProblemCount = s.Exit.and(problems.Exit), s.ProblemCount+problems.ProblemCount
	s.Problems = append(s.Problems, problems.Problems[:min(len(problems.Problems), maxListed-len(s.Problems))]...)
}
