package report

import (
	"fmt"
	"strings"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/door/pages"
)

// clauses joins those of "3 calls were denied" and its like that have a count.
type clauses []string

func (c clauses) with(n int, noun, what string) clauses {
	if n == 0 {
		return c
	}
	return append(c, pages.Count(n, noun)+" "+what+".")
}

func (c clauses) answer(tone pages.Tone, label string) pages.Badge {
	return pages.Badge{Tone: tone, Label: label, Meaning: strings.Join(c, "\n")}
}

func approved(s *evidence.Summary) pages.Badge {
	c := clauses{}.
		with(s.Invalid, "call", "had no valid authorization").
		with(s.Mismatch, "call", "did not match an unused authorization").
		with(s.Denied, "call", "may have run although denied").
		with(s.Withheld, "call", "could not be checked, as content was withheld").
		with(s.Verified, "call", "had a valid approval").
		with(s.Blocked, "call", "met a refusal before dispatch")
	switch {
	case s.Calls == 0:
		return clauses{"The evidence holds no calls."}.answer(pages.Plain, "Not shown")
	case s.Invalid+s.Mismatch+s.Denied > 0:
		return c.answer(pages.Bad, "No")
	case s.Withheld > 0:
		return c.answer(pages.Caution, "Not shown")
	default:
		return c.answer(pages.Good, "Yes")
	}
}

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
			problems--
		}
	}
	c := clauses{}.with(replays, "call", "used an authorization again").with(problems, "problem", "arose in the evidence as a whole")
	switch {
	case s.Completeness == evidence.BrokenLog:
		return append(clauses{"The log is not what its checkpoint says."}, c...).answer(pages.Bad, "No")
	case len(c) > 0:
		return c.answer(pages.Bad, "No")
	case s.Completeness == evidence.Extract:
		return clauses{"These entries are proved to be in a log, which may hold others."}.answer(pages.Caution, "Not shown")
	case s.Completeness != evidence.WholeLog:
		return clauses{"This is loose evidence with no checkpoint, so calls may have been left out."}.answer(pages.Caution, "Not shown")
	}
	c = clauses{"Every entry up to the signed checkpoint is here, in order."}
	if s.Extends != nil {
		c = append(c, fmt.Sprintf("The log extends the earlier checkpoint of size %s.", pages.Number(*s.Extends)))
	}
	if s.Unlogged > 0 {
		return c.with(s.Unlogged, "object", "came from outside the log").answer(pages.Caution, "In part")
	}
	return c.answer(pages.Good, "Yes")
}

func (r *Report) effective(s *evidence.Summary) pages.Badge {
	unshown := r.total[evidence.VerdictNotEstablished] + s.Withheld
	c := clauses{}.
		with(s.Contradicted, "call", "did not have the expected effect").
		with(s.SuccessorRefused, "call", "had an observation that failed its checks").
		with(unshown, "call", "lacked the evidence to tell").
		with(s.Established, "call", "had the expected effect").
		with(r.total[evidence.VerdictUnchecked], "call", "had no predicate to check")
	switch {
	case len(c) == 0:
		return clauses{"There is no approved call to judge."}.answer(pages.Plain, "Not shown")
	case s.Contradicted+s.SuccessorRefused > 0:
		return c.answer(pages.Bad, "No")
	case unshown > 0:
		return c.answer(pages.Caution, "Not shown")
	case s.Established == 0:
		return c.answer(pages.Plain, "Not checked")
	case s.Established < s.Calls-s.Blocked:
		return c.answer(pages.Good, "Where checked")
	default:
		return c.answer(pages.Good, "Yes")
	}
}
