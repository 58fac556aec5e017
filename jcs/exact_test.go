package jcs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
)

func ExampleParseExact() {
	exact, _ := jcs.ParseExact([]byte(`{"to": "bo", "id": 1311223344556677889, "amount": 80.0}`))
	fmt.Println(exact.Value)
	fmt.Println(exact.Spelling)
	sent, _ := exact.AppendJSON(nil)
	fmt.Println(string(sent))
	// Output:
	// {"amount":80,"id":"1311223344556677889","to":"bo"}
	// 2 1 0;,#,80.0
	// {"to":"bo","id":1311223344556677889,"amount":80.0}
}

func parseExact(t testing.TB, input string) jcs.Exact {
	t.Helper()
	exact, err := jcs.ParseExact([]byte(input))
	testkit.Check(t, err)
	return exact
}

var spellings = []struct{ sent, value, spelling string }{
	{`{"a":1,"b":"x"}`, `{"a":1,"b":"x"}`, ``},
	{`{"b":1,"a":2}`, `{"a":2,"b":1}`, `1 0`},
	{`{"b":1,"c":2,"a":3}`, `{"a":3,"b":1,"c":2}`, `1 2 0`},
	{`{"sort":{"score":-1,"name":1}}`, `{"sort":{"name":1,"score":-1}}`, `,1 0`},
	{`{"z":[{},{"d":1.0,"c":2}],"a":{"y":3,"x":4.50}}`, `{"a":{"x":4.5,"y":3},"z":[{},{"c":2,"d":1}]}`,
		`1 0,,1 0,1 0;1.0,,,4.50`},
	{`[80.0,-0,1E2,0e9]`, `[80,0,100,0]`, `;80.0,-0,1E2,0e9`},
	{`["1e999",true,null,1e999]`, `["1e999",true,null,"1e999"]`, `;,#`},
	{`[9007199254740991,9007199254740992]`, `[9007199254740991,"9007199254740992"]`, `;,#`},
	{`[6.022e23,1.000000000000000001,1e-400]`, `["6.022e23","1.000000000000000001","1e-400"]`, `;#,#,#`},
	{`[0.30000000000000004,0.10000000000000001]`, `[0.30000000000000004,"0.10000000000000001"]`, `;,#`},
	{`[5e-324,4e-324]`, `[5e-324,"4e-324"]`, `;,#`},
	{`{"{\":":"}\\","\"":1.0}`, `{"\"":1,"{\":":"}\\"}`, `1 0;,1.0`},
	{`1.0`, `1`, `;1.0`},
	{`-1e9999`, `"-1e9999"`, `;#`},
}

func TestSpellings(t *testing.T) {
	for _, test := range spellings {
		exact := parseExact(t, test.sent)
		if exact.Value.String() != test.value || exact.Spelling != test.spelling {
			t.Errorf("%s: got %s and %q", test.sent, exact.Value, exact.Spelling)
		}
		if got, err := exact.AppendJSON([]byte("x")); err != nil || string(got) != "x"+test.sent {
			t.Errorf("%s: got back %s, %v", test.sent, got, err)
		}
	}
}

func TestPositionsAreInBase36(t *testing.T) {
	var members []string
	for i := range 38 {
		members = append(members, fmt.Sprintf(`"%02d":0`, 37-i))
	}
	if got := parseExact(t, "{"+strings.Join(members, ",")+"}").Spelling; !strings.HasPrefix(got, "11 10 z y ") {
		t.Errorf("got %q", got)
	}
}

func TestParseExactRefusals(t *testing.T) {
	for _, test := range refusals {
		if test.fault == jcs.Number {
			continue
		}
		exact, err := jcs.ParseExact([]byte(test.input))
		wantFault(t, err, test.fault, test.pointer)
		wantFault(t, exact.Check(), test.fault, test.pointer)
	}
	longest := strings.Repeat("1", jcs.MaxNumberLength)
	parseExact(t, longest)
	for literal, reason := range map[string]string{
		longest + "1":             "longer than the limit",
		"1e10000":                 "exponent beyond",
		"0e-10000":                "exponent beyond",
		"1e999999999999999999999": "exponent beyond",
	} {
		_, err := jcs.ParseExact([]byte(`{"n":` + literal + `}`))
		wantFault(t, err, jcs.Number, "/n")
		if err != nil && !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
	}
	_, err := jcs.ParseExact(bytes.Repeat([]byte(" "), jcs.MaxSize+1))
	wantFault(t, err, jcs.TooLarge, "")
}

