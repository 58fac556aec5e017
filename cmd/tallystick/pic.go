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

// exitBlocked is for a proposal that PIC's rules refuse.
const exitBlocked = 1

func addPICFlags(cmd *cobra.Command) *statedir.PICFiles {
	var files statedir.PICFiles
	flags := cmd.Flags()
	flags.StringVar(&files.Keyring, "keyring", "", "PIC keyring `file` (default $PIC_KEYS_PATH, else pic_keys.json)")
	flags.StringVar(&files.Policy, "pic-policy", "", "PIC policy `file` (default $PIC_POLICY_PATH, else pic_policy.json)")
	flags.StringVar(&files.EvidenceRoot, "evidence-root", ".", "the `directory` that holds the files of hash evidence")
	return &files
}

// verifyProposal verifies the proposal in a file. Unless tool is empty, the proposal must be for that tool.
// The error is a *pic.Error if the proposal is blocked.
func (a *app) verifyProposal(path string, files *statedir.PICFiles, tool string) (*pic.Verified, error) {
	options, err := files.Load()
	if err != nil {
		return nil, err
	}
	options.Tool = tool
	proposal, readErr := a.readJSON(path, jcs.SafeLiterals)
	if proposal.IsZero() {
		return nil, readErr
	}
	// JSON that was read but refused goes to PIC all the same, to get PIC's code
	// for it. The message is then readErr's, which names the file and the line.
	verified, err := pic.Verify(proposal, options)
	if blocked, ok := errors.AsType[*pic.Error](err); ok && readErr != nil {
		blocked.Message = readErr.Error()
	}
	return verified, err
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
	files := addPICFlags(cmd)
	files.Dir = "."
	format := formatFlag(cmd)
	tool := cmd.Flags().String("tool", "", "the `name` of the tool that was invoked")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := refuseEmptyFlags(cmd, "tool", "keyring", "pic-policy"); err != nil {
			return err
		}
		verified, err := a.verifyProposal(args[0], files, *tool)
		if blocked, ok := errors.AsType[*pic.Error](err); ok {
			if *format == formatJSON {
				err = printJSON(a.stdout, picVerdict{Blocked: blocked})
			} else {
				_, err = fmt.Fprintln(a.stdout, display.Bad.Paint(a.stdout, "blocked"), display.Line(blocked.Error()))
			}
			return withExit(exitBlocked, err)
		}
		if err != nil {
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

// A picVerdict is what pic verify prints with --format json.
type picVerdict struct {
	Allowed bool       `json:"allowed"`
	Blocked *pic.Error `json:"error,omitzero"`
	Impact  string     `json:"impact,omitzero"`
	*pic.Digests
}
