// Package policy reads policy.yaml: the rules that decide tool calls, say what
// to look at around them, and say what should be true afterwards.
//
// Conditions are CEL over signed data, with no clock and a fixed cost limit, so
// an auditor who has the file meets the same rule and verdict as the gate did.
// A [Policy] and everything in it is read-only and safe for concurrent use.
package policy

import (
	_ "embed" // for Starter
	"errors"
	"fmt"
	"slices"

	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

// Starter is a short, commented policy under which a person approves every call.
//
//go:embed starter.yaml
var Starter string

// Language is the version of the rule language, which a logged policy records.
// A change that could give a logged policy another answer needs a new version.
const Language = 1

// A Decision is what a rule does with the calls that meet it.
type Decision string

// The decisions.
const (
	Allow Decision = "allow"
	Deny  Decision = "deny"
	Ask   Decision = "ask" // a person decides
)

// DefaultImpact is the impact of a call that no rule has rated.
const DefaultImpact = "irreversible"

// A Call is what rules and predicates see of a tool call. Absent arguments and
// an absent declaration read as empty objects.
type Call struct {
	Tool              string
	Args, Declaration jcs.Value
	// Spelling is that of Args, as in [jcs.Exact]. Without it a quoted number would
	// be taken for a string. If it does not fit, no expression can be decided.
	Spelling string
}

// A Rule is one entry of a policy, or its default.
type Rule struct {
	Line            int      // where it starts; 0 for the default
	Name            string   // optional; unique in its policy
	Tools           []string // globs
	When            *Predicate
	Impact          string
	Decision        Decision
	RequireProposal bool // the call must bring a PIC proposal
	Observe         *Observe
	Expect          *Predicate
	Independent     bool // the executor's own observations do not count

	globs []trust.Glob
}

// String names the rule for a sentence, such as `the rule "small payments"` or `the rule at line 7`.
func (r *Rule) String() string {
	if r.Name != "" {
		return fmt.Sprintf("the rule %q", r.Name)
	}
	if r.Line == 0 {
		return "the policy's default"
	}
	return fmt.Sprintf("the rule at line %d", r.Line)
}

func (r *Rule) covers(tool string) bool {
	return slices.ContainsFunc(r.globs, func(glob trust.Glob) bool { return glob.Match(tool) })
}

// A Policy is a list of rules, of which the first match wins, and a default.
type Policy struct {
	rules    []*Rule
	fallback *Rule
	source   string
	hash     jcs.Digest
}

// Source returns a copy of the file's exact bytes.
func (p *Policy) Source() []byte { return []byte(p.source) }

// Hash returns the digest of [Policy.Source].
func (p *Policy) Hash() jcs.Digest { return p.hash }

// Rules returns the rules in order, without the default.
func (p *Policy) Rules() []*Rule { return slices.Clone(p.rules) }

// Default returns the rule for calls that meet no other.
func (p *Policy) Default() *Rule { return p.fallback }

// RequiresProposal reports whether some call of this tool could need a PIC proposal.
func (p *Policy) RequiresProposal(tool string) bool {
	for _, rule := range p.rules {
		if !rule.covers(tool) {
			continue
		}
		if rule.RequireProposal {
			return true
		}
		if rule.When == nil {
			return false // this rule takes every call of the tool
		}
	}
	return false
}

// A whenError says that a rule's condition could not be evaluated for a call.
type whenError struct {
	rule  *Rule
	cause error
}

func (e *whenError) Error() string {
	return fmt.Sprintf("the `when` of %v cannot be decided: %v", e.rule, e.cause)
}

// Match returns the first rule that a call meets, or else the default.
//
// A `when` that cannot be evaluated is an error, with one exception that can
// only make things stricter: an allow rule is passed over if the call then
// meets an ask or a deny.
func (p *Policy) Match(c Call) (*Rule, error) { return p.match(newScope(c)) }

// match also leaves in s.missed the rules that it passed over.
func (p *Policy) match(s *scope) (*Rule, error) {
	var undecided error // of the first allow rule that could not be evaluated
	found := p.fallback
	s.missed = nil
	for _, rule := range p.rules {
		if !rule.covers(s.call.Tool) {
			continue
		}
		met, err := s.meets(rule.When)
		if met {
			found = rule
			break
		}
		if err != nil {
			if rule.Decision != Allow || errors.Is(err, errCost) {
				return nil, &whenError{rule: rule, cause: err}
			}
			if undecided == nil {
				undecided = &whenError{rule: rule, cause: err}
			}
		}
		s.missed = append(s.missed, Miss{Rule: rule, Err: err})
	}
	if undecided != nil && found.Decision == Allow {
		return nil, undecided
	}
	return found, nil
}

// A Ruling is what a gate acts on and signs.
type Ruling struct {
	Rule        *Rule // never nil
	Declaration jcs.Value
	// Cause, if set, is why no rule could be chosen for the call. Rule is then a denial.
	Cause error
	// Missed is the earlier rules that cover the tool.
	Missed []Miss
}

// A Miss is a rule that was passed over because its `when` was false or, with Err, undecidable.
type Miss struct {
	Rule *Rule
	Err  error
}

// Decide is [Policy.Match] for a gate, which has yet to sign the declaration.
//
// A declaration that has an impact, such as a PIC proposal, is final. Any other
// is a draft: Decide adds `impact` and `rule` (the line, left out for the
// default), and denies the call unless an auditor, who sees only the finished
// declaration, will meet the same rule.
func (p *Policy) Decide(c Call) Ruling {
	s := newScope(c)
	draft := s.call.Declaration
	deny := func(cause error) Ruling {
		denial := &Rule{Impact: DefaultImpact, Decision: Deny, Independent: true}
		if when, ok := errors.AsType[*whenError](cause); ok {
			denial.Line = when.rule.Line
			denial.Name = when.rule.Name
		}
		return Ruling{Rule: denial, Declaration: declare(draft, denial), Cause: cause, Missed: s.missed}
	}

	rule, err := p.match(s)
	if err != nil {
		return deny(err)
	}
	finished := declare(draft, rule)

	// Finishing a draft can change the match only if some `when` has read it.
	if s.declaration != nil && draft.Get("impact").IsZero() {
		s.call.Declaration = finished
		s.declaration = nil
		again, err := p.match(s)
		if err != nil {
			return deny(err)
		}
		if again != rule {
			return deny(fmt.Errorf("the call meets %v, but the declaration written from that rule meets %v", rule, again))
		}
	}
	return Ruling{Rule: rule, Declaration: finished, Missed: s.missed}
}

// declare finishes a draft declaration from a rule. One that has an impact is returned as it is.
func declare(draft jcs.Value, rule *Rule) jcs.Value {
	if !draft.Get("impact").IsZero() {
		return draft
	}
	var line jcs.Value
	if rule.Line != 0 {
		line = jcs.Int(int64(rule.Line))
	}
	return draft.With("impact", jcs.String(rule.Impact)).With("rule", line)
}