var misfits = []struct{ value, spelling, reason string }{
	{`{"a":1,"b":2}`, `0 1`, "canonical order"},
	{`{"a":1}`, `0`, "canonical order"},
	{`{}`, `0`, "not an order of 0"},
	{`{"a":1,"b":2}`, `1`, "not an order of 2"},
	{`{"a":1,"b":2}`, `1 1`, "not an order of 2"},
	{`{"a":1,"b":2}`, `2 0`, "not an order of 2"},
	{`{"a":1,"b":2}`, `1 0 2`, "not an order of 2"},
	{`{"a":1,"b":2}`, `01 0`, "not an order of 2"},
	{`{"a":1,"b":2}`, `+1 0`, "not an order of 2"},
	{`{"a":1,"b":2}`, `1  0`, "not an order of 2"},
	{`{"a":1,"b":2}`, `1 0 `, "not an order of 2"},
	{`{"a":1,"b":2}`, `1 0,`, "ends in an empty item"},
	{`{"a":1,"b":2}`, `1 0;`, "ends in an empty item"},
	{`{"a":1,"b":2}`, `;1.0,`, "ends in an empty item"},
	{`{"a":1,"b":2}`, `,1 0`, "left over"},
	{`[1]`, `;,1.0`, "left over"},
	{`[true]`, `;1.0`, "left over"},
	{`[1]`, `;1`, "canonical number"},
	{`[1]`, `;2.0`, "is not written 1"},
	{`[1]`, `;-1.0`, "is not written 1"},
	{`[1]`, `;1.000000000000000001`, "is not written 1"},
	{`[0]`, `;1e-400`, "is not written 0"},
	{`[1]`, `;01`, "not a JSON number"},
	{`[1]`, `; 1.0`, "not a JSON number"},
	{`[1]`, `;1.0]`, "not a JSON number"},
	{`[1]`, `;1.0;1.0`, "not a JSON number"},
	{`[1]`, `;1.` + strings.Repeat("0", jcs.MaxNumberLength), "not a JSON number within the limits"},
	{`[1]`, `;#`, "cannot stand for 1"},
	{`["1"]`, `;1.0`, `cannot stand for "1"`},
	{`["123"]`, `;#`, `is not written "123"`},
	{`["1.0"]`, `;#`, `is not written "1.0"`},
	{`[""]`, `;#`, "not a JSON number"},
	{`["NaN"]`, `;#`, "not a JSON number"},
	{`["1e99,1"]`, `;#`, "not a JSON number"},
	{`["1e10000"]`, `;#`, "not a JSON number within the limits"},
}

func TestSpellingsThatDoNotFit(t *testing.T) {
	for _, test := range misfits {
		exact := jcs.Exact{Value: parse(t, test.value), Spelling: test.spelling}
		got, appendErr := exact.AppendJSON([]byte("x"))
		if string(got) != "x" {
			t.Errorf("%s with %q: appended %s", test.value, test.spelling, got)
		}
		for _, err := range []error{appendErr, exact.Check()} {
			wantFault(t, err, jcs.Spelling, "")
			if err != nil && !strings.Contains(err.Error(), test.reason) {
				t.Errorf("%s with %q: got %v, want %q", test.value, test.spelling, err, test.reason)
			}
		}
	}
}

