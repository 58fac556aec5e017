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
}

// A Rule is one entry of a policy, or its default.
type Rule struct {
	Line            int      // where it starts; 0 for the default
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

// String names the rule for a sentence, such as "the rule at line 7".
func (r *Rule) String() string {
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
	hash     jcs.Digest
}

// Hash returns the digest of the file's exact bytes.
func (p *Policy) Hash() jcs.Digest { return p.hash }

// Rules returns the rules in order, without the default.
func (p *Policy) Rules() []*Rule { return slices.Clone(p.rules) }

// Default returns the rule for calls that meet no other.
func (p *Policy) Default() *Rule { return p.fallback }

// RequiresProposal reports whether some call of this tool could need a PIC proposal.
func (p *Policy) RequiresProposal(tool string) bool {
	for _, rule := range p.rules {
		if rule.covers(tool) && (rule.RequireProposal || rule.When == nil) {
			return rule.RequireProposal
		}
	}
	return false
}

// A WhenError says that a rule's condition could not be evaluated for a call.
type WhenError struct {
	Rule *Rule
	Err  error
}

func (e *WhenError) Error() string {
	return fmt.Sprintf("the `when` of %v cannot be decided: %v", e.Rule, e.Err)
}

func (e *WhenError) Unwrap() error { return e.Err }

// Match returns the first rule that a call meets, or else the default.
//
// A `when` that cannot be evaluated is a [*WhenError], with one exception that
// can only make things stricter: an allow rule is passed over if the call then
// meets an ask or a deny.
func (p *Policy) Match(c Call) (*Rule, error) { return p.match(newScope(c)) }

func (p *Policy) match(s *scope) (*Rule, error) {
	var doubt error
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
		if err != nil && (rule.Decision != Allow || errors.Is(err, errCost)) {
			return nil, &WhenError{rule, err}
		}
		s.missed = append(s.missed, Miss{rule, err})
		if err != nil && doubt == nil {
			doubt = &WhenError{rule, err}
		}
	}
	if doubt != nil && found.Decision == Allow {
		return nil, doubt
	}
	return found, nil
}

// A Ruling is what a gate acts on and signs.
type Ruling struct {
	Rule        *Rule // never nil
	Declaration jcs.Value
	// Cause, if set, is why no rule could be trusted with the call. Rule is then a denial.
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
	rule, err := p.match(s)
	if err == nil && s.declaration != nil && draft.Get("impact").IsZero() {
		s.call.Declaration, s.declaration = declare(draft, rule), nil
		var again *Rule
		if again, err = p.match(s); err == nil && again != rule {
			err = fmt.Errorf("the call meets %v, but the declaration written from that rule meets %v", rule, again)
		}
	}
	if err != nil {
		line := 0
		if when, ok := errors.AsType[*WhenError](err); ok {
			line = when.Rule.Line
		}
		rule = &Rule{Line: line, Impact: DefaultImpact, Decision: Deny, Independent: true}
	}
	return Ruling{Rule: rule, Declaration: declare(draft, rule), Cause: err, Missed: s.missed}
}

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
