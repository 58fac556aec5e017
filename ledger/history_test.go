package ledger_test

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/ledgertest"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trace"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the property tests")
	seeds     = flag.Uint64("seeds", 1, "how many seeds the property tests try")
)

// A layout says which formats a history's entries have.
type layout string

const (
	allFormat1 layout = "format 1"
	mixed      layout = "mixed"
	allFormat2 layout = "format 2"
)

// forEachHistory runs a test for each seed and layout.
func forEachHistory(t *testing.T, fresh ledgertest.Place, test func(*testing.T, *history), layouts ...layout) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		for _, l := range layouts {
			t.Run(fmt.Sprint(l, ", seed ", seed), func(t *testing.T) { test(t, newHistory(t, fresh(t), l, seed)) })
		}
	}
}

// A history is a ledger of random calls whose verdicts are known, written by a clock that sometimes steps back.
type history struct {
	*ledger.Ledger
	random   *rand.Rand
	verdicts map[string]evidence.Verdict // by id
	firstOf  map[string]string           // by id, that of the call's first round
	log      []evidence.Object           // its entries, without the checkpoint

	// While it is being made.
	entries  []ledger.Entry
	now      int64
	fee      int      // which tells the policies apart
	due      []func() // what is yet to happen to earlier calls
	unsealed []trace.Call
}

// policyWithFee expects a payment to cost 100 and the fee, so a call that is judged under another policy is contradicted.
func policyWithFee(fee int) *policy.Policy {
	return testkit.Must(policy.Parse("policy", fmt.Appendf(nil, `default: deny
rules:
  - {tool: pay, impact: write, decision: allow, independent: false, expect: observation.after - observation.before == %d}
  - {tool: look, impact: write, decision: allow}
`, 100+fee)))
}

func emptyHistory(seed uint64, now int64) *history {
	return &history{random: rand.New(rand.NewPCG(seed, 0)), verdicts: map[string]evidence.Verdict{}, firstOf: map[string]string{}, now: now}
}

func newHistory(t *testing.T, location string, l layout, seed uint64) *history {
	h := emptyHistory(seed, ledgertest.Then)
	// Each kind of call comes at least once in each format.
	format1 := 0
	if l != allFormat2 {
		h.addCalls(false)
		format1 = len(h.entries)
	}
	if l == allFormat1 {
		h.finishCalls()
		format1 = len(h.entries)
	} else {
		h.now -= 45 // so that some entries of format 1 are later than the first of format 2
		h.addCall("migrated", "look", bridge.Allow, evidence.VerdictUnchecked)
		h.addCalls(true)
		h.finishCalls()
	}

	if format1 > 0 {
		ledgertest.WriteFormat1(t, location, slices.Values(h.entries[:format1]))
	}
	w := ledgertest.NewWriter(t, location)
	h.Ledger = w.Ledger
	for part := range slices.Chunk(h.entries[format1:], 20) {
		testkit.Check(t, w.Append(t.Context(), part...))
	}
	h.log = ledgertest.Objects(t, h.export(t, evidence.Period{}))
	h.log = h.log[:len(h.log)-1]
	return h
}

func (h *history) addCalls(format2 bool) {
	kinds := []func(id string, cost int){
		func(id string, cost int) { h.addPayment(id, evidence.VerdictEstablished, cost) },
		func(id string, cost int) { h.addPayment(id, evidence.VerdictEstablished, cost, cost) },
		func(id string, cost int) { h.addPayment(id, evidence.VerdictContradicted, 2*cost) },
		func(id string, cost int) { h.addPayment(id, evidence.VerdictContradicted, cost, 2*cost) },
		func(id string, cost int) { h.addPayment(id, evidence.VerdictContradicted, 2*cost, cost) },
		func(id string, _ int) { h.addPayment(id, evidence.VerdictNotEstablished) },
		func(id string, _ int) { h.addCall(id, "remove", bridge.Deny, evidence.VerdictBlocked) },
		func(id string, _ int) {
			h.addCall(id, "remove", bridge.Deny, evidence.VerdictDenied)
			h.observeLater(id, `"status":"succeeded"`, 0, 0)
		},
		func(id string, _ int) {
			h.addCall(id, "look", bridge.Allow, evidence.VerdictUnchecked)
			h.observeLater(id, `"status":"succeeded"`, 0, 0)
		},
		func(id string, _ int) {
			h.addCall(id, "pay", bridge.Allow, evidence.VerdictFailed)
			h.observeLater(id, `"status":"failed"`, 0, 0)
		},
	}
	if format2 {
		kinds = append(kinds,
			func(id string, cost int) { h.addRounds(id, evidence.VerdictEstablished, 30, cost) },
			func(id string, cost int) { h.addRounds(id, evidence.VerdictContradicted, cost, 2*cost) },
			func(id string, cost int) { h.addRounds(id, evidence.VerdictContradicted, 0, 2*cost) })
	}
	for _, i := range h.random.Perm(len(kinds)) {
		if format2 && h.random.IntN(3) == 0 {
			h.fee = h.random.IntN(4)
		}
		kinds[i](fmt.Sprint("call-", len(h.verdicts)), 100+h.fee)
		for len(h.due) > 0 && h.random.IntN(2) == 0 {
			h.runOneDue()
		}
		if h.random.IntN(4) == 0 {
			h.seal()
		}
	}
}