func TestReplaceQuoted(t *testing.T) {
	wrap := func(literal string) jcs.Value { return jcs.Array(jcs.String(literal)) }
	for sent, want := range map[string]string{
		`{"b":[1e99,"1e99",1.0],"a":2E99}`: `{"a":["2E99"],"b":[["1e99"],"1e99",1]}`,
		`{"b":"1e99","a":1.0}`:             `{"a":1,"b":"1e99"}`,
		`1e99`:                             `["1e99"]`,
	} {
		if got := parseExact(t, sent).ReplaceQuoted(wrap); got.String() != want {
			t.Errorf("%s: got %s, %v", sent, got, got.Check())
		}
	}
	wantFault(t, jcs.Exact{Value: parse(t, `["1"]`), Spelling: ";#"}.ReplaceQuoted(wrap).Check(), jcs.Spelling, "")
	invalid := func(string) jcs.Value { return jcs.String("\xff") }
	wantFault(t, parseExact(t, `[1e99]`).ReplaceQuoted(invalid).Check(), jcs.Unicode, "")
}

func TestExactNeedsASoundValue(t *testing.T) {
	loose, err := jcs.AnyDouble.Parse([]byte(`[1e21]`))
	testkit.Check(t, err)
	wantFault(t, jcs.Exact{Value: loose}.Check(), jcs.Number, "/0")
	_, err = jcs.Exact{Value: loose}.AppendJSON(nil)
	wantFault(t, err, jcs.Number, "/0")

	testkit.Check(t, jcs.Exact{}.Check())
	wantFault(t, jcs.Exact{Spelling: "1 0"}.Check(), jcs.Spelling, "")
}

func TestSpellingCannotOutgrowMaxSize(t *testing.T) {
	const count = jcs.MaxSize/jcs.MaxNumberLength + 1
	longZero := "0." + strings.Repeat("0", jcs.MaxNumberLength-2)
	exact := jcs.Exact{
		Value:    parse(t, "["+strings.Repeat("0,", count)+"0]"),
		Spelling: ";" + strings.Repeat(longZero+",", count) + longZero,
	}
	wantFault(t, exact.Check(), jcs.TooLarge, "")
}

// tokens lists the tokens of JSON as jsontext reads them: strings by content, and numbers by literal.
func tokens(t testing.TB, text []byte) []string {
	var list []string
	decoder := jsontext.NewDecoder(bytes.NewReader(text))
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return list
		}
		testkit.Check(t, err)
		list = append(list, string(token.Kind())+token.String())
	}
}

// staysANumber says, by exact arithmetic, whether canonical form keeps a literal's value.
func staysANumber(literal string) bool {
	nearest, err := strconv.ParseFloat(literal, 64)
	if err != nil || nearest > jcs.MaxInteger || nearest < -jcs.MaxInteger {
		return false
	}
	sent, _ := new(big.Rat).SetString(literal)
	printed, _ := new(big.Rat).SetString(strconv.FormatFloat(nearest, 'e', -1, 64))
	return sent.Cmp(printed) == 0
}

// canonicalWithQuotes is the Value that sent text should give, made without package jcs.
func canonicalWithQuotes(t testing.TB, sent []byte) string {
	var out bytes.Buffer
	encoder := jsontext.NewEncoder(&out)
	decoder := jsontext.NewDecoder(bytes.NewReader(sent))
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			break
		}
		if token.Kind() == '0' && !staysANumber(token.String()) {
			token = jsontext.String(token.String())
		}
		testkit.Check(t, encoder.WriteToken(token))
	}
	value := jsontext.Value(out.Bytes())
	testkit.Check(t, value.Canonicalize())
	return string(value)
}

func checkRoundTrip(t testing.TB, sent []byte, exact jcs.Exact) {
	t.Helper()
	testkit.Check(t, exact.Check())
	if want := canonicalWithQuotes(t, sent); exact.Value.String() != want {
		t.Fatalf("%s: got the value %s, want %s", sent, exact.Value, want)
	}
	rebuilt, err := exact.AppendJSON(nil)
	testkit.Check(t, err)
	if !slices.Equal(tokens(t, rebuilt), tokens(t, sent)) {
		t.Fatalf("%s came back as %s", sent, rebuilt)
	}
}

