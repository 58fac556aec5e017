package evidence

import "github.com/tallystick-project/tallystick/bridge"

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
	Extends      *int64       `json:"extends_size,omitzero"` // of the earlier checkpoint, if the log extends it

	ProblemCount int       `json:"problem_count"`
	Problems     []Problem `json:"problems,omitzero"`
	Notes        []string  `json:"notes,omitzero"` // what was not checked
}

func (s *Summary) count(r *Result) {
	s.Exit = s.Exit.and(r.Verdict().Exit())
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
	s.add(problem)
}

func (s *Summary) add(problem Problem) {
	s.Exit = s.Exit.and(problem.State.exit())
	s.ProblemCount++
	if len(s.Problems) < maxListed {
		s.Problems = append(s.Problems, problem)
	}
}
