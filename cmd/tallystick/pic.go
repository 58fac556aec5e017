package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/pic"
)

const exitBlocked = 1

type picFlags struct {
	files statedir.PICFiles
	tool  string
}

func addPICFlags(cmd *cobra.Command) *picFlags {
	var f picFlags
	cmd.Flags().StringVar(&f.files.Keyring, "keyring", "", "PIC keyring `file` (default $PIC_KEYS_PATH, else pic_keys.json)")
	cmd.Flags().StringVar(&f.files.Policy, "pic-policy", "", "PIC policy `file` (default $PIC_POLICY_PATH, else pic_policy.json)")
	cmd.Flags().StringVar(&f.files.EvidenceRoot, "evidence-root", ".", "the `directory` that holds the files of hash evidence")
	return &f
}

// verifyProposal returns a *pic.Error if the proposal is blocked.
func (a *app) verifyProposal(path string, f *picFlags) (*pic.Verified, error) {
	options, err := f.files.Load()
	if err != nil {
		return nil, err
	}
	options.Tool = f.tool
	proposal, err := a.readJSON(path, jcs.SafeLiterals)
	if proposal.IsZero() {
		return nil, err
	}
	verified, blocked := pic.Verify(proposal, options)
	if refusal, ok := errors.AsType[*pic.Error](blocked); ok && err != nil {
		refusal.Message = err.Error() // it has the line
	}
	return verified, blocked
}

func (a *app) picVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Verify a proposal, and print its digests",
		Long: `Verify a PIC/1.0 proposal, with strict trust and evidence checking. Exit 0 and print its
digests if it is allowed; exit 1 and print the PIC_ code if it is blocked.
Unless they are named, the keyring and the policy are looked for in the working directory.`,
		Example: `  tallystick pic verify proposal.json
  tallystick pic verify proposal.json --tool payments_send --keyring pic_keys.json --evidence-root invoices`,
		Args: cobra.ExactArgs(1),
	}
	f, format := addPICFlags(cmd), formatFlag(cmd)
	f.files.Dir = "."
	cmd.Flags().StringVar(&f.tool, "tool", "", "the `name` of the tool that was invoked")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := refuseEmptyFlags(cmd, "tool", "keyring", "pic-policy"); err != nil {
			return err
		}
		verified, err := a.verifyProposal(args[0], f)
		if blocked, ok := errors.AsType[*pic.Error](err); ok {
			if *format == formatJSON {
				return withExit(exitBlocked, printJSON(a.stdout, picVerdict{Blocked: blocked}))
			}
			_, err = fmt.Fprintln(a.stdout, display.Bad.Paint(a.stdout, "blocked"), display.Line(blocked.Error()))
			return withExit(exitBlocked, err)
		} else if err != nil {
			return err
		}
		digests := verified.Digests()
		if *format == formatJSON {
			return printJSON(a.stdout, picVerdict{Allowed: true, Impact: verified.Impact(), Digests: &digests})
		}
		_, err = fmt.Fprintf(a.stdout, "%s\nimpact         %s\nintent_digest  %s\nargs_digest    %s\nclaims_digest  %s\n",
			display.Good.Paint(a.stdout, "allowed"), display.Line(verified.Impact()), digests.Intent, digests.Args, digests.Claims)
		return err
	}
	return cmd
}

type picVerdict struct {
	Allowed bool       `json:"allowed"`
	Blocked *pic.Error `json:"error,omitzero"`
	Impact  string     `json:"impact,omitzero"`
	*pic.Digests
}
