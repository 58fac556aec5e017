package policy_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
)

func value(t testing.TB, text string) jcs.Value {
	t.Helper()
	v, err := jcs.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func parse(t testing.TB, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse("policy.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func TestFirstMatchWins(t *testing.T) {
	p := parse(t, `rules:
  - {tool: read_secret, decision: deny}
  - {tool: ["read_*", list], impact: read, decision: allow}
  - {tool: pay, when: args.amount <= 100, impact: money, decision: allow}
`)
	for _, c := range []struct{ tool, args, want string }{
		{"read_secret", `{}`, "2 deny irreversible"},
		{"read_file", `{}`, "3 allow read"},
		{"list", `{"a":1,"A":2}`, "3 allow read"}, // no `when`, so names that differ only in case do not matter
		{"pay", `{"amount":99.5}`, "4 allow money"},
		{"pay", `{"amount":100.01}`, "0 ask irreversible"},
		{"Read_file", `{}`, "0 ask irreversible"},
	} {
		rule, err := p.Match(policy.Call{Tool: c.tool, Args: value(t, c.args)})
		if err != nil || fmt.Sprint(rule.Line, " ", rule.Decision, " ", rule.Impact) != c.want {
			t.Errorf("%s %s: got %v, %v; want %s", c.tool, c.args, rule, err, c.want)
		}
	}
}

func TestDoubtNeverEndsInAllow(t *testing.T) {
	for _, c := range []struct{ when, args, cause string }{
		{`args.amount > 100`, `{}`, "no such key: amount"},
		{`args.amount > 100`, `{"amount":"500"}`, "wrong type"},
		{`args.flag`, `{"flag":1}`, "not true or false"},
		{`has(args.a)`, `[1]`, "not a JSON object"},
		{`args.path == "a"`, `{"path":"a","Path":"b"}`, "differ only in case"},
		{`args.path == "b"`, `{"path":"a","Path":"b"}`, "differ only in case"},
		{`args.a == 1`, `{"a":1,"b":[{"task":1,"taſK":2}]}`, "differ only in case"},
		{`has(args.force)`, `{"Force":true}`, `"Force" where the rule has "force"`},
		{`has(args.dryRun)`, `{"dryrun":true}`, `"dryrun" where the rule has "dryRun"`},
		{`!has(args.force)`, `{"FORCE":true}`, "ignore case"},
		{`!has(args.force) || true`, `{"FORCE":true}`, "ignore case"},
		{`"force" in args`, `{"Force":true}`, "ignore case"},
		{`has(args.options.kill)`, `{"options":{"Kill":true}}`, "ignore case"},
		{`args.items.exists(i, has(i.force))`, `{"items":[{},{"Force":true}]}`, "ignore case"},
		{`args.exists(name, name == "force")`, `{"Force":true}`, "ignore case"},
		{`args.options == {"force": true}`, `{"options":{"Force":true}}`, "ignore case"},
		{`args.options in [{"force": true}]`, `{"options":{"Force":true}}`, "ignore case"},
		{`within(args.path, "/etc")`, `{"path":"../../etc/passwd"}`, "cannot tell"},
	} {
		for _, first := range []policy.Decision{policy.Allow, policy.Ask, policy.Deny} {
			for _, later := range []policy.Decision{policy.Allow, policy.Ask, policy.Deny} {
				t.Run(fmt.Sprint(c.when, c.args, first, later), func(t *testing.T) {
					p := parse(t, fmt.Sprintf("rules:\n- {tool: t, when: '%s', decision: %s}\n- {tool: t, decision: %s}", c.when, first, later))
					call := policy.Call{Tool: "t", Args: value(t, c.args)}
					rule, err := p.Match(call)
					if first == policy.Allow && later != policy.Allow {
						if err != nil || rule.Line != 3 {
							t.Errorf("got %v, %v; want the later rule", rule, err)
						}
						return
					}
					wantError(t, err, c.cause)
					if ruling := p.Decide(call); ruling.Rule.Decision != policy.Deny || ruling.Rule.Line != 2 || ruling.Cause == nil {
						t.Errorf("got ruling %+v, want a denial at line 2", ruling)
					}
				})
			}
		}
	}
}

func TestDecideAgreesWithTheAuditor(t *testing.T) {
	p := parse(t, `rules:
  - {tool: a, when: declaration.server == "files", impact: read, decision: allow}
  - {tool: b, when: has(declaration.impact) && declaration.impact == "money", decision: deny}
  - {tool: b, impact: money, decision: allow}
  - {tool: c, when: declaration.impact == "read", impact: read, decision: allow}
`)
	for _, c := range []struct{ tool, given, decision, signed, cause string }{
		{"a", `{"server":"files"}`, "allow", `{"impact":"read","rule":2,"server":"files"}`, ""},
		{"a", `{"server":"mail"}`, "ask", `{"impact":"irreversible","server":"mail"}`, ""},
		{"b", `{}`, "deny", `{"impact":"irreversible"}`, "meets the rule at line 3"},
		{"b", `{"impact":"read"}`, "allow", `{"impact":"read"}`, ""},
		{"c", `{}`, "ask", `{"impact":"irreversible"}`, ""}, // a rule cannot vouch for itself
	} {
		ruling := p.Decide(policy.Call{Tool: c.tool, Declaration: value(t, c.given)})
		if string(ruling.Rule.Decision) != c.decision || ruling.Declaration.String() != c.signed {
			t.Errorf("%v: got %s, %s", c, ruling.Rule.Decision, ruling.Declaration)
		}
		if c.cause != "" {
			wantError(t, ruling.Cause, c.cause)
		} else if audited, err := p.Match(policy.Call{Tool: c.tool, Declaration: ruling.Declaration}); audited != ruling.Rule {
			t.Errorf("%v: the auditor meets %v, %v", c, audited, err)
		}
	}
}

func TestRunawayWhenStopsMatching(t *testing.T) {
	p := parse(t, "rules:\n- {tool: t, when: 'args.n.all(a, !args.text.contains(\"x\"))', decision: allow}")
	args := value(t, `{"n":[`+strings.Repeat("1,", 999)+`1],"text":"`+strings.Repeat("a", 1<<20)+`"}`)
	_, err := p.Match(policy.Call{Tool: "t", Args: args})
	if _, ok := errors.AsType[*policy.WhenError](err); !ok {
		t.Fatalf("got %v, want a WhenError", err)
	}
	wantError(t, err, "cost limit")
}

func TestRequiresProposal(t *testing.T) {
	p := parse(t, `rules:
  - {tool: pay_test, decision: allow}
  - {tool: "pay*", when: args.amount < 5, decision: allow}
  - {tool: "pay*", require_proposal: true, decision: allow}
`)
	for tool, want := range map[string]bool{"pay": true, "pay_test": false, "read": false} {
		if got := p.RequiresProposal(tool); got != want {
			t.Errorf("%s: got %v", tool, got)
		}
	}
}

func TestStarter(t *testing.T) {
	if p := parse(t, policy.Starter); len(p.Rules()) != 0 || p.Default().Decision != policy.Ask {
		t.Error("the starter policy decides something without a person")
	}
	uncommented := regexp.MustCompile(`(?m)^  # ([- ] )`).ReplaceAllString(policy.Starter, "  $1")
	if rules := parse(t, uncommented).Rules(); len(rules) != 2 {
		t.Errorf("got %d rules from the comments, want 2", len(rules))
	}
}

func TestConcurrentUse(t *testing.T) {
	p := parse(t, "rules:\n- {tool: t, when: 'args.n.map(x, x + 1)[0] % 2 == 0', decision: allow}")
	var group sync.WaitGroup
	for n := range 16 {
		call := policy.Call{Tool: "t", Args: value(t, fmt.Sprintf(`{"n":[%d]}`, n))}
		group.Go(func() {
			if rule, err := p.Match(call); err != nil || (rule.Decision == policy.Allow) != (n%2 == 1) {
				t.Errorf("%d: got %v, %v", n, rule, err)
			}
		})
	}
	group.Wait()
}

func TestUnreachable(t *testing.T) {
	var lines []int
	for _, rule := range parse(t, `rules:
  - {tool: "read_*", decision: allow}
  - {tool: read_secret, decision: deny}
  - {tool: [read_a, write], when: has(args.a), decision: deny}
  - {tool: write, decision: ask}
  - {tool: [write, "read_*"], decision: deny}
  - {tool: "*", decision: ask}
  - {tool: "x?", decision: deny}
`).Unreachable() {
		lines = append(lines, rule.Line)
	}
	if fmt.Sprint(lines) != "[3 6 8]" {
		t.Errorf("got lines %v", lines)
	}
}
