package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
)

// thousandRules are, in turn: without CEL, each for its own tool with a `when`, and all for one tool.
var thousandRules = map[string]string{
	"plain":    "  - tool: tool_%d_*\n    impact: read\n    decision: allow\n",
	"when":     "  - tool: tool_%[1]d_*\n    when: args.n == %[1]d && args.path.endsWith('.md')\n    decision: allow\n",
	"one-tool": "  - tool: tool_*\n    when: args.n == %d && args.path.endsWith('.md')\n    decision: allow\n",
}

func repeatRule(rule string) string {
	var text strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&text, rule, i)
	}
	return "rules:\n" + text.String()
}

func BenchmarkParse1000(b *testing.B) {
	for name, rule := range thousandRules {
		b.Run(name, func(b *testing.B) {
			text := repeatRule(rule)
			for b.Loop() {
				parse(b, text)
			}
			testkit.ReportV(b)
		})
	}
}

func BenchmarkMatchLastOf1000(b *testing.B) {
	call := policy.Call{Tool: "tool_999_x", Args: value(b, `{"n":999,"path":"/srv/a.md"}`)}
	for name, rule := range thousandRules {
		b.Run(name, func(b *testing.B) {
			p := parse(b, repeatRule(rule))
			for b.Loop() {
				if ruling := p.Decide(call); ruling.Rule.Decision != policy.Allow {
					b.Fatal(ruling)
				}
			}
			testkit.ReportV(b)
		})
	}
}

func BenchmarkLargeArguments(b *testing.B) {
	const size = 8 << 20
	var wide []jcs.Member
	for i := range size / 16 {
		wide = append(wide, jcs.M(fmt.Sprint("name", i), jcs.Int(1)))
	}
	p := parse(b, "rules: [{tool: t, when: 'size(args.v) > 0 && !has(args.force)', decision: allow}]")
	for name, v := range map[string]jcs.Value{
		"text": jcs.String(strings.Repeat("fifteen letters\n", size/16)),
		"wide": jcs.Object(wide...),
		"list": value(b, "["+strings.Repeat(`{"a":1},`, size/8)+"1]"),
		"deep": value(b, strings.Repeat("[", 250)+strings.Repeat("1,", size/2)+"1"+strings.Repeat("]", 250)),
	} {
		b.Run(name, func(b *testing.B) {
			call := policy.Call{Tool: "t", Args: jcs.Object(jcs.M("v", v))}
			b.SetBytes(int64(call.Args.Len()))
			for b.Loop() {
				_, err := p.Match(call)
				testkit.Check(b, err)
			}
			testkit.ReportV(b)
		})
	}
}

// BenchmarkSpelling decides one call whose arguments have no spelling, another order, or a quoted number.
func BenchmarkSpelling(b *testing.B) {
	p := parse(b, "rules: [{tool: t, when: 'args.id > 0 && args.to == \"bo\"', decision: allow}]")
	rows := `[` + strings.Repeat(`{"a":1,"b":"text"},`, 8<<20/19) + `1]`
	for _, c := range []struct{ name, sent string }{
		{"small/canonical", `{"amount":80,"id":7,"to":"bo"}`},
		{"small/unordered", `{"to":"bo","id":7,"amount":80.0}`},
		{"small/quoted", `{"to":"bo","id":1311223344556677889,"amount":80.0}`},
		{"8MB/canonical", `{"id":7,"rows":` + rows + `,"to":"bo"}`},
		{"8MB/unordered", `{"to":"bo","id":7,"rows":` + rows + `}`},
		{"8MB/quoted", `{"to":"bo","id":1311223344556677889,"rows":` + rows + `}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			call := sentCall(b, c.sent)
			for b.Loop() {
				if rule, err := p.Match(call); err != nil || rule.Decision != policy.Allow {
					b.Fatal(rule, err)
				}
			}
		})
	}
}
