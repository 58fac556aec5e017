package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/trust"
)

func (a *app) ledgerCommands() []*cobra.Command {
	return []*cobra.Command{
		a.logCommand(), a.exportCommand(), a.checkpointCommand(),
		parentCommand("ledger", "Look after the ledger itself", a.moveCommand()),
	}
}

// ledgerLocation is what --ledger names, else the state directory's own ledger.
func (a *app) ledgerLocation() (string, error) {
	if url := a.ledgerURL(); url != "" {
		return url, nil
	}
	dir, err := a.stateDir()
	return dir.LedgerPath(), err
}

// openLedger opens the ledger with no key, and never creates it.
func (a *app) openLedger(ctx context.Context) (*ledger.Ledger, error) {
	location, err := a.ledgerLocation()
	if err != nil {
		return nil, err
	}
	l, err := ledger.Open(ctx, location)
	if errors.Is(err, ledger.ErrCorrupt) {
		return nil, withExit(int(evidence.ExitInvalid), withLedgerHint(err))
	}
	return l, withLedgerHint(err)
}

// withLedgerHint says what to do about a ledger that cannot be used.
func withLedgerHint(err error) error {
	switch {
	case errors.Is(err, ledger.ErrNoLedger):
		return withHint(err, "a gateway makes it when it first starts: see tallystick mcp --help")
	case errors.Is(err, ledger.ErrNewer):
		return withHint(err, "upgrade tallystick")
	case errors.Is(err, ledger.ErrMoved):
		return withHint(err, "name its new place with --ledger or TALLYSTICK_LEDGER")
	case errors.Is(err, ledger.ErrCorrupt):
		return withHint(err, "keep it as evidence, and restore a backup or start a new ledger")
	case errors.Is(err, ledger.ErrUntrusted):
		return withHint(err, "trust the key of every gateway that shares it; if that key is revoked, start a new ledger")
	}
	return err
}

// withTrustedLedger runs use on the open ledger and the state directory's trust store.
func (a *app) withTrustedLedger(ctx context.Context, use func(*ledger.Ledger, *trust.Store) error) error {
	dir, err := a.stateDir()
	if err != nil {
		return err
	}
	store, err := dir.Store()
	if err != nil {
		return err
	}
	l, err := a.openLedger(ctx)
	if err != nil {
		return err
	}
	defer l.Close()
	return withLedgerHint(use(l, store))
}
