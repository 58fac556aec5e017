package gate_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/ledgertest"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trace"
)

func TestSealing(t *testing.T) {
	ledgertest.OnBoth(t, map[string]func(*testing.T, ledgertest.Place){
		"SealOnce":         testSealOnce,
		"SealRefusesEdits": testSealRefusesEdits,
	})
}

// sealer returns a gate that seals the ledger only when it is closed.
func sealer(t *testing.T, w *ledger.Writer) *gate.Gate {
	g, err := gate.New(t.Context(), w, gate.Settings{
		Policy:     testkit.Must(policy.Parse("policy.yaml", []byte("default: deny"))),
		Trust:      ledgertest.Trusted,
		Executor:   ledgertest.GateKey,
		Authorizer: ledgertest.ApproverKey,
	}, gate.Config{OneShot: true})
	testkit.Check(t, err)
	return g
}

func testSealOnce(t *testing.T, fresh ledgertest.Place) {
	location, ctx := fresh(t), t.Context()
	crashed := ledgertest.NewWriter(t, location)
	policies := map[string]jcs.Digest{}
	var versions []*policy.Policy
	for _, decision := range []string{"allow", "ask"} {
		text := "rules: [{tool: write_file, impact: write, decision: " + decision + "}]"
		versions = append(versions, testkit.Must(policy.Parse("policy.yaml", []byte(text))))
	}
	var entries []ledger.Entry
	for i := range 1010 { // more than one commit of records covers
		e := ledgertest.Allowed(fmt.Sprint(i))
		e.Policy = versions[i%2]
		policies[fmt.Sprint(i)] = e.Policy.Hash()
		entries = append(entries, e)
	}
	denied := ledgertest.Decided(ledgertest.Unsigned("rm", "/"), "blocked", "deny", ledgertest.Then)
	denied.Policy = versions[0]
	entries = append(entries, ledgertest.Observed("0"), denied)
	testkit.Check(t, crashed.Append(ctx, entries...))

	var group sync.WaitGroup
	for range 3 {
		g := sealer(t, ledgertest.NewWriter(t, location))
		group.Go(func() {
			if err := g.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	sealed := testkit.Must(crashed.Head(ctx))
	testkit.Check(t, sealer(t, ledgertest.NewWriter(t, location)).Close())
	ledgertest.WantEqual(t, "head, with nothing left to seal", testkit.Must(crashed.Head(ctx)), sealed)

	for _, o := range ledgertest.Objects(t, ledgertest.Exported(t, crashed.Ledger, ledger.ExportOptions{})) {
		if !o.IsRecord() {
			continue
		}
		record := testkit.Must(trace.Verify(ledgertest.Trusted, o.Trace, trace.Options{Now: o.Log.Time}))
		for _, cited := range testkit.Must(record.Citations(o.ToolTranscript)) {
			policy, unsealed := policies[cited.AuthorizationID]
			if !unsealed || !strings.Contains(o.Trace.Get("policy").String(), policy.Hex()) {
				t.Fatalf("%s is cited twice, wrongly, or under another policy", cited.AuthorizationID)
			}
			delete(policies, cited.AuthorizationID)
		}
	}
	ledgertest.WantEqual(t, "unsealed calls", len(policies), 0)
	ledgertest.WantWhole(t, crashed.Ledger)
}

func testSealRefusesEdits(t *testing.T, fresh ledgertest.Place) {
	w := ledgertest.NewWriter(t, fresh(t))
	ledgertest.Fill(t, w, 3)
	ledgertest.Edit(t, w.Ledger, `UPDATE tallystick_entries SET object = replace(object, 'secret', 'public') WHERE idx = 2`)
	ledgertest.WantErr(t, sealer(t, w).Close(), ledger.ErrCorrupt)
}
