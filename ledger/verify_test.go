package ledger

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
)

func verify(t testing.TB, v *evidence.Verifier, export []byte) (results []*evidence.Result, summary *evidence.Summary) {
	t.Helper()
	summary, err := v.Verify(t.Context(), []evidence.Source{{Name: "export", Reader: bytes.NewReader(export)}}, func(r *evidence.Result) error {
		results = append(results, r)
		return nil
	})
	testkit.Check(t, err)
	return results, summary
}

// wantWhole requires that the ledger verifies, and returns the ids of its calls.
func wantWhole(t testing.TB, l *Ledger) (ids []string) {
	t.Helper()
	summary, err := l.Verify(t.Context(), &evidence.Verifier{Trust: trusted}, func(r *evidence.Result) error {
		ids = append(ids, r.ID)
		return nil
	})
	testkit.Check(t, err)
	if summary.Exit != evidence.ExitPassed || summary.Completeness != evidence.WholeLog {
		t.Fatalf("the ledger does not verify: %+v", summary)
	}
	return ids
}

// sample logs two calls that ran, their observations, a blocked call and a record.
func sample(t *testing.T, location string) *Writer {
	w := newWriter(t, location)
	fill(t, w, 2)
	testkit.Check(t, w.Append(t.Context(), decided(unsigned("delete_file", "secret"), "blocked", bridge.Deny, then)))
	testkit.Check(t, w.Seal(t.Context(), signRecord))
	return w
}

func testTampering(t *testing.T, fresh place) {
	w, v := sample(t, fresh(t)), &evidence.Verifier{Trust: trusted}
	log := objects(t, exported(t, w.Ledger, ExportOptions{}))
	last := len(log) - 1
	forged := allowed("forged").Object
	forged.Log = &evidence.Log{Time: then, Dispatched: true}

	// Each tampering is tried as it is, and with the indexes mended to hide it.
	check := func(name string, tampered []evidence.Object, plain, mended bridge.Reason) {
		for renumber, want := range []bridge.Reason{plain, mended} {
			if want == "" {
				continue
			}
			var export []byte
			for i, o := range tampered {
				if renumber == 1 && o.Log != nil {
					o.Log = &evidence.Log{Index: int64(i), Time: o.Log.Time, Dispatched: o.Log.Dispatched}
				}
				export = append(o.AppendJSON(export), '\n')
			}
			_, s := verify(t, v, export)
			named := slices.ContainsFunc(s.Problems, func(p evidence.Problem) bool { return p.Reason == want })
			if s.Exit != evidence.ExitInvalid || s.Completeness != evidence.BrokenLog || s.Verified+s.Blocked > 0 || !named {
				t.Errorf("%s (renumbered: %d): want %s, got %+v", name, renumber, want, s)
			}
		}
	}
	for i := range last {
		name, dropped := func(what string) string { return fmt.Sprint(what, " entry ", i) }, evidence.LogOutOfSequence
		if i == last-1 {
			dropped = evidence.LogSizeMismatch
		}
		check(name("drop"), slices.Delete(slices.Clone(log), i, i+1), dropped, evidence.LogSizeMismatch)
		check(name("add after"), slices.Insert(slices.Clone(log), i+1, forged), evidence.LogOutOfSequence, evidence.LogSizeMismatch)
		check(name("repeat"), slices.Insert(slices.Clone(log), i, log[i]), evidence.LogOutOfSequence, evidence.LogSizeMismatch)
		check(name("replace"), slices.Replace(slices.Clone(log), i, i+1, forged), "", evidence.LogRootMismatch)
		check(name("cut at"), append(slices.Clone(log[:i]), log[last]), evidence.LogSizeMismatch, "")
		check(name("no checkpoint after"), log[:i+1], evidence.CheckpointMissing, "")
		for j := range last {
			if j != i {
				moved := slices.Insert(slices.Delete(slices.Clone(log), i, i+1), j, log[i])
				check(name(fmt.Sprint("move to ", j)), moved, evidence.LogOutOfSequence, evidence.LogRootMismatch)
			}
		}
		for n, o := range edits(log[i]) {
			check(name(fmt.Sprint("edit ", n, " of")), slices.Replace(slices.Clone(log), i, i+1, o), evidence.LogRootMismatch, "")
		}
	}
}

// edits returns an entry with each of its parts changed in turn.
func edits(o evidence.Object) []evidence.Object {
	later, flipped := o, o
	later.Log = &evidence.Log{Index: o.Log.Index, Time: o.Log.Time + 1, Dispatched: o.Log.Dispatched}
	flipped.Log = &evidence.Log{Index: o.Log.Index, Time: o.Log.Time, Dispatched: !o.Log.Dispatched}
	all := []evidence.Object{later, flipped}
	whole := testkit.Must(jcs.Parse(o.AppendJSON(nil)))
	for name := range whole.Members() {
		if name != "log" {
			all = append(all, testkit.Must(evidence.ParseObject(whole.With(name, jcs.Object()).AppendTo(nil))))
		}
	}
	return all
}