func (h *history) finishCalls() {
	for len(h.due) > 0 {
		h.runOneDue()
	}
	h.seal()
}

func (h *history) runOneDue() {
	i := h.random.IntN(len(h.due))
	run := h.due[i]
	h.due = slices.Delete(h.due, i, i+1)
	run()
}

func (h *history) tick() int64 {
	h.now += h.random.Int64N(40) - 10
	return h.now
}

func (h *history) addCall(id, tool string, decision bridge.Decision, verdict evidence.Verdict) {
	first := cmp.Or(h.firstOf[id], id)
	context := evidence.Context{Server: "bank", Impact: "write", Continues: h.firstOf[id]}
	arguments := jcs.Object(jcs.M("memo", jcs.String("secret")))
	call := testkit.Must(evidence.NewCall(context.Declare(jcs.Object(jcs.M("name", jcs.String(tool)), jcs.M("arguments", arguments)))))
	e := under(policyWithFee(h.fee), ledgertest.Decided(call, id, decision, h.tick()))
	h.entries = append(h.entries, e)
	h.verdicts[id] = verdict
	h.firstOf[id] = first
	if e.Dispatched {
		h.unsealed = append(h.unsealed, e.Object.Call().Citation())
	}
}

// addPayment logs a call, and in time an observation for each amount, in order.
func (h *history) addPayment(id string, verdict evidence.Verdict, amounts ...int) {
	h.addCall(id, "pay", bridge.Allow, verdict)
	for range amounts {
		h.due = append(h.due, func() {
			h.observe(id, `"status":"succeeded"`, 0, amounts[0])
			amounts = amounts[1:]
		})
	}
}

// addRounds logs a call that has paid half when it asks a question, and all at its end.
func (h *history) addRounds(id string, verdict evidence.Verdict, half, all int) {
	h.addCall(id, "pay", bridge.Allow, verdict)
	h.observe(id, `"status":"unknown","input_required":true`, 0, half)
	fee := h.fee
	h.due = append(h.due, func() {
		next := evidence.NextRoundID(id)
		h.firstOf[next] = id
		h.fee = fee
		h.addCall(next, "pay", bridge.Allow, verdict)
		h.observeLater(next, `"status":"succeeded"`, half, all)
	})
}

func (h *history) observeLater(id, result string, before, after int) {
	h.due = append(h.due, func() { h.observe(id, result, before, after) })
}

func (h *history) observe(id, result string, before, after int) {
	call := slices.IndexFunc(h.entries, func(e ledger.Entry) bool { return e.Object.AuthorizationID() == id })
	at := max(h.tick(), h.entries[call].Time) // as a gate does
	seen := testkit.Must(jcs.Parse(fmt.Appendf(nil, `{"result":{%s},"before":%d,"after":%d}`, result, before, after)))
	h.entries = append(h.entries, ledger.Entry{Object: testkit.Must(evidence.Observe(ledgertest.GateKey, id, seen, at)), Time: at})
}

func (h *history) seal() {
	if h.unsealed == nil {
		return
	}
	record, transcript, err := trace.Sign(ledgertest.GateKey, trace.Run{IssuedAt: h.tick(), Calls: h.unsealed})
	if err != nil {
		panic(err)
	}
	h.entries = append(h.entries, ledger.Entry{Object: evidence.Object{Trace: record, ToolTranscript: transcript}, Time: h.now})
	h.unsealed = nil
}

// verifier has a policy of its own only for a log that has none.
func (h *history) verifier(period evidence.Period) *evidence.Verifier {
	v := &evidence.Verifier{Trust: ledgertest.Trusted, Period: period}
	if h.log[len(h.log)-1].Log.IsFormat1() {
		v.Policy = policyWithFee(0)
	}
	return v
}

// export returns the period's export or, if only that can prove it, the whole log.
func (h *history) export(t *testing.T, period evidence.Period) []byte {
	var out bytes.Buffer
	err := h.Export(t.Context(), &out, ledger.ExportOptions{Period: period})
	if err != nil {
		ledgertest.WantErr(t, err, ledger.ErrPeriodInFormat1)
		return ledgertest.Exported(t, h.Ledger, ledger.ExportOptions{})
	}
	return out.Bytes()
}

// randomTime is about that of one of the entries.
func (h *history) randomTime() int64 {
	return h.log[h.random.IntN(len(h.log))].Log.Time + h.random.Int64N(3) - 1
}

func (h *history) randomPeriod() evidence.Period {
	a, b := h.randomTime(), h.randomTime()
	return between(min(a, b), max(a, b))
}

func between(from, until int64) evidence.Period {
	return evidence.Period{From: time.Unix(from, 0), Until: time.Unix(until, 0)}
}

// liesIn is the rule for format 2, and for format 1 as far as it goes by the entry alone.
func liesIn(period evidence.Period, log *evidence.Log) bool {
	from, until := period.Bounds()
	at := cmp.Or(log.Order, log.Time)
	return from <= at && at <= until
}

// callOf returns the id of the first round of the call that an entry belongs to, or "".
func (h *history) callOf(o evidence.Object) string { return h.firstOf[o.AuthorizationID()] }

func verdictsOf(results []*evidence.Result) map[string]evidence.Verdict {
	verdicts := map[string]evidence.Verdict{}
	for _, r := range results {
		verdicts[r.ID] = r.Verdict
	}
	return verdicts
}
