package main

import (
	"bytes"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/ledger"
)

func (a *app) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write the ledger, or one call, as evidence for an auditor",
		Long: `Write one snapshot of the ledger to standard output as JSON Lines, while gateways go on.
With --id, write only that call and its observations, with proofs that they are in the log.

--withhold leaves digests in place of content. They are not salted: whoever can guess a
call's arguments, such as a short secret, can confirm the guess.`,
		Example: `  tallystick export > evidence.jsonl
  tallystick export --id 0194d2f1-7c3e-7b52-9a41-5e0c8d6f2b17 > call.jsonl
  tallystick export --withhold | tallystick verify -`,
		Args: cobra.NoArgs,
	}
	choiceFlag(cmd, "format", "output format", formatJSON)
	ids := cmd.Flags().StringArray("id", nil, "export only the call with this authorization `id` (may be repeated)")
	var options ledger.ExportOptions
	cmd.Flags().BoolVar(&options.Withhold, "withhold", false, "leave out arguments, declarations and observations")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		l, err := a.openLedger(cmd.Context())
		if err != nil {
			return err
		}
		defer l.Close()
		out := a.stdout
		if display.IsTerminal(out) {
			out = &visibleLines{to: out}
		}
		if cmd.Flags().Changed("id") {
			err = l.Extract(cmd.Context(), out, options, *ids...)
		} else {
			err = l.Export(cmd.Context(), out, options)
		}
		if errors.Is(err, ledger.ErrNotFound) {
			return withHint(err, "tallystick log lists the ids")
		}
		return withLedgerHint(err)
	}
	return cmd
}

// visibleLines is a writer of JSON Lines that escapes hidden characters. The escapes do not change any value.
type visibleLines struct {
	to   io.Writer
	line []byte // written so far, and not yet ended by a newline
}

func (v *visibleLines) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		v.line = append(v.line, part...)
		if line, whole := bytes.CutSuffix(v.line, []byte("\n")); whole {
			if _, err := v.to.Write(append(display.JSON(line), '\n')); err != nil {
				return 0, err
			}
			v.line = v.line[:0]
		}
	}
	return len(p), nil
}