// checkUnique fails if a spelling is accepted, though the text that it gives has another.
func checkUnique(t testing.TB, exact jcs.Exact) {
	t.Helper()
	rebuilt, err := exact.AppendJSON(nil)
	if (err == nil) != (exact.Check() == nil) {
		t.Fatalf("%v: AppendJSON says %v, and Check says %v", exact, err, exact.Check())
	}
	if err != nil {
		return
	}
	again, err := jcs.ParseExact(rebuilt)
	if err != nil || !again.Value.Equal(exact.Value) || again.Spelling != exact.Spelling {
		t.Fatalf("%v gives %s, which is %v, %v", exact, rebuilt, again, err)
	}
}

func pick(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

func randomNumber(random *rand.Rand) string {
	digits := func() string { return strconv.FormatUint(random.Uint64()>>random.IntN(64), 10) }
	if random.IntN(4) == 0 {
		return strconv.FormatFloat(random.NormFloat64()*1000, "efg"[random.IntN(3)], -1, 64)
	}
	return pick(random, "", "", "-") +
		pick(random, "0", "1", "80", "9007199254740991", "9007199254740992", digits()) +
		pick(random, "", "", ".0", ".50", ".000000", ".0000001", "."+digits()) +
		pick(random, "", "", "", "e0", "E+02", "e-7", "e15", "e-320", "e999")
}

func randomJSON(random *rand.Rand, depth int) string {
	space := pick(random, "", "", "", " ", "\n\t")
	var parts []string
	switch kind := random.IntN(6); {
	case depth > 0 && kind < 2:
		names := []string{``, `a`, `b`, `\u0063`, `1e99`, `\"`, `:`, `{`, `}\\`, `é`, `\uffff`, `😀`}
		for _, i := range random.Perm(len(names))[:random.IntN(5)] {
			parts = append(parts, `"`+names[i]+`"`+space+":"+randomJSON(random, depth-1))
		}
		return "{" + space + strings.Join(parts, ",") + "}"
	case depth > 0 && kind == 2:
		for range random.IntN(4) {
			parts = append(parts, randomJSON(random, depth-1))
		}
		return "[" + strings.Join(parts, ","+space) + "]"
	case kind == 3:
		return pick(random, `true`, `false`, `null`, `"#"`, `"{\":,]\\"`, `"\u0041\/"`, `"`+randomNumber(random)+`"`)
	default:
		return space + randomNumber(random) + space
	}
}

func TestExactRoundTripsAndIsUnique(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		sent := []byte(randomJSON(random, 4))
		exact := parseExact(t, string(sent))
		checkRoundTrip(t, sent, exact)
		for range 10 {
			start := random.IntN(len(exact.Spelling) + 1)
			end := min(start+random.IntN(3), len(exact.Spelling))
			edit := pick(random, "", ",", ";", " ", "#", "0", "1", "2", "-", ".0", "e0", "1 0", "0 1")
			checkUnique(t, jcs.Exact{Value: exact.Value, Spelling: exact.Spelling[:start] + edit + exact.Spelling[end:]})
		}
	}
}

func FuzzExact(f *testing.F) {
	for _, test := range spellings {
		f.Add([]byte(test.sent), test.spelling)
	}
	for _, test := range misfits {
		f.Add([]byte(test.value), test.spelling)
	}
	f.Fuzz(func(t *testing.T, sent []byte, spelling string) {
		exact, err := jcs.ParseExact(sent)
		if refusal, ok := errors.AsType[*jcs.Error](err); ok {
			if _, err := jcs.AnyDouble.Parse(sent); err == nil && refusal.Fault != jcs.Number {
				t.Fatalf("refused valid input: %v", refusal)
			}
			return
		}
		checkRoundTrip(t, sent, exact)
		checkUnique(t, jcs.Exact{Value: exact.Value, Spelling: spelling})
	})
}

