package policy

import (
	"slices"
	"strings"
)

// Unreachable returns the rules that no call can meet, because earlier rules
// without a `when` take all their tools. It finds the plain cases: a name that
// an earlier glob covers, a repeated glob, and anything after "*".
func (p *Policy) Unreachable() []*Rule {
	var unreachable, wild []*Rule
	taken := map[string]bool{}
	isName := func(glob string) bool { return !strings.ContainsAny(glob, `*?[{\`) }
	isOpen := func(glob string) bool {
		return !taken["*"] && !taken[glob] && (!isName(glob) || !slices.ContainsFunc(wild, func(r *Rule) bool { return r.covers(glob) }))
	}
	for _, rule := range p.rules {
		if !slices.ContainsFunc(rule.Tools, isOpen) {
			unreachable = append(unreachable, rule)
		}
		if rule.When != nil {
			continue
		}
		for _, glob := range rule.Tools {
			taken[glob] = true
		}
		if !isName(strings.Join(rule.Tools, "")) {
			wild = append(wild, rule)
		}
	}
	return unreachable
}
