package report

import (
	"fmt"
	"strings"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/door/pages"
)

// appendCount appends a sentence such as "3 calls had a valid approval.", unless n is 0.
func appendCount(sentences []string, n int, noun, predicate string) []string {
	if n == 0 {
		return sentences
	}
	return append(sentences, pages.Count(n, noun)+" "+predicate+".")
}

// answer returns the answer to one of the page's three questions, with a line for each sentence that explains it.
func answer(tone pages.Tone, label string, sentences ...string) pages.Badge {
	return pages.Badge{Tone: tone, Label: label, Meaning: strings.Join(sentences, "\n")}
}

// approved answers whether each call that ran was approved.
func approved(s *evidence.Summary) pages.Badge {
	var counts []string
	counts = appendCount(counts, s.Invalid, "call", "had no valid authorization")
	counts = appendCount(counts, s.Mismatch, "call", "did not match an unused authorization")
	counts = appendCount(counts, s.Denied, "call", "may have run although denied")
	counts = appendCount(counts, s.Withheld, "call", "could not be checked, as content was withheld")
	counts = appendCount(counts, s.Verified, "call", "had a valid approval")
	counts = appendCount(counts, s.Blocked, "call", "met a refusal before dispatch")
	switch {
	case s.Calls == 0:
		return answer(pages.Plain, "Not shown", "The evidence holds no calls.")
	case s.Invalid+s.Mismatch+s.Denied > 0:
		return answer(pages.Bad, "No", counts...)
	case s.Withheld > 0:
		return answer(pages.Caution, "Not shown", counts...)
	default:
		return answer(pages.Good, "Yes", counts...)
	}
}

// whole answers whether the evidence is a complete log in which no approval was used twice.
func (r *Report) whole(s *evidence.Summary) pages.Badge {
	var replays int
	for _, c := range r.causes {
		if c.Reason == evidence.AuthorizationReplayed {
			replays += c.Count
		}
	}
	problems := s.ProblemCount
	for _, p := range s.Problems {
		if p.Reason == evidence.NoCalls {
			problems-- // an empty log can still be whole
		}
	}
	var faults []string
	if s.Completeness == evidence.BrokenLog {
		faults = append(faults, "The log is not what its checkpoint says.")
	}
	faults = appendCount(faults, replays, "call", "used an authorization again")
	faults = appendCount(faults, problems, "problem", "arose in the evidence as a whole")
	switch {
	case len(faults) > 0:
		return answer(pages.Bad, "No", faults...)
	case s.Completeness == evidence.Extract:
		return answer(pages.Caution, "Not shown", "These entries are proved to be in a log, which may hold others.")
	case s.Completeness != evidence.WholeLog:
		return answer(pages.Caution, "Not shown", "This is loose evidence with no checkpoint, so calls may have been left out.")
	}

	facts := []string{"Every entry up to the signed checkpoint is here, in order."}
	if s.Extends != nil {
		facts = append(facts, fmt.Sprintf("The log extends the earlier checkpoint of size %s.", pages.Number(*s.Extends)))
	}
	if s.Unlogged > 0 {
		facts = appendCount(facts, s.Unlogged, "object", "came from outside the log")
		return answer(pages.Caution, "In part", facts...)
	}
	return answer(pages.Good, "Yes", facts...)
}

// effective answers whether each call had its expected effect.
func (r *Report) effective(s *evidence.Summary) pages.Badge {
	undecided := r.total[evidence.VerdictNotEstablished] + s.Withheld
	var counts []string
	counts = appendCount(counts, s.Contradicted, "call", "did not have the expected effect")
	counts = appendCount(counts, s.SuccessorRefused, "call", "had an observation that failed its checks")
	counts = appendCount(counts, undecided, "call", "lacked the evidence to tell")
	counts = appendCount(counts, s.Established, "call", "had the expected effect")
	counts = appendCount(counts, r.total[evidence.VerdictUnchecked], "call", "had no predicate to check")
	switch {
	case len(counts) == 0:
		return answer(pages.Plain, "Not shown", "There is no approved call to judge.")
	case s.Contradicted+s.SuccessorRefused > 0:
		return answer(pages.Bad, "No", counts...)
	case undecided > 0:
		return answer(pages.Caution, "Not shown", counts...)
	case s.Established == 0:
		return answer(pages.Plain, "Not checked", counts...)
	case s.Established < s.Calls-s.Blocked:
		return answer(pages.Good, "Where checked", counts...)
	default:
		return answer(pages.Good, "Yes", counts...)
	}
}