// widest returns an object of count members, with names as short as ASCII allows, in reverse order.
func widest(count int, value string) string {
	var letters []string
	for c := ' '; c <= 0x7f; c++ {
		if c != '"' && c != '\\' {
			letters = append(letters, string(c))
		}
	}
	names := []string{""}
	for i := 0; len(names) < count; i++ {
		for _, letter := range letters {
			names = append(names, names[i]+letter)
		}
	}
	names = names[:count]
	slices.Sort(names)
	slices.Reverse(names)
	return `{"` + strings.Join(names, `":`+value+`,"`) + `":` + value + "}"
}

func TestExactIsUnderTwiceTheSize(t *testing.T) {
	worst := []string{widest(400_000, "1E-7")}
	// 1E-7 is as long as its canonical form, and 1e99 is the shortest number that is quoted.
	values := []string{"1", "-0", "1E-7", "1e2", "1e99", `""`, "{}", `{"a":1E-7,"":1E-7}`, "1.2345678901234567E-100"}
	for _, value := range values {
		worst = append(worst, "["+value+"]", "["+strings.Repeat(value+",", 1000)+`{"a":1E-7,"":1E-7}]`)
		for _, count := range []int{2, 95, 9000} {
			worst = append(worst, widest(count, value))
		}
	}
	for _, sent := range worst {
		exact := parseExact(t, sent)
		if size := exact.Value.Len() + len(exact.Spelling); size >= 2*len(sent) {
			t.Errorf("%.40s: %d bytes became %d", sent, len(sent), size)
		}
	}
}

// unorderedAround nests a value in objects whose members are out of order.
func unorderedAround(value string, depth int) string {
	return strings.Repeat(`{"b":`, depth) + value + strings.Repeat(`,"a":1.0}`, depth)
}

func TestDepthDoesNotMultiplyTheWork(t *testing.T) {
	large := "[" + strings.Repeat(`1,"a",`, 50_000) + "1]"
	quickest := func(depth int) time.Duration {
		sent := unorderedAround(large, depth)
		best := time.Hour
		for range 5 {
			start := time.Now()
			rebuilt, err := parseExact(t, sent).AppendJSON(nil)
			best = min(best, time.Since(start))
			if err != nil || string(rebuilt) != sent {
				t.Fatalf("depth %d did not come back: %v", depth, err)
			}
		}
		return best
	}
	if shallow, deep := quickest(1), quickest(jcs.MaxDepth-1); deep > 20*shallow {
		t.Errorf("took %v at depth 1, and %v at depth %d", shallow, deep, jcs.MaxDepth-1)
	}
}

// BenchmarkExact times each direction, beside Parse on the same input.
func BenchmarkExact(b *testing.B) {
	const size = 8 << 20
	for _, input := range []struct{ name, sent string }{
		{"small-canonical", `{"amount":80,"currency":"EUR","note":"invoice 2291","to":"bo@example.com"}`},
		{"small", `{"to":"bo@example.com","amount":80.0,"currency":"EUR","note":"invoice 2291"}`},
		{"8MB-text", `{"path":"a.md","content":"` + strings.Repeat(`a line of \"text\", and its end\n`, size/33) + `"}`},
		{"8MB-records", string(document(rand.New(rand.NewPCG(1, 2)), size))},
		{"8MB-numbers", "[" + strings.Repeat("80.0,0.30000000000000004,", size/25) + "1]"},
		{"8MB-deep", unorderedAround("["+strings.Repeat(`1,"a",`, size/6)+"1]", jcs.MaxDepth-1)},
	} {
		sent := []byte(input.sent)
		exact := parseExact(b, input.sent)
		var out []byte
		run := func(name string, step func() error) {
			b.Run(input.name+"/"+name, func(b *testing.B) {
				b.SetBytes(int64(len(sent)))
				b.ReportAllocs()
				for b.Loop() {
					if err := step(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		run("Parse", func() error {
			_, err := jcs.Parse(sent)
			return err
		})
		run("ParseExact", func() error {
			_, err := jcs.ParseExact(sent)
			return err
		})
		run("AppendJSON", func() (err error) {
			out, err = exact.AppendJSON(out[:0])
			return err
		})
		run("Check", exact.Check)
	}
}
