package policy

import (
	"slices"
	"strings"
)

const neverEstablished = "the rule could never be established: "

// checkEstablishable refuses a rule whose calls could never be established.
// An `expect` without `observe` passes: anyone trusted may sign an observation for it.
func (m mapping) checkEstablishable(rule *Rule) {
	if rule.Decision == Deny && (rule.Expect != nil || rule.Observe != nil) {
		m.fail(m.line, neverEstablished+"a denied call does not run; remove `observe` and `expect`")
		return
	}
	if rule.Observe == nil {
		return
	}
	switch {
	case rule.Observe.Kind == Remote:
		m.checkObserved(rule, "before", "after")
	case rule.Expect != nil && rule.Independent:
		m.fail(m.line, neverEstablished+"its %s probe runs in the gate, which is the executor and so not independent; "+
			"add `independent: false`, or use an independent observer with `observe: {remote: ADDRESS}`", rule.Observe.Kind)
	default:
		m.checkObserved(rule, "before", "after", "result", "executed_call_digest")
	}
}

// checkObserved refuses an `expect` that reads what the rule's probe never gives.
func (m mapping) checkObserved(rule *Rule, members ...string) {
	if rule.Expect == nil {
		if rule.Observe.Settle > 0 {
			m.reject("observe", "`settle` keeps looking until `expect` holds, so it needs an `expect`")
		}
		return
	}
	var fields []string // of `before` and `after`; nil if they can be anything
	switch rule.Observe.Kind {
	case File:
		fields = []string{"exists", "size", "sha256"}
	case HTTP:
		fields = []string{"status", "body"}
	}
	for _, path := range rule.Expect.observes {
		switch {
		case len(path) > 0 && !slices.Contains(members, path[0]):
			m.reject("expect", neverEstablished+"the observation has no `%s`, only: %s",
				path[0], strings.Join(members, ", "))
		case len(path) > 1 && path[0] != "result" && fields != nil && !slices.Contains(fields, path[1]):
			m.reject("expect", neverEstablished+"the %s probe gives no `%s`, only: %s",
				rule.Observe.Kind, path[1], strings.Join(fields, ", "))
		}
	}
}
