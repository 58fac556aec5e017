package evidence_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/sample"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
)

func TestInputAsPeopleSaveIt(t *testing.T) {
	f := newFixture(t)
	objects := []evidence.Object{f.call("a"), f.paid("a"), sample.Joined(f.call("b"), f.seen("b", `{"paid":false}`))}
	clean := lines(objects...)
	array := jsontext.Value("[" + strings.ReplaceAll(strings.TrimSpace(string(clean)), "\n", ",") + "]")
	indented := array.Clone()
	testkit.Check(t, indented.Indent(jsontext.WithIndent("  ")))
	var pretty []byte
	for _, o := range objects {
		one := jsontext.Value(o.AppendJSON(nil))
		testkit.Check(t, one.Indent(jsontext.WithIndent("")))
		pretty = append(pretty, one...)
	}
	crlf := bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n"))
	utf16 := func(order unicode.Endianness) []byte {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(crlf)
		testkit.Check(t, err)
		return encoded
	}
	for name, files := range map[string][][]byte{
		"clean": {clean}, "byte-order mark": {append([]byte("\ufeff"), clean...)}, "CRLF": {crlf},
		"UTF-16LE": {utf16(unicode.LittleEndian)}, "UTF-16BE": {utf16(unicode.BigEndian)},
		"blank lines": {bytes.ReplaceAll(clean, []byte("\n"), []byte("\n \n\n"))}, "no last newline": {bytes.TrimSpace(clean)},
		"one array": {array}, "indented array": {indented}, "pretty-printed": {pretty},
		"observation first":        {lines(objects[1], objects[0], objects[2])},
		"observation in its file":  {lines(objects[1]), lines(objects[0], objects[2])},
		"Python's None for absent": {replaced(clean, `{"bridge"`, `{"successor":null,"after":null,"bridge"`)},
	} {
		if got := f.verify(files...); got != "a established; b contradicted; exit 5" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestEmptyOrCutOffInputNeverPasses(t *testing.T) {
	f := newFixture(t)
	f.verifier.Expect = nil
	one := bytes.TrimSpace(lines(f.call("a")))
	for _, whole := range [][]byte{one, slices.Concat([]byte("["), one, []byte(",\n"), bytes.TrimSpace(lines(f.call("b"))), []byte("]"))} {
		if got := f.verify(whole); f.summary.Exit != evidence.ExitPassed {
			t.Fatal(got)
		}
		for cut := range len(whole) {
			if got := f.verify(whole[:cut]); f.summary.Exit != evidence.ExitInvalid {
				t.Fatalf("cut to %d bytes: %s", cut, got)
			}
		}
	}
	f.want("a not-established/successor-absent; !no-calls; exit 1", one, nil)
}

func TestOneBadObjectHidesNoOther(t *testing.T) {
	f := newFixture(t)
	first, good, last := lines(f.call("a"), f.paid("a")), lines(sample.Joined(f.call("b"), f.paid("b"))), lines(f.paid("c"), f.call("c"))
	for _, test := range []struct {
		bad           []byte
		verdict, says string
	}{
		{append(slices.Clone(good[:400]), '\n'), "? invalid/syntax-error", "file0:3: "},
		{replaced(good, `"bridge":`, "\n\n\"bridge\" "), "? invalid/syntax-error", "file0:5: "},
		{replaced(good, `"amount":100`, `"amount":9007199254740993`), "b invalid/no-canonical-form", `"/arguments/amount"`},
		{replaced(good, `"paid":true`, `"paid":false,"paid":true`), "b invalid/no-canonical-form", `"/observation/paid"`},
		{replaced(good, `"bridge":`, `"tool_call":{},"bridge":`), "? invalid/no-canonical-form", `"/tool_call"`},
		{replaced(good, `"amount":100`, `"amount":`+strings.Repeat("[", 300)+strings.Repeat("]", 300)), "b invalid/limit-exceeded", "256"},
		{replaced(good, `"bridge":`, `"authorizer_jwk":{"kty":"OKP"},"bridge":`), "b invalid/unknown-member", "--trust"},
		{replaced(good, `"authorization":`, `"jwk":{"kty":"OKP"},"authorization":`), "b invalid/authorization-malformed", "--trust"},
		{append(f.call("b").Bridge.AppendTo(nil), '\n'), "? invalid/unknown-member", "bare artifact"},
		{[]byte("{}\n"), "? invalid/object-malformed", "holds no call"},
	} {
		f.want("a established; "+test.verdict+"; c established; exit 1", slices.Concat(first, test.bad, last))
		if said := f.results[1].Message + f.results[1].Hint; !strings.Contains(said, test.says) {
			t.Errorf("%q does not mention %s", said, test.says)
		}
	}
}

func TestJoining(t *testing.T) {
	f := newFixture(t)
	a, paid, unpaid, unclear := f.call("a"), f.paid("a"), f.seen("a", `{"paid":false}`), f.seen("a", `{}`)
	edited, forged := paid, a
	edited.After, forged.Bridge = unpaid.After, a.Bridge.With("signature", f.call("b").Bridge.Get("signature"))
	rewritten := f.seen("a", `{"paid":true,"executed_call_digest":"`+jcs.Sum(nil).String()+`"}`)
	honest := f.seen("a", `{"paid":true,"executed_call_digest":"`+a.ToolCall.Digest().String()+`"}`)

	for want, observations := range map[string][]evidence.Object{
		"a not-established/successor-absent; exit 6":      nil,
		"a not-established/predicate-undecidable; exit 6": {unclear, unclear},
		"a established; exit 0":                           {unclear, honest},
		"a contradicted; exit 5":                          {paid, unpaid},
		"a mismatch/successor-digest-mismatch; exit 3":    {unpaid, edited},
		"a mismatch/executed-call-mismatch; exit 3":       {paid, rewritten},
	} {
		f.want(want, slices.Concat(lines(a), lines(observations...)))
		slices.Reverse(observations)
		f.want(want, slices.Concat(lines(observations...), lines(a)))
		if got := f.verifier.Judge(a, observations...); got.Reason != f.results[0].Reason {
			t.Errorf("Judge says %s, and Verify %s", got.Reason, f.results[0].Reason)
		}
	}

	f.want("a mismatch/successor-authorization-mismatch; b not-established/successor-absent; exit 3", lines(sample.Joined(a, f.paid("b")), f.call("b")))
	f.want("a established; !observation-without-call; exit 3", lines(a, paid, f.paid("b")))
	f.want("!observation-without-call; !no-calls; exit 1", lines(paid))
	f.want("a established; !successor-malformed; exit 1", lines(a, paid, evidence.Object{After: unpaid.After}))
	f.want("a established; a mismatch/authorization-replayed; exit 3", lines(a, paid), lines(a))
	f.want("a denied/authorization-denied; a mismatch/authorization-replayed; exit 3", lines(f.deny("a"), a, paid))
	f.want("a invalid/authorization-signature-invalid; a established; exit 1", lines(forged, a, paid))
	f.want("a contradicted; z denied/authorization-denied; exit 4", lines(a, unpaid, f.deny("z")))
}

func TestTheVerifiersOwnPolicyDecides(t *testing.T) {
	f := newFixture(t)
	own, err := evidence.Observe(f.Executor, "a", sample.JSON(t, `{"debited":100}`), sample.Time+1)
	testkit.Check(t, err)
	input := lines(f.call("a"), own)
	f.verifier.Expect = nil
	for rule, want := range map[string]string{
		`tool: pay, expect: "observation.debited == args.amount"`:                     "a not-established/observer-not-independent; exit 6",
		`tool: pay, expect: "observation.debited == args.amount", independent: false`: "a established; exit 0",
		`tool: pay, expect: "observation.debited > args.amount", independent: false`:  "a contradicted; exit 5",
		`tool: other, expect: "observation.debited > args.amount"`:                    "a not-established/predicate-absent; exit 0",
	} {
		f.verifier.Policy, err = policy.Parse("policy.yaml", []byte("rules: [{impact: money, decision: allow, "+rule+"}]"))
		testkit.Check(t, err)
		f.want(want, input)
	}
}

func TestAnExecutorNamedByKeyIsNotIndependent(t *testing.T) {
	f := newFixture(t)
	f.verifier.Executor = f.Observer.ID()
	f.want("a not-established/observer-not-independent; exit 6", lines(f.call("a"), f.paid("a")))
}

// The bounds are on bytes allocated, which grow with the work done and do not depend on the machine's load.
func TestRepetitionCostsNoMoreThanItsSize(t *testing.T) {
	f := newFixture(t)
	var err error
	f.verifier.Expect, err = policy.CompilePredicate(`sha256(args.content) != ""`)
	testkit.Check(t, err)
	large := f.Call(t, "a", "allow", jcs.Object(jcs.M("content", jcs.String(strings.Repeat("x", 1<<20)))))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f.want("a established; exit 0", lines(large), bytes.Repeat(lines(f.paid("a")), 500))
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 200<<20 {
		t.Errorf("500 copies of an observation allocated %d MiB", (after.TotalAlloc-before.TotalAlloc)>>20)
	}

	wide := []byte(`{"profile":0`)
	for i := range 2000 {
		wide = fmt.Appendf(wide, `,"m%d":0`, i)
	}
	if n := testing.AllocsPerRun(1, func() { _, err = evidence.ParseObject(append(wide, '}')) }); err == nil || n > 2*2000 {
		t.Errorf("refusing 2000 unknown members took %v allocations (%v)", n, err)
	}
}

func TestLooseEvidenceIsJudgedNow(t *testing.T) {
	f := newFixture(t)
	f.verifier.At = time.Time{}
	f.want("a invalid/authorization-expired; exit 1", lines(f.call("a")))
	if !strings.Contains(f.results[0].Hint, "--at") {
		t.Errorf("hint %q", f.results[0].Hint)
	}
}

// This input is large enough to go through temporary files, in many batches.
func TestManyCallsKeepTheirOrderAndObservations(t *testing.T) {
	f := newFixture(t)
	var calls, observations []evidence.Object
	var want []string
	for i := range 400 {
		id, padding := fmt.Sprint(i), jcs.String(strings.Repeat("x", i*i%1000*i/4))
		calls = append(calls, f.Call(t, id, "allow", jcs.Object(jcs.M("memo", padding))))
		observations = append(observations, f.Observation(t, id, jcs.Object(jcs.M("paid", jcs.Bool(i%3 > 0)), jcs.M("memo", padding))))
		want = append(want, id+map[bool]string{true: " established", false: " contradicted"}[i%3 > 0])
	}
	slices.Reverse(observations)
	f.want(strings.Join(want, "; ")+"; exit 5", lines(observations[:200]...), lines(calls...), lines(observations[200:]...))

	stop := errors.New("stop")
	_, err := f.verifier.Verify(t.Context(), []evidence.Source{{Reader: bytes.NewReader(lines(calls...))}}, func(*evidence.Result) error { return stop })
	if !errors.Is(err, stop) {
		t.Errorf("got %v, want emit's error", err)
	}
	failing := io.MultiReader(bytes.NewReader(lines(calls...)), iotest.ErrReader(stop))
	if _, err = f.verifier.Verify(t.Context(), []evidence.Source{{Reader: failing}}, nil); !errors.Is(err, stop) {
		t.Errorf("got %v, want the reader's error", err)
	}
}

// FuzzVerify checks that no input crashes the reader, or passes without the signed call in it.
func FuzzVerify(fuzz *testing.F) {
	f := newFixture(fuzz)
	call, observation := f.call("a"), f.paid("a")
	var log sample.Log
	entries := []evidence.Object{log.Entry(call), log.Entry(observation), log.Checkpoint(fuzz, f.Parties)}
	for _, seed := range [][]byte{
		lines(call, observation), lines(sample.Joined(call, observation)), lines(entries...), lines(entries[0].Withhold(), entries[1], entries[2]),
		[]byte("[{},\n{\"log\":{\"proof\":[1]}}\n{\"trace\":{}}"), []byte("\xff\xfe{\x00"),
	} {
		fuzz.Add(seed)
	}
	fuzz.Fuzz(func(t *testing.T, input []byte) {
		f.t = t
		got := f.verify(input)
		if passed := f.summary.Exit == evidence.ExitPassed; passed != (got == "a established; exit 0") {
			t.Fatal(got)
		}
		if o, err := evidence.ParseObject(input); err == nil && o.Check() == nil {
			again, err := evidence.ParseObject(o.AppendJSON(nil))
			if err != nil || !bytes.Equal(again.AppendJSON(nil), o.AppendJSON(nil)) {
				t.Fatalf("%s does not read back: %v", o.AppendJSON(nil), err)
			}
		}
	})
}

func TestAFailedObserverIsNamedAsTheCause(t *testing.T) {
	f := newFixture(t)
	own, err := evidence.Observe(f.Executor, "a", sample.JSON(t, `{"probe_error":"connection refused"}`), sample.Time+1)
	testkit.Check(t, err)
	f.want("a not-established/observer-not-independent; exit 6", lines(f.call("a"), own))
	if r := f.results[0]; r.Message != "no independent observer saw the call: connection refused" || r.Hint != "" {
		t.Errorf("got %+v", r.Finding)
	}
}

func TestLargeObjectsAreJudgedLikeSmallOnes(t *testing.T) {
	f := newFixture(t)
	memo := jcs.Object(jcs.M("memo", jcs.String(strings.Repeat("x", 1<<20))), jcs.M("paid", jcs.Bool(false)))
	changed := f.Call(t, "b", "allow", memo)
	changed.ToolCall = f.call("b").ToolCall
	f.want("a contradicted; b mismatch/tool-call-digest-mismatch; exit 3", lines(f.export(f.Observation(t, "a", memo), f.Call(t, "a", "allow", memo), changed)...))
}
