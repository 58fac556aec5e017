package ledger_test

import (
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/sqlstore"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/ledgertest"
	"github.com/tallystick-project/tallystick/ledger"
)

func newFormat1(t *testing.T, fresh ledgertest.Place) string {
	location := fresh(t)
	ledgertest.WriteFormat1(t, location, slices.Values([]ledger.Entry{ledgertest.Allowed("old"), ledgertest.Observed("old")}))
	return location
}

func testReadersAcrossMigration(t *testing.T, fresh ledgertest.Place) {
	location, ctx := newFormat1(t, fresh), t.Context()
	reader, w := ledgertest.NewReader(t, location), ledgertest.NewWriter(t, location)
	var migrated atomic.Bool
	var readers errgroup.Group
	started := make(chan struct{}, 8)
	for range cap(started) { // more than it has connections, each of which keeps its statements
		readers.Go(func() error {
			for pass, last := 0, false; !last; pass++ {
				last = migrated.Load()
				if pass == 2 {
					started <- struct{}{}
				}
				if err := reader.Extract(ctx, io.Discard, ledger.ExportOptions{}, "old"); err != nil {
					return err
				}
				if err := reader.Export(ctx, io.Discard, ledger.ExportOptions{}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for range cap(started) {
		<-started
	}
	err := w.Migrate(ctx, policyWithFee(0))
	migrated.Store(true)
	testkit.Check(t, readers.Wait())
	testkit.Check(t, err)

	testkit.Check(t, w.Append(ctx, under(policyWithFee(0), ledgertest.Decided(ledgertest.Unsigned("look", "x"), "new", "allow", ledgertest.Then))))
	ledgertest.WantEqual(t, "calls", fmt.Sprint(ledgertest.WantWhole(t, reader)), "[old new]")
	ledgertest.WantEqual(t, "format 1", testkit.Must(reader.Entries(ctx, "new"))[0].Log.IsFormat1(), false)
}

// Each writer has its own policy, and has seen the ledger in format 1. Only one of them may cover the old calls.
func testWritersAcrossMigration(t *testing.T, fresh ledgertest.Place) {
	location := newFormat1(t, fresh)
	writers := []*ledger.Writer{ledgertest.NewWriter(t, location), ledgertest.NewWriter(t, location), ledgertest.NewWriter(t, location)}
	var group errgroup.Group
	for fee, w := range writers {
		group.Go(func() error { return w.Migrate(t.Context(), policyWithFee(fee)) })
	}
	testkit.Check(t, group.Wait())
	ledgertest.WantEqual(t, "policies", len(testkit.Must(writers[0].Policies(t.Context()))), 1)
	for fee, w := range writers {
		call := ledgertest.Decided(ledgertest.Unsigned("look", "x"), fmt.Sprint("new-", fee), "allow", ledgertest.Then)
		testkit.Check(t, w.Append(t.Context(), under(policyWithFee(fee), call)))
	}
	for i, entry := range testkit.Must(writers[0].Policies(t.Context())) {
		ledgertest.WantEqual(t, "covers format 1", testkit.Must(entry.LoggedPolicy()).CoversFormat1, i == 0)
	}
	ledgertest.WantEqual(t, "calls", len(ledgertest.WantWhole(t, writers[0].Ledger)), 4)
}

// Until it is migrated, a gate of the older version could still add calls that no policy would cover.
func testMigrateEmpty(t *testing.T, fresh ledgertest.Place) {
	location := fresh(t)
	ledgertest.WriteFormat1(t, location, slices.Values([]ledger.Entry{}))
	w := ledgertest.NewWriter(t, location)
	testkit.Check(t, w.Migrate(t.Context(), policyWithFee(0)))
	ledgertest.WantEqual(t, "schema", testkit.Must(w.Store().StoredVersion(t.Context())), sqlstore.Version)
	ledgertest.WantEqual(t, "entries", testkit.Must(w.Head(t.Context())).Size, 0)
}

func testMoveEachFormat(t *testing.T, fresh ledgertest.Place) {
	forEachHistory(t, ledgertest.NewFile, func(t *testing.T, h *history) {
		to := fresh(t)
		testkit.Must(h.Move(t.Context(), to, ledgertest.Trusted))
		moved := ledgertest.NewWriter(t, to)
		ledgertest.WantEqual(t, "export", string(ledgertest.Exported(t, moved.Ledger, ledger.ExportOptions{})), string(h.export(t, evidence.Period{})))
		ledgertest.WantErr(t, moved.Append(t.Context(), under(policyWithFee(0), ledgertest.Allowed("call-1"))), ledger.ErrSpent)

		testkit.Check(t, moved.Migrate(t.Context(), policyWithFee(0)))
		results, summary := ledgertest.VerifyLedger(t, &evidence.Verifier{Trust: ledgertest.Trusted}, moved.Ledger)
		ledgertest.WantEqual(t, "completeness", summary.Completeness, evidence.WholeLog)
		wantVerdicts(t, "verdicts", verdictsOf(results), h.verdicts)
	}, allFormat1, mixed, allFormat2)
}
