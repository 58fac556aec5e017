package pages

import (
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/policy"
)

// RuleName returns the name of the rule that a call's declaration cites by its line. It is empty
// unless rules, which may be nil, is the very policy that the call was asked under.
func RuleName(call *evidence.Call, rules *policy.Policy) string {
	if rules == nil || rules.Hash().String() != call.AskedUnder {
		return ""
	}
	// The line alone would not do: rules can share one, and whoever can write to the queue can change it.
	rule, err := rules.Match(call.PolicyCall())
	if err != nil || rule.Line != call.Rule {
		return ""
	}
	return rule.Name
}
