package pages

import (
	"github.com/tallystick-project/tallystick/evidence"
)

// A Tone is a colour together with an icon, so that no meaning depends on colour alone.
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

// BadgeOf describes a verdict.
func BadgeOf(v evidence.Verdict) Badge {
	badge := Badge{Tone: Plain}
	badge.Label, badge.Meaning = v.Describe()
	switch {
	case v.Exit() == evidence.ExitNotEstablished:
		badge.Tone = Caution
	case !v.Passed():
		badge.Tone = Bad
	case v == evidence.VerdictBlocked:
		badge.Tone = Stopped
	case v == evidence.VerdictEstablished:
		badge.Tone = Good
	}
	return badge
}
