package policy_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
)

// sentCall returns a call of the tool t with arguments as an agent sent them.
func sentCall(t testing.TB, sent string) policy.Call {
	t.Helper()
	exact, err := jcs.ParseExact([]byte(sent))
	testkit.Check(t, err)
	return policy.Call{Tool: "t", Args: exact.Value, Spelling: exact.Spelling}
}

func evalCall(t *testing.T, source string, call policy.Call) (bool, error) {
	t.Helper()
	p, err := policy.CompilePredicate(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return p.Eval(call, value(t, `{"ids":["1311223344556677889"],"zeros":[0]}`))
}

// wantTrue checks that each condition holds, and that its negation does not.
func wantTrue(t *testing.T, call policy.Call, sources ...string) {
	t.Helper()
	for _, source := range sources {
		for text, want := range map[string]bool{source: true, "!(" + source + ")": false} {
			if got, err := evalCall(t, text, call); err != nil || got != want {
				t.Errorf("%s: got %v, %v", text, got, err)
			}
		}
	}
}

const exactArgs = `{
	"id": 1311223344556677889, "text": "1311223344556677889", "top": 18446744073709551615, "least": -9223372036854775808,
	"mole": 6.022e23, "nearOne": 1.000000000000000001, "huge": 1e999, "tiny": 1e-400, "whole": 80.0, "respelled": 1.5E18,
	"ids": [1311223344556677889], "texts": ["1311223344556677889"], "next": [1311223344556677890],
	"same": [13112233445566778890e-1], "huges": [1, 1e999], "alsoHuges": [1.0, 10E998],
	"deep": {"z": [{"b": "1e30", "a": 1e30}], "\uffff": 1e31, "😀": "1e32"}
}`

func TestWholeNumbersAreExact(t *testing.T) {
	wantTrue(t, sentCall(t, exactArgs),
		`args.id == 1311223344556677889`, `args.id != 1311223344556677888`, `args.id > 1311223344556677888`,
		`args.top == 18446744073709551615u`, `args.top > args.id`, `args.least == -9223372036854775808`,
		`args.whole == 80 && type(args.whole) == int`, `args.respelled == 1500000000000000000`,
		`type(args.id) == int && type(args.top) == uint && type(args.text) == string`,
		`args.id != args.text`, `string(args.id) == args.text`, `int(args.text) == args.id`, `uint(args.id) == args.id`,
		`args.id in [1311223344556677889]`, `!(args.id in [1311223344556677888])`, `args.id in {1311223344556677889: 1}`,
		`args.id in args.ids`, `!(args.id in args.texts)`, `!(args.text in args.ids)`, `!(args.id in args.next)`,
		`args.id + 1 == 1311223344556677890`, `args.id / 7 * 7 == args.id`, `args.id / 1000 < 1311223344556678`,
		`args.id + 0.5 > args.id`, `args.id * args.id / args.id == args.id`, `args.top - 1 == 18446744073709551614u`,
		`args.id % 10 == 9`, `args.top % 10 == 5`, `-args.top < args.least`, `-args.least == 9223372036854775808u`,
		`double(args.id) == args.id`, `double(args.id) != double(args.id + 1)`,
		`dyn(double(args.id)) in {1311223344556677889: 1}`,
	)
}

func TestDoubleLiteralsAreNotRounded(t *testing.T) {
	wantTrue(t, sentCall(t, exactArgs),
		`args.id == 1311223344556677889.0`, `args.id != 1311223344556677888.0`, `args.id > 1.311223344556677888e18`,
		`args.id < 1.311223344556678e18`, `args.top < 18446744073709551616.0`, `args.least > -9223372036854775809.0`,
		`!(args.id in [1311223344556677888.0])`, `args.ids != [1311223344556677888.0]`, `args.id in [1311223344556677889.0]`,
		`9007199254740993 > 9007199254740992.0`, `args.whole < 80.000000000000000001`, `int(1e18) == 1000000000000000000`,
		`"é😀" != "" && args.nearOne == 1.000000000000000001`, `-args.nearOne == - 1.000000000000000001`,
		"-args.nearOne == - // 2.0\n 1.000000000000000001", `.5 == 00.50`, `--1e30 == 1E+30`, `[1e30].all(x, x > 1e29)`,
	)
}

func TestOtherNumbersAreExact(t *testing.T) {
	wantTrue(t, sentCall(t, exactArgs),
		`args.mole == 6.022e23`, `args.mole > 100`, `100 < args.mole`, `args.mole != "6.022e23"`, `args.mole != null`,
		`args.nearOne != 1`, `1 != args.nearOne`, `args.nearOne > 1.0`, `!(args.nearOne in [1, 2])`, `!(args.nearOne in {1: 1})`,
		`args.nearOne + 0 > 1`, `args.nearOne - 1 + 1 > 1`, `args.nearOne - 1 == 1e-18`, `double(args.nearOne) > 1.0`,
		`int(args.nearOne) == 1`, `args.mole / 1e23 == 6.022`, `args.mole % 7 == 4`, `1e-200 * 1e-200 > 0`,
		`type(args.mole) == double && type(args.huge) == double`, `string(args.mole) == "602200000000000000000000"`,
		`has(args.huge) && "tiny" in args && args.huge != "1e999"`, `size(args.huges) == 2 && args.huges[0] == 1`,
		`1 in args.huges`, `args.huges != [2, 5]`, `args.whole == 80 || args.huge > 0`,
	)
}

func TestNumbersAreNeverStringsAtAnyDepth(t *testing.T) {
	wantTrue(t, sentCall(t, exactArgs),
		`args.ids == args.same`, `args.ids != args.next`, `args.ids != args.texts`, `args.huges == args.alsoHuges`,
		`args.ids != observation.ids`, `args.texts == observation.ids`, `args.ids != observation.zeros`,
		`args.ids == [1311223344556677889]`, `["1311223344556677889"] != args.ids`, `args.ids + [1] != args.texts + [1]`,
		`args.ids in [args.same]`, `!(args.ids in [args.texts])`, `args.ids.map(x, type(x)) == [int]`,
		`args.deep.z == [{"a": 1e30, "b": "1e30"}]`, `{"a": "1e30", "b": "1e30"} != args.deep.z[0]`,
		`args.deep["\uffff"] == 1e31 && args.deep["😀"] == "1e32"`,
	)
}

func TestNumbersThatCannotBeDecided(t *testing.T) {
	call := sentCall(t, exactArgs)
	const outOfRange = "beyond the range of a double"
	for source, cause := range map[string]string{
		`args.huge > 100`:                     outOfRange,
		`args.tiny == 0`:                      outOfRange,
		`0 != args.tiny`:                      outOfRange,
		`args.whole > 1e-400`:                 outOfRange,
		`args.huge in [1]`:                    outOfRange,
		`2 in args.huges`:                     outOfRange,
		`args.huges == [1, 2]`:                outOfRange,
		`[1, 2] != args.huges`:                outOfRange,
		`{"a": args.huge} == {"a": 1}`:        outOfRange,
		`args.huge * 0 == 0`:                  outOfRange,
		`-args.huge < 0`:                      outOfRange,
		`args.huge % 2 == 0`:                  outOfRange,
		`int(args.tiny) == 0`:                 outOfRange,
		`double("1e999") > 1.0`:               outOfRange,
		`int(args.mole) > 0`:                  "overflow",
		`int(args.top) > 0`:                   "overflow",
		`uint(-args.nearOne) == 1u`:           "overflow",
		`args.id % 0 == 0`:                    "modulus by zero",
		`args.nearOne % 2 == 1`:               "wrong type",
		`size(args.id) == 19`:                 "wrong type",
		`size(args.mole) == 8`:                "wrong type",
		`args.id.startsWith("13")`:            "wrong type",
		`args.mole.matches("^6")`:             "wrong type",
		`args.mole + "" == ""`:                "wrong type",
		`args.mole > "1"`:                     "wrong type",
		`sha256(args.mole) == ""`:             "wrong type",
		`string(args.nearOne) == "1"`:         "no exact form",
		`size({args.mole: 1}) == 1`:           "a map's key",
		`[args.mole]` + squarings + `[0] > 0`: "too large",
	} {
		t.Run(source, func(t *testing.T) {
			_, err := evalCall(t, source, call)
			wantError(t, err, cause)
		})
	}
}

var squarings = strings.Repeat(".map(x, x * x)", 10)

func TestValuesThatWereRoundedCannotBeDecided(t *testing.T) {
	rounded, err := jcs.SafeLiterals.Parse([]byte(`{"n":9007199254740993.0}`))
	testkit.Check(t, err)
	_, err = evalCall(t, `declaration.n == 9007199254740992`, policy.Call{Declaration: rounded})
	wantError(t, err, "may have been rounded")
}

func TestExactArithmeticIsPriced(t *testing.T) {
	call := sentCall(t, `{"long":0.`+strings.Repeat("7", 990)+`,"n":[`+strings.Repeat("1,", 9999)+`1]}`)
	_, err := evalCall(t, `args.n.all(a, args.long > a || args.long <= a)`, call)
	wantError(t, err, "cost limit")
}

func TestSpellingThatDoesNotFit(t *testing.T) {
	call := policy.Call{Tool: "t", Args: value(t, `{"id":"123"}`), Spelling: ";#"}
	p := parse(t, `rules:
  - {tool: t, when: 'true', decision: allow, observe: {http: 'https://example.com/{tool}'}}
  - {tool: t, decision: allow}
`)
	_, err := p.Match(call)
	wantError(t, err, "spelling does not fit")
	_, err = p.Rules()[0].Observe.Locate(call)
	wantError(t, err, "spelling does not fit")
	_, err = evalCall(t, `true`, call)
	wantError(t, err, "spelling does not fit")
}

func TestExactNumbersInProbes(t *testing.T) {
	o := parse(t, sound+"observe: {http: 'https://example.com/{args.id}', target: args.id}").Rules()[0].Observe
	for _, id := range []string{"1311223344556677889", "18446744073709551615", "340282366920938463463374607431768211455"} {
		call := sentCall(t, `{"id":`+id+`}`)
		if got, err := o.Locate(call); got != "https://example.com/"+id {
			t.Errorf("got the URL %q, %v", got, err)
		}
		if got, err := o.Target(call); got != id {
			t.Errorf("got the target %q, %v", got, err)
		}
	}
	_, err := o.Locate(sentCall(t, `{"id":1.000000000000000001}`))
	wantError(t, err, "not a string or a whole number")
}

func TestOnlyJSONDecimalsConvert(t *testing.T) {
	for _, text := range []string{
		"NaN", "Infinity", "-Infinity", "inf", "0x1p2", "0x10", "1_0", "+1", "01", ".5", "1.", " 1", "1\n",
		"", "-", "1e", "true", `"1"`, "1e10000", strings.Repeat("1", 1001),
	} {
		call := policy.Call{Args: jcs.Object(jcs.M("s", jcs.String(text)))}
		for _, function := range []string{"double", "int", "uint"} {
			_, err := evalCall(t, function+`(args.s) > 0`, call)
			wantError(t, err, "is not a JSON number")
		}
	}
	wantTrue(t, policy.Call{},
		`double("100.10") == 100.1`, `double("-1E+2") == -100.0`, `int("-7") == -7`, `uint("18446744073709551615") > 0u`,
		`double("100.000000000000000001") > 100`, `double("9007199254740993") > 9007199254740992`,
	)
}

// TestComparisonsAgreeWithRationals draws numbers that lie close together, where rounding would show.
func TestComparisonsAgreeWithRationals(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 400 {
		stem := pick("", "-")
		stem += pick("1", "900719925474099", "922337203685477580", "1844674407370955161", "60220000000000000000000")
		draw := func() string {
			fraction := pick("", "", ".0", ".5", ".000000000000000001")
			return stem + fmt.Sprint(random.IntN(10)) + fraction + pick("", "", "", "e0", "E-1")
		}
		a, b := draw(), draw()
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		literal := b
		if !strings.ContainsAny(b, ".eE") {
			literal += ".0"
		}
		sign := x.Cmp(y)
		call := sentCall(t, fmt.Sprintf(`{"b":%[2]s,"a":%[1]s,"bs":[%[2]s],"as":[%[1]s],"text":"%[2]s"}`, a, b))
		for _, other := range []string{"args.b", literal, "double(args.text)", "double(args.b)"} {
			source := fmt.Sprintf(`(args.a < %[1]s) == %[2]t && (%[1]s < args.a) == %[3]t && (args.a == %[1]s) == %[4]t && `+
				`(%[1]s in args["as"]) == %[4]t && (args["as"] == args.bs) == %[4]t && (args.a - %[1]s > 0) == %[3]t`,
				other, sign < 0, sign > 0, sign == 0)
			if got, err := evalCall(t, source, call); !got {
				t.Fatalf("%s and %s: %s: got %v, %v", a, b, source, got, err)
			}
		}
	}
}
