package jcs_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
)

func Example() {
	call, err := jcs.Parse([]byte(`{"name": "pay", "arguments": {"to": "caf\u00e9", "amount": 1e2}}`))
	fmt.Println(call, err)
	fmt.Println(call.Get("arguments").Get("amount").Int())

	_, err = jcs.Parse([]byte(`{"id": 9007199254740993}`))
	fmt.Println(err)
	// Output:
	// {"arguments":{"amount":100,"to":"café"},"name":"pay"} <nil>
	// 100 true
	// number 9007199254740993 is beyond ±(2^53-1), where numbers lose digits; write it as a string (at "/id")
}

func parse(t testing.TB, input string) jcs.Value {
	t.Helper()
	v, err := jcs.Parse([]byte(input))
	testkit.Check(t, err)
	return v
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func wantFault(t *testing.T, err error, fault jcs.Fault, pointer string) {
	t.Helper()
	if refusal, ok := errors.AsType[*jcs.Error](err); !ok || refusal.Fault != fault || refusal.Pointer != pointer {
		t.Errorf("got %#v, want fault %d at %q", err, fault, pointer)
	}
}

func TestVectors(t *testing.T) {
	inputs, err := os.ReadDir(testkit.Vectors(t, "jcs", "input"))
	if err != nil || len(inputs) != 6 {
		t.Fatalf("found %d of 6 vectors: %v", len(inputs), err)
	}
	for _, input := range inputs {
		got, err := jcs.AnyDouble.Parse(testkit.ReadFile(t, filepath.Join(testkit.Vectors(t, "jcs", "input"), input.Name())))
		if want := testkit.ReadFile(t, testkit.Vectors(t, "jcs", "output", input.Name())); err != nil || got.String() != string(want) {
			t.Errorf("%s: got %s, %v\nwant %s", input.Name(), got, err, want)
		}
	}
}

var canonicalForms = map[string]string{
	` { "b" : [ 1 , { } , [ ] ] ,` + "\r\n\t" + `"a" : null } `:  `{"a":null,"b":[1,{},[]]}`,
	`{"b":{"d":1,"c":{"f":1,"e":2}},"a":[{"h":1,"g":2}]}`:        `{"a":[{"g":2,"h":1}],"b":{"c":{"e":2,"f":1},"d":1}}`,
	`{"a":{"d":1,"c":2},"b":3}`:                                  `{"a":{"c":2,"d":1},"b":3}`,
	`{"\uffff":1,"\ud83d\ude00":2,"\n":3," ":4,"\"":5,"#":6}`:    "{\"\\n\":3,\" \":4,\"\\\"\":5,\"#\":6,\"😀\":2,\"\uffff\":1}",
	`["\u00e9","e\u0301","\u2028","<&\/"]`:                       "[\"é\",\"e\u0301\",\"\u2028\",\"<&/\"]",
	`"\u0000\u001F\u0008\u000a\u0022\u005c\u007f\ufffd"`:         `"\u0000\u001f\b\n\"\\` + "\x7f\ufffd\"",
	`[100.0,1e2,1E+2,-0,-0.0,0.10,1.5,1e-7,0.000001,0.0000001]`:  `[100,100,100,0,0,0.1,1.5,1e-7,0.000001,1e-7]`,
	`[9007199254740991,-9007199254740991,1785000000.0000000001]`: `[9007199254740991,-9007199254740991,1785000000]`,
	nested(jcs.MaxDepth):                                         nested(jcs.MaxDepth),
}

func TestCanonicalForms(t *testing.T) {
	for input, want := range canonicalForms {
		if got := parse(t, input); got.String() != want || got.Digest() != sha256.Sum256([]byte(want)) {
			t.Errorf("%s\n got %s\nwant %s", input, got, want)
		}
	}
}

var refusals = []struct {
	input   string
	fault   jcs.Fault
	pointer string
}{
	{`{"id":9007199254740993}`, jcs.Number, "/id"},
	{`{"id":-9007199254740992}`, jcs.Number, "/id"},
	{`{"a":[0,9007199254740993.0]}`, jcs.Number, "/a/1"},
	{`{"a/~":1e21}`, jcs.Number, "/a~1~0"},
	{`{"x":1e400}`, jcs.Number, "/x"},
	{`{"to":"a","to":"b"}`, jcs.Duplicate, "/to"},
	{`[{"a":{"to":1,"b":2,"t\u006f":3}}]`, jcs.Duplicate, "/0/a/to"},
	{`["\ude00\ud83d"]`, jcs.Unicode, "/0"},
	{`["\ud83d"]`, jcs.Unicode, "/0"},
	{`{"\ud83dx":1}`, jcs.Unicode, ""},
	{"{\"a\":\"\xff\"}", jcs.Unicode, "/a"},
	{"[\"long enough \xed\xa0\x80 for words\"]", jcs.Unicode, "/0"},
	{nested(jcs.MaxDepth + 1), jcs.TooDeep, strings.Repeat("/0", jcs.MaxDepth)},
	{``, jcs.Syntax, ""},
	{`{"a":1,}`, jcs.Syntax, ""},
	{`{"a":01}`, jcs.Syntax, ""},
	{`{"a":1.}`, jcs.Syntax, "/a"},
	{`{"a":NaN}`, jcs.Syntax, "/a"},
	{`{"a":"\x"}`, jcs.Syntax, "/a"},
	{`{"a":"\u+123"}`, jcs.Syntax, "/a"},
	{"{\"a\":\"line\nbreak\"}", jcs.Syntax, "/a"},
	{`{"a":"cut`, jcs.Syntax, "/a"},
	{`{} {}`, jcs.Syntax, ""},
	{"{}\x00", jcs.Syntax, ""},
	{"\ufeff{}", jcs.Syntax, ""},
}

func TestRefusals(t *testing.T) {
	for _, test := range refusals {
		v, err := jcs.Parse([]byte(test.input))
		wantFault(t, err, test.fault, test.pointer)
		wantFault(t, v.Check(), test.fault, test.pointer)
		if test.fault == jcs.Number && !strings.Contains(err.Error(), "as a string") {
			t.Errorf("%v does not suggest a string", err)
		}
	}
	_, err := jcs.Parse(bytes.Repeat([]byte(" "), jcs.MaxSize+1))
	wantFault(t, err, jcs.TooLarge, "")
}

func TestNumberRules(t *testing.T) {
	for input, want := range map[string][3]string{ // by rule; empty if refused
		"9007199254740993":   {"", "", "9007199254740992"},
		"9007199254740993.0": {"", "9007199254740992", "9007199254740992"},
		"1e21":               {"", "1e+21", "1e+21"},
		"1e400":              {"", "", ""},
	} {
		for i, rule := range []jcs.Numbers{jcs.SafeIntegers, jcs.SafeLiterals, jcs.AnyDouble} {
			if got, err := rule.Parse([]byte(input)); got.String() != want[i] || (err != nil) != (want[i] == "") {
				t.Errorf("%s under rule %d: got %s, %v", input, rule, got, err)
			}
		}
	}
}

func TestLooseNumbersCannotBeSmuggled(t *testing.T) {
	loose, err := jcs.SafeLiterals.Parse([]byte(`{"big":1e21,"small":1}`))
	testkit.Check(t, err)
	wantFault(t, loose.Check(), jcs.Number, "/big")
	wantFault(t, jcs.Array(loose).Check(), jcs.Number, "/0/big")
	testkit.Check(t, loose.Get("small").Check())
}

func TestBuilding(t *testing.T) {
	built := jcs.Object(jcs.M("z", jcs.Strings([]string{"<\n"})), jcs.M("gone", jcs.Value{}), jcs.M("a", jcs.Int(-3)), jcs.M("b", jcs.Bool(true)))
	if want := `{"a":-3,"b":true,"z":["<\n"]}`; built.String() != want {
		t.Errorf("got %s, want %s", built, want)
	}
	if got, want := built.With("b", jcs.Value{}).With("c", jcs.Array()).String(), `{"a":-3,"c":[],"z":["<\n"]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	wantFault(t, jcs.Object(jcs.M("a", jcs.Array(jcs.String("\xff")))).Check(), jcs.Unicode, "/a/0")
	wantFault(t, jcs.Object(jcs.M("n", jcs.Int(1<<53))).Check(), jcs.Number, "/n")
	wantFault(t, jcs.Object(jcs.M("a", built), jcs.M("a", built)).Check(), jcs.Duplicate, "/a")

	deep := parse(t, `{"deep":`+nested(jcs.MaxDepth-1)+`,"flat":1}`)
	testkit.Check(t, jcs.Array(jcs.Array(deep.Get("flat"))).Check())
	wantFault(t, jcs.Array(jcs.Array(deep.Get("deep"))).Check(), jcs.TooDeep, strings.Repeat("/0", jcs.MaxDepth))
}

func TestSplit(t *testing.T) {
	members, err := jcs.Split([]byte(`{"z": {"b":1, "a":2}, "bad": [1e400, {"a":1,"a":2}], "a": "last"}`))
	testkit.Check(t, err)
	if len(members) != 3 || members[0].Value.String() != `{"a":2,"b":1}` || string(members[0].Raw) != `{"b":1, "a":2}` || members[2].Value.String() != `"last"` {
		t.Fatalf("got %v", members)
	}
	wantFault(t, members[1].Value.Check(), jcs.Number, "/0")

	_, err = jcs.Split([]byte(`{"a":1,"b":2,"\u0061":3}`))
	wantFault(t, err, jcs.Duplicate, "/a")
	_, err = jcs.Split([]byte(`{"a":[1e400,}`))
	wantFault(t, err, jcs.Syntax, "/a")
	_, err = jcs.Split([]byte("{" + strings.Repeat(`"a":1,`, 1<<18) + `"a":1}`))
	wantFault(t, err, jcs.TooLarge, "")
}

func TestParseDigest(t *testing.T) {
	digest := jcs.Sum([]byte("x"))
	if got, ok := jcs.ParseDigest(digest.String()); !ok || got != digest {
		t.Errorf("got %v, %v", got, ok)
	}
	for _, bad := range []string{digest.Hex(), "sha256:" + strings.ToUpper(digest.Hex()), digest.String() + "0", digest.String()[:70] + "g", ""} {
		if _, ok := jcs.ParseDigest(bad); ok {
			t.Errorf("accepted %q", bad)
		}
	}
}

// FuzzParse holds the scanner to jsontext, and the readers and builders to the scanner.
func FuzzParse(f *testing.F) {
	for input := range canonicalForms {
		f.Add([]byte(input))
	}
	for _, test := range refusals {
		f.Add([]byte(test.input))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		got, err := jcs.AnyDouble.Parse(input)
		want := jsontext.Value(bytes.Clone(input))
		oracleErr := want.Canonicalize()
		if refusal, ok := errors.AsType[*jcs.Error](err); ok {
			if refusal.Offset > len(input) || oracleErr == nil && refusal.Fault != jcs.Number && refusal.Fault != jcs.TooDeep {
				t.Fatalf("refused valid input: %v", err)
			}
			return
		}
		if oracleErr != nil || got.String() != string(want) {
			t.Fatalf("got %s, want %s (%v)", got, want, oracleErr)
		}
		if again, err := jcs.AnyDouble.Parse(want); err != nil || !again.Equal(got) || !rebuild(t, got).Equal(got) {
			t.Fatalf("%s changed the second time: %s, %s, %v", got, again, rebuild(t, got), err)
		}
		if _, strictErr := jcs.Parse(input); (strictErr == nil) != (got.Check() == nil) {
			t.Fatalf("Parse says %v, Check says %v", strictErr, got.Check())
		}
		if members, err := jcs.Split(input); got.Check() == nil && got.Kind() == jcs.KindObject && (err != nil || !jcs.Object(members...).Equal(got)) {
			t.Fatalf("Split disagrees: %v, %v", members, err)
		}
	})
}

func rebuild(t *testing.T, v jcs.Value) jcs.Value {
	switch v.Kind() {
	case jcs.KindObject:
		var members []jcs.Member
		for name, member := range v.Members() {
			members = append(members, jcs.M(name, rebuild(t, member)))
			if got, want := string(v.AppendWithout(nil, name)), v.With(name, jcs.Value{}).String(); got != want {
				t.Fatalf("without %q: got %s, want %s", name, got, want)
			}
		}
		return jcs.Object(members...)
	case jcs.KindArray:
		var elements []jcs.Value
		for element := range v.Elements() {
			elements = append(elements, rebuild(t, element))
		}
		return jcs.Array(elements...)
	case jcs.KindString:
		text, _ := v.Text()
		return jcs.String(text)
	default:
		return v
	}
}

func TestWraps(t *testing.T) {
	inner := parse(t, `{"x":1}`)
	for input, want := range map[string]bool{
		`{"a":{"b":{"x":1}}}`:        true,
		`{"a":{"b":{"x":2}}}`:        false,
		`{"a":{"b":{"x":1},"c":1}}`:  false,
		`{"a":{"b":{"x":1}},"c":{}}`: false,
		`{"b":{"a":{"x":1}}}`:        false,
		`{"a":{"x":1}}`:              false,
		`{"x":1}`:                    false,
	} {
		if got := parse(t, input).Wraps(inner, "a", "b"); got != want {
			t.Errorf("%s: got %v", input, got)
		}
	}
}
