package ledger_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/merklelog"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/ledgertest"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
)

// TestTamperedExports makes up to three random changes to whole exports, periods and extracts.
func TestTamperedExports(t *testing.T) {
	t.Parallel()
	forEachHistory(t, ledgertest.NewFile, func(t *testing.T, h *history) {
		f := newForger(t, h)
		for range 200 {
			v, export := h.randomEvidence(t)
			tampered, changes := f.tamper(export)
			results, summary := ledgertest.Verify(t, v, tampered)
			fault := h.findBetterThanTruth(v, tampered, results, summary)
			hasOneLog := bytes.Count(tampered, []byte(`{"checkpoint"`)) <= 1 // which is all that the other verifier takes
			if specified := verifyBySpecification(tampered, v.Period); fault == "" && hasOneLog && !agrees(summary, specified) {
				fault = "by the specification it is " + specified
			}
			if fault != "" {
				t.Fatalf("after %q, for %v (partial: %t): %s\n%+v", changes, v.Period, v.Partial, fault, summary)
			}
		}
	}, allFormat1, mixed, allFormat2)
}

// agrees allows the verifier to be stricter than the log's structure alone, but never more lenient.
func agrees(summary *evidence.Summary, specified string) bool {
	if specified == "broken-log" {
		return summary.Exit == evidence.ExitInvalid || summary.Completeness == evidence.Loose
	}
	return !isWhole(summary) || string(summary.Completeness) == specified
}

func isWhole(s *evidence.Summary) bool {
	return s.Completeness == evidence.WholeLog || s.Completeness == evidence.WholePeriod
}

// randomEvidence returns an honest export, and a verifier that someone might give it to.
func (h *history) randomEvidence(t *testing.T) (*evidence.Verifier, []byte) {
	v := h.verifier(evidence.Period{})
	v.Partial = h.random.IntN(6) == 0
	switch h.random.IntN(6) {
	case 0, 1:
		return v, h.export(t, evidence.Period{})
	case 2:
		ids := slices.Sorted(maps.Keys(h.verdicts))
		var out bytes.Buffer
		testkit.Check(t, h.Extract(t.Context(), &out, ledger.ExportOptions{}, pick(h, ids), pick(h, ids)))
		v.Partial = h.random.IntN(6) != 0
		return v, out.Bytes()
	default:
		v.Period = h.randomPeriod()
		return v, h.export(t, v.Period)
	}
}

func pick[T any](h *history, choices []T) T { return choices[h.random.IntN(len(choices))] }

// findBetterThanTruth returns what the verifier said that is better than the truth, or "".
func (h *history) findBetterThanTruth(v *evidence.Verifier, shown []byte, results []*evidence.Result, summary *evidence.Summary) string {
	if summary.Completeness == evidence.BrokenLog && summary.Exit != evidence.ExitInvalid {
		return "a broken log is not invalid"
	}
	present := map[int64]evidence.Object{}
	for line := range bytes.Lines(shown) {
		if o, _ := evidence.ParseObject(line); o.Log != nil {
			present[o.Log.Index] = o
		}
	}
	reported := verdictsOf(results)
	notes := fmt.Sprint(summary.Notes)
	warned := summary.Exit != evidence.ExitPassed || strings.Contains(notes, "left out") || strings.Contains(notes, "withheld")
	excused := map[string]bool{} // calls that lack an entry, where the verifier says that they may
	for _, o := range h.log {
		got, isPresent := present[o.Log.Index]
		isHidden := !isPresent || got.Log.Edge || got.Size() == 0
		isClaimed := isWhole(summary) && liesIn(v.Period, o.Log) && (!o.Log.IsFormat1() || len(present) == len(h.log))
		if isClaimed && (isHidden || got.Leaf() != o.Leaf()) && summary.Exit == evidence.ExitPassed && (!v.Partial || !warned) {
			return fmt.Sprint("it passed without entry ", o.Log.Index)
		}
		if _, isReported := reported[o.AuthorizationID()]; isClaimed && o.IsCall() && !isReported && summary.ProblemCount == 0 {
			return "it did not report " + o.AuthorizationID()
		}
		mayBeMissing := !isWhole(summary) || !isClaimed && !h.isEarlierRound(o, v.Period)
		isWithheld := isPresent && !got.Log.Edge && got.Size() < o.Size()
		isDisguised := isPresent && got.Log.ID != o.Log.ID && got.AuthorizationID() != o.AuthorizationID()
		if warned && (isHidden && mayBeMissing || isWithheld || isDisguised) {
			excused[h.callOf(o)] = true
		}
	}
	// Only evidence that is not whole may lack the policy of its old calls, and a note then says so.
	mayLackCover := (v.Partial || !isWhole(summary)) && strings.Contains(notes, "format 1 logged no policy")
	for _, r := range results {
		truth, isReal := h.verdicts[r.ID]
		isProved := !r.Unproved && r.Call != nil && r.Call.Log != nil
		isBetter := r.Verdict.Passed() && r.Verdict != truth && (!isReal || !truth.Passed() || r.Verdict == evidence.VerdictEstablished)
		if isProved && isBetter && !excused[h.firstOf[r.ID]] && (!mayLackCover || r.Policy != jcs.Digest{} || v.Policy != nil) {
			return fmt.Sprintf("%s is %v, and in truth %v", r.ID, r.Verdict, truth)
		}
	}
	return ""
}

