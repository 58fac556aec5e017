package policy_test

import (
	"fmt"
	"log"

	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
)

func Example() {
	p, err := policy.Parse("policy.yaml", []byte(`
default: ask
rules:
  - tool: "read_*"
    when: within(args.path, "/srv/docs")
    impact: read
    decision: allow
`))
	if err != nil {
		log.Fatal(err)
	}
	for _, path := range []string{"/srv/docs/a.md", "/srv/docs/../../etc/passwd"} {
		ruling := p.Decide(policy.Call{Tool: "read_file", Args: jcs.Object(jcs.M("path", jcs.String(path)))})
		fmt.Println(ruling.Rule.Decision, "by", ruling.Rule)
	}
	// Output:
	// allow by the rule at line 4
	// ask by the policy's default
}

func ExampleCompilePredicate() {
	paid, err := policy.CompilePredicate(`observation.after.balance == observation.before.balance - args.amount`)
	if err != nil {
		log.Fatal(err)
	}
	args, _ := jcs.Parse([]byte(`{"amount": 0.20}`))
	seen, _ := jcs.Parse([]byte(`{"before": {"balance": 100.10}, "after": {"balance": 99.90}}`))
	fmt.Println(paid.Eval(policy.Call{Tool: "pay", Args: args}, seen))
	// Output: true <nil>
}
