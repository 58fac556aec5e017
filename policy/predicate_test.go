package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
)

func eval(source string, args, observation jcs.Value) (bool, error) {
	p, err := policy.CompilePredicate(source)
	if err != nil {
		return false, fmt.Errorf("compiling: %w", err)
	}
	return p.Eval(policy.Call{Tool: "pay", Args: args}, observation)
}

const sampleArgs = `{"n":2,"amount":0.2,"text":"abc","list":[1,2.5,{"a":[true]}],"none":null,"big":9007199254740991,"a-b":1}`

func TestLanguage(t *testing.T) {
	args, observation := value(t, sampleArgs), value(t, `{"before":{"balance":100.1},"after":{"balance":99.9,"sha256":null,"a":[true]}}`)
	for _, source := range []string{
		`tool == "pay" && size(declaration) == 0`,
		`args.n + 1 == 3`, `args.n + 0.5 == 2.5`, `args.n == 2.0`, `args.n * 1.5 == 3`, `7 / args.n == 3.5`, `args.n % 2 == 0`,
		`args.amount <= 100`, `args.n < 2.5`, `1 < 1.5`, `-args.amount < 0`, `args.amount + 0.1 == 0.3`, `args.n in [1.0, 2.0]`,
		`observation.before.balance - args.amount == observation.after.balance`,
		`args.big + 2 > args.big + 1`, `size(args.text) + args.amount == 3.2`,
		`args.text + "d" == "abcd"`, `args.list + [3] == [1, 2.5, {"a": [true]}, 3]`, `([0] + args.list)[2] == 2.5`,
		`timestamp("2027-01-01T00:00:00Z") + duration("1h") - timestamp("2027-01-01T00:00:00Z") == duration("60m")`,
		`args.list.filter(x, type(x) == map).map(x, x.a) == [[true]]`, `type(args.list) == list`, `2.5 in args.list`,
		`args.list[args.n].a == observation.after.a`, `args.list[2] != observation.after`, `args.list[2] != 1`,
		`args.none == null && has(args.none) && !has(args.other)`, "args.`a-b` == args['a-b']", `args.exists_one(k, k == "n")`,
		`observation.after.sha256 != sha256(args.text)`,
		`sha256(args.text) == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"`,
		`sha256(base64.decode("YWJj")) == sha256("abc")`, `args.text.matches("^a.c$")`,
		`" A,É ".trim().lower().split(",") == ["a", "é"]`,
		`cleanPath("/srv//docs/../../etc/.") == "/etc"`, `cleanPath("C:\\a\\..\\..\\b") == "C:/b"`,
	} {
		for text, want := range map[string]bool{source: true, "!(" + source + ")": false} {
			if got, err := eval(text, args, observation); err != nil || got != want {
				t.Errorf("%s: got %v, %v", text, got, err)
			}
		}
	}
}

func TestUndecidable(t *testing.T) {
	for _, c := range []struct{ source, observation, cause string }{
		{`true`, `{"probe_error":"timed out"}`, "the probe failed: timed out"},
		{`true`, `{"probe_error":null}`, "the probe failed"},
		{`observation.after.size == 1`, `{}`, "no such key: after"},
		{`args.text`, `{}`, "not true or false"},
		{`args.text + 1 == 1`, `{}`, "wrong type"},
		{`args.text * 2 == 1`, `{}`, "wrong type"},
		{`sha256(args.n) == ""`, `{}`, "wrong type"},
		{`args.n / 0 == 1`, `{}`, "division by zero"},
		{`args.big * args.big > 0`, `{}`, "too large"},
		{`string(args.list) == ""`, `{}`, "wrong type"},
	} {
		_, err := eval(c.source, value(t, sampleArgs), value(t, c.observation))
		wantError(t, err, c.cause)
	}
	rule := parse(t, "rules: [{tool: t, decision: ask, observe: {remote: 'unix:/s'}, expect: '!has(observation.after)'}]").Rules()[0]
	_, err := rule.Expect.Eval(policy.Call{}, value(t, `{"result":{}}`))
	wantError(t, err, "no probe's result")
}

func TestWithin(t *testing.T) {
	for _, c := range []struct{ path, dir, want string }{
		{"/srv/docs", "/srv/docs/", "true"},
		{"/srv//docs/a/../b", "/srv/docs", "true"},
		{"/etc", "/", "true"},
		{"docs/a", "docs", "true"},
		{"docs/a", ".", "true"},
		{`c:\Docs\a`, "C:/docs", "true"},
		{"/srv/docs/../../etc", "/srv/docs", "false"},
		{"/srv/docs-old/a", "/srv/docs", "false"},
		{`C:\docs\..\a`, "C:/docs", "false"},
		{"docs/a", "/srv/docs", "in full"},
		{"/srv/docs", "docs", "in full"},
		{"a/../../b", ".", "leaves"},
		{"~/a", ".", "leaves"},
		{`/srv/docs/..\..\etc`, "/srv/docs", "backslashes"},
		{"/ETC/passwd", "/etc", "case"},
		{"/etc\x00/../srv", "/srv", "not a path"},
		{"", ".", "not a path"},
	} {
		got, err := eval(`within(args.path, args.dir)`, jcs.Object(jcs.M("path", jcs.String(c.path)), jcs.M("dir", jcs.String(c.dir))), jcs.Object())
		if c.want != "true" && c.want != "false" {
			wantError(t, err, c.want)
		} else if err != nil || fmt.Sprint(got) != c.want {
			t.Errorf("%v: got %v, %v", c, got, err)
		}
	}
}

func TestCostLimit(t *testing.T) {
	content := strings.Repeat("a", 16<<20)
	args := jcs.Object(jcs.M("content", jcs.String(content)), jcs.M("n", value(t, "["+strings.Repeat("1,", 199)+"1]")))
	fits := fmt.Sprintf(`sha256(args.content) == %q && !args.content.contains("secret") && size(bytes(args.content)) > 0 && !args.content.matches("^b")`, jcs.Sum([]byte(content)).Hex())
	if got, err := eval(fits, args, jcs.Object()); !got {
		t.Errorf("the largest arguments: got %v, %v", got, err)
	}
	for _, source := range []string{
		`args.n.all(a, args.n.all(b, args.n.all(c, a == c))) || true`,
		`args.n.all(a, sha256(args.content) != "")`,
		`args.n.all(a, !args.content.matches("^b"))`,
		`size(args.content.split("")) > 0`,
	} {
		_, err := eval(source, args, jcs.Object())
		wantError(t, err, "cost limit")
	}
}

func TestCentsAddExactly(t *testing.T) {
	p, err := policy.CompilePredicate(`args.before - args.amount == args.after && args.after + args.amount == args.before`)
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(r *rapid.T) {
		after, amount := rapid.Int64Range(0, 1e14).Draw(r, "after"), rapid.Int64Range(0, 1e14).Draw(r, "amount")
		extra := rapid.Int64Range(0, 1).Draw(r, "extra")
		args := value(t, fmt.Sprintf(`{"before":%de-2,"amount":%de-2,"after":%de-2}`, after+amount+extra, amount, after))
		if got, err := p.Eval(policy.Call{Args: args}, jcs.Object()); err != nil || got != (extra == 0) {
			r.Fatalf("%s: got %v, %v", args, got, err)
		}
	})
}