// isEarlierRound reports whether a call of the period goes on from this entry's, and so shows that it exists.
func (h *history) isEarlierRound(o evidence.Object, period evidence.Period) bool {
	next := evidence.NextRoundID(o.AuthorizationID())
	return slices.ContainsFunc(h.log, func(other evidence.Object) bool {
		return other.AuthorizationID() == next && liesIn(period, other.Log)
	})
}

// A forger has no key, but has the whole log, its earlier checkpoints, and another log by the same gate.
type forger struct {
	*history
	proofs      []jcs.Value // by index
	spare       []jcs.Value // entries of this log and of the other
	checkpoints []jcs.Value

	lines []jcs.Value // what it is working on
}

func newForger(t *testing.T, h *history) *forger {
	f := &forger{history: h, proofs: proofsOf(t, h)}
	other := newHistory(t, ledgertest.NewFile(t), mixed, h.random.Uint64())
	f.spare = parseLines(append(h.export(t, evidence.Period{}), other.export(t, evidence.Period{})...))

	head, _, err := merklelog.OpenCheckpoint(testkit.Must(h.Head(t.Context())).Checkpoint, ledgertest.Trusted)
	testkit.Check(t, err)
	var tree merklelog.Frontier
	for _, o := range h.log[:len(h.log)/2] {
		tree.Append(o.Leaf())
	}
	earlier := merklelog.Checkpoint{Origin: head.Origin, Size: tree.Size(), Root: tree.Root()}
	untrusted := testkit.Must(head.Sign(ledgertest.ApproverKey))
	for _, note := range []string{testkit.Must(earlier.Sign(ledgertest.GateKey)), untrusted, testkit.Must(other.Head(t.Context())).Checkpoint} {
		f.checkpoints = append(f.checkpoints, jcs.Object(jcs.M("checkpoint", jcs.String(note))))
	}
	return f
}

func proofsOf(t *testing.T, h *history) (proofs []jcs.Value) {
	hashes := h.Store().Hashes(t.Context())
	for i := range h.log {
		log := evidence.Log{Proof: testkit.Must(tlog.ProveRecord(int64(len(h.log)), int64(i), hashes))}
		proofs = append(proofs, log.JSON().Get("proof"))
	}
	return proofs
}

func parseLines(export []byte) (lines []jcs.Value) {
	for line := range bytes.Lines(export) {
		lines = append(lines, testkit.Must(jcs.Parse(line)))
	}
	return lines
}

func (f *forger) tamper(export []byte) (tampered []byte, made []string) {
	f.lines = parseLines(export)
	changes := f.changes()
	names := slices.Sorted(maps.Keys(changes))
	for range 1 + f.random.IntN(3) {
		if len(f.lines) > 1 {
			name, line := pick(f.history, names), f.pickLine()
			made = append(made, fmt.Sprint(name, " at entry ", f.lines[line].Get("log").Get("index")))
			changes[name](line)
		}
	}
	if f.random.IntN(2) == 0 {
		made = append(made, "prove each entry")
		for line := range f.lines {
			f.prove(line)
		}
	}
	for _, line := range f.lines {
		tampered = append(line.AppendTo(tampered), '\n')
	}
	return tampered, made
}

// pickLine favours the few policies, on which many verdicts rest.
func (f *forger) pickLine() int {
	policy := slices.IndexFunc(f.lines, func(line jcs.Value) bool { return !line.Get("policy").IsZero() })
	if policy >= 0 && f.random.IntN(8) == 0 {
		return policy
	}
	return f.random.IntN(len(f.lines))
}

