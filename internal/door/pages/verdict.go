package pages

import (
	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
)

// A Verdict is a result as the pages name it.
type Verdict int

// The verdicts, from the gravest.
const (
	Invalid Verdict = iota
	Mismatch
	Denied
	Contradicted
	Withheld
	NotEstablished
	Blocked
	Unchecked
	Established

	Verdicts // how many there are
)

// VerdictOf follows the result's exit code, so that a page never disagrees with the command.
func VerdictOf(r *evidence.Result) Verdict {
	switch exit := r.Exit(); {
	case exit == evidence.ExitMismatch:
		return Mismatch
	case exit == evidence.ExitDenied:
		return Denied
	case exit == evidence.ExitContradicted:
		return Contradicted
	case exit == evidence.ExitNotEstablished && r.Authorization == evidence.Withheld:
		return Withheld
	case exit == evidence.ExitNotEstablished:
		return NotEstablished
	case exit != evidence.ExitPassed:
		return Invalid
	case r.Authorization == evidence.Blocked:
		return Blocked
	case r.Outcome == bridge.Established:
		return Established
	default:
		return Unchecked
	}
}

// Failed reports whether such a call fails a verification.
func (v Verdict) Failed() bool { return v < Blocked }

// A Tone is a colour with a sign of its own, so that colour never tells alone.
type Tone string

// The tones, which are classes of the stylesheet.
const (
	Good    Tone = "good"
	Bad     Tone = "bad"
	Caution Tone = "caution"
	Stopped Tone = "stopped"
	Plain   Tone = "plain"
)

// A Badge is a verdict or an answer in a few words.
type Badge struct {
	Tone    Tone
	Label   string
	Meaning string
}

// Badge describes the verdict.
func (v Verdict) Badge() Badge {
	return [Verdicts]Badge{
		Invalid:        {Bad, "Invalid", "The evidence is malformed, out of date, or not signed by a trusted key."},
		Mismatch:       {Bad, "Mismatch", "The signatures hold, but not for this call, or they were used twice."},
		Denied:         {Bad, "Denied", "The call was refused, and nothing proves that it did not run."},
		Contradicted:   {Bad, "Contradicted", "The call was approved, but what was observed is not what the policy expects."},
		Withheld:       {Caution, "Withheld", "The call's content was left out, so it cannot be checked."},
		NotEstablished: {Caution, "Not established", "The call was approved, but nothing trustworthy shows the effect that the policy expects."},
		Blocked:        {Stopped, "Blocked", "The call was refused, and the log shows that it was never dispatched."},
		Unchecked:      {Plain, "Effect unchecked", "The call was approved. No predicate says what effect to expect, so none is established."},
		Established:    {Good, "Established", "The call was approved, and a trusted observer saw the effect that the policy expects."},
	}[v]
}
