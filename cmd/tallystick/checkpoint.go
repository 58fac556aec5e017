package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/merklelog"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/trust"
)

func (a *app) checkpointCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "checkpoint",
		Short: "Print the ledger's signed head, to keep somewhere else",
		Long: `Print the ledger's latest checkpoint, having checked its signature. Keep it out of the
gateway's reach: verify --since then catches a rollback or a rewrite, even by the key's holder.`,
		Example: `  tallystick checkpoint > monday.txt
  tallystick verify --since monday.txt`,
		Args: cobra.NoArgs,
	}
	format := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withTrustedLedger(cmd.Context(), func(l *ledger.Ledger, store *trust.Store) error {
			head, err := l.Head(cmd.Context())
			if err != nil {
				return err
			}
			if _, _, err := merklelog.OpenCheckpoint(head.Checkpoint, store); err != nil {
				untrusted := fmt.Errorf("ledger %s: %w: %w", l, ledger.ErrUntrusted, err)
				return withExit(int(evidence.ExitInvalid), withLedgerHint(untrusted))
			}
			if *format == formatJSON {
				return printJSON(a.stdout, evidence.Object{Checkpoint: head.Checkpoint})
			}
			_, err = io.WriteString(a.stdout, head.Checkpoint)
			return err
		})
	}
	return cmd
}