func (f *forger) changes() map[string]func(line int) {
	anyLine := func() int { return f.random.IntN(len(f.lines)) }
	return map[string]func(int){
		"drop": func(i int) { f.lines = slices.Delete(f.lines, i, i+1) },
		"drop its call": func(i int) {
			id := idIn(f.lines[i])
			f.lines = slices.DeleteFunc(f.lines, func(line jcs.Value) bool { return id != "" && idIn(line) == id })
		},
		"cut the end":   func(i int) { f.lines = slices.Delete(f.lines, i, len(f.lines)-1) },
		"cut the start": func(i int) { f.lines = f.lines[i:] },
		"repeat":        func(i int) { f.lines = slices.Insert(f.lines, anyLine(), f.lines[i]) },
		"swap": func(i int) {
			j := anyLine()
			f.lines[i], f.lines[j] = f.lines[j], f.lines[i]
		},
		"add":               func(i int) { f.lines = slices.Insert(f.lines, i, pick(f.history, f.spare)) },
		"replace":           func(i int) { f.lines[i] = pick(f.history, f.spare) },
		"replace content":   func(i int) { f.lines[i] = pick(f.history, f.spare).With("log", f.lines[i].Get("log")) },
		"change a value":    func(i int) { f.lines[i] = f.changeValue(f.lines[i]) },
		"change the header": func(i int) { f.lines[i] = f.lines[i].With("log", f.changeValue(f.lines[i].Get("log"))) },
		"change and rehash": func(i int) {
			f.lines[i] = f.changeValue(f.lines[i])
			f.rewrite(i, func(o *evidence.Object) { o.Log.Leaf = o.Leaf() })
		},
		"add a member":        func(i int) { f.lines[i] = f.lines[i].With("note", jcs.Int(1)) },
		"take out of the log": func(i int) { f.lines[i] = f.lines[i].With("log", jcs.Value{}) },
		"withhold":            func(i int) { f.rewrite(i, func(o *evidence.Object) { *o = o.Withhold() }) },
		"mark as an edge":     func(i int) { f.setInLog(i, "edge", jcs.Bool(true)) },
		"withhold as an edge": func(i int) {
			f.rewrite(i, func(o *evidence.Object) { *o = o.Withhold() })
			f.setInLog(i, "edge", jcs.Bool(true))
		},
		"drop the proof":      func(i int) { f.setInLog(i, "proof", jcs.Value{}) },
		"give another proof":  func(i int) { f.setInLog(i, "proof", pick(f.history, f.proofs)) },
		"add a checkpoint":    func(i int) { f.lines = slices.Insert(f.lines, i, pick(f.history, f.checkpoints)) },
		"swap the checkpoint": func(int) { f.lines[len(f.lines)-1] = pick(f.history, f.checkpoints) },
	}
}

func idIn(line jcs.Value) string {
	o, _ := evidence.ParseObject(line.AppendTo(nil))
	return o.AuthorizationID()
}

func (f *forger) setInLog(i int, name string, value jcs.Value) {
	if log := f.lines[i].Get("log"); log.Kind() == jcs.KindObject {
		f.lines[i] = f.lines[i].With("log", log.With(name, value))
	}
}

func (f *forger) prove(i int) {
	if index, ok := f.lines[i].Get("log").Get("index").Int(); ok && index >= 0 && index < int64(len(f.proofs)) {
		f.setInLog(i, "proof", f.proofs[index])
	}
}

func (f *forger) rewrite(i int, change func(*evidence.Object)) {
	if o, err := evidence.ParseObject(f.lines[i].AppendTo(nil)); err == nil && o.Log != nil {
		change(&o)
		f.lines[i] = testkit.Must(jcs.Parse(o.AppendJSON(nil)))
	}
}

// changeValue changes or removes something at a random depth.
func (f *forger) changeValue(v jcs.Value) jcs.Value {
	var names []string
	for name := range v.Members() {
		names = append(names, name)
	}
	number, isNumber := v.Int()
	truth, isBool := v.Bool()
	switch {
	case names != nil:
		name := pick(f.history, names)
		if f.random.IntN(5) == 0 {
			return v.With(name, jcs.Value{})
		}
		return v.With(name, f.changeValue(v.Get(name)))
	case isNumber:
		return jcs.Int(number + pick(f.history, []int64{-100, -1, 1, 100}))
	case isBool:
		return jcs.Bool(!truth)
	}
	return jcs.String(pick(f.history, []string{"call-1", "call-2", "observation", "record", "deny"}))
}