func testExtract(t *testing.T, fresh place) {
	w, ctx := newWriter(t, fresh(t)), t.Context()
	for n := range 9 { // trees of every shape up to here, the first of one leaf
		id := fmt.Sprint("call-", n)
		testkit.Check(t, w.Append(ctx, allowed(id)))
		var out bytes.Buffer
		testkit.Check(t, w.Extract(ctx, &out, ExportOptions{}, id))
		_, s := verify(t, &evidence.Verifier{Trust: trusted}, out.Bytes())
		if s.Exit != evidence.ExitPassed || s.Verified != 1 || (s.Completeness == evidence.Extract) != (n > 0) {
			t.Fatalf("entry %d: got %+v", n, s)
		}
	}
	testkit.Check(t, w.Append(ctx, observed("call-4")))
	entries := testkit.Must(w.Entries(ctx, "call-4"))
	wantEqual(t, "the call comes first", entries[0].IsCall() && entries[1].IsObservation(), true)
	testkit.Check(t, w.Seal(ctx, signRecord))
	var out bytes.Buffer
	wantErr(t, w.Extract(ctx, &out, ExportOptions{}, "call-4", "absent"), ErrNotFound)
	testkit.Check(t, w.Extract(ctx, &out, ExportOptions{}, "call-4", "call-4"))
	results, _ := verify(t, &evidence.Verifier{Trust: trusted}, out.Bytes())
	wantEqual(t, "successor", results[0].Successor, evidence.Bound)
	wantEqual(t, "lines", strings.Count(out.String(), "\n"), 3)
	wantEqual(t, "mentions of calls", strings.Count(out.String(), "call-"), strings.Count(out.String(), "call-4"))
}

func testWithhold(t *testing.T, fresh place) {
	export := exported(t, sample(t, fresh(t)).Ledger, ExportOptions{Withhold: true})
	wantEqual(t, "content shown", bytes.Contains(export, []byte("secret")) || bytes.Contains(export, []byte("succeeded")), false)
	_, s := verify(t, &evidence.Verifier{Trust: trusted}, export)
	if s.Completeness != evidence.WholeLog || s.Withheld != 2 || s.Blocked != 1 || s.Exit != evidence.ExitNotEstablished {
		t.Fatalf("got %+v", s)
	}
}

func testJudge(t *testing.T, fresh place) {
	w := sample(t, fresh(t))
	verdicts := func() (words string) {
		for _, r := range testkit.Must(w.Judge(t.Context(), &evidence.Verifier{Trust: trusted}, "blocked", "call-1", "call-0")) {
			words += r.ID + ":" + string(r.Authorization) + " "
		}
		return words
	}
	wantEqual(t, "verdicts", verdicts(), "blocked:blocked call-1:verified call-0:verified ")
	edit(t, w.Ledger, `UPDATE tallystick_entries SET object = replace(object, 'succeeded', 'failed') WHERE idx = 3`)
	wantEqual(t, "verdicts", verdicts(), "blocked:blocked call-1:invalid call-0:verified ")
	edit(t, w.Ledger, `UPDATE tallystick_entries SET object = '{' WHERE idx = 0`)
	wantEqual(t, "verdicts", verdicts(), "blocked:blocked call-1:invalid call-0:invalid ")
}

func TestSinceCatchesARollback(t *testing.T) {
	w, backup := newWriter(t, newFile(t)), newFile(t)
	fill(t, w, 1)
	edit(t, w.Ledger, `VACUUM INTO $1`, backup)
	testkit.Check(t, w.Append(t.Context(), allowed("embarrassing")))
	v := &evidence.Verifier{Trust: trusted, Since: testkit.Must(w.Head(t.Context())).Checkpoint}
	restored := newWriter(t, backup)
	for range 3 { // shorter than the checkpoint, as long, and longer
		_, s := verify(t, v, exported(t, restored.Ledger, ExportOptions{}))
		wantEqual(t, "reason", s.Problems[0].Reason, evidence.LogNotExtended)
		id := newID()
		testkit.Check(t, restored.Append(t.Context(), allowed(id)))
		testkit.Check(t, w.Append(t.Context(), allowed(id)))
		_, s = verify(t, v, exported(t, w.Ledger, ExportOptions{}))
		wantEqual(t, "exit", s.Exit, evidence.ExitPassed)
	}
}

var addFixture = flag.Bool("add-fixture", false, "write the fixtures of a new schema version")

// TestFixtures opens a ledger of every schema there has been. Never rewrite one.
func TestFixtures(t *testing.T) {
	if name := fmt.Sprint("testdata/v", schemaVersion); *addFixture {
		w := sample(t, newFile(t))
		edit(t, w.Ledger, `VACUUM INTO $1`, name+".db") // fails if it exists
		testkit.Check(t, os.WriteFile(name+".jsonl", exported(t, w.Ledger, ExportOptions{}), 0o644))
		testkit.Check(t, os.WriteFile("testdata/trust.json", append(testkit.Must(json.Marshal(trusted, jsontext.WithIndent("  "))), '\n'), 0o644))
	}
	for version := 1; version <= schemaVersion; version++ {
		name, path := fmt.Sprint("testdata/v", version), newFile(t)
		testkit.Check(t, os.WriteFile(path, testkit.ReadFile(t, name+".db"), 0o600))
		export := testkit.ReadFile(t, name+".jsonl")
		_, s := verify(t, &evidence.Verifier{Trust: trusted}, export)
		if s.Exit != evidence.ExitPassed || s.Completeness != evidence.WholeLog || s.Verified != 2 || s.Blocked != 1 || s.Records != 1 {
			t.Fatalf("%s.jsonl: got %+v", name, s)
		}
		w := newWriter(t, path)
		wantEqual(t, "export", string(exported(t, w.Ledger, ExportOptions{})), string(export))
		wantErr(t, w.Append(t.Context(), allowed("call-0")), ErrSpent)
		testkit.Check(t, w.Append(t.Context(), allowed("new")))
		wantWhole(t, w.Ledger)
	}
}
