package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

func (a *app) observeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "observe [OBSERVATION_FILE]",
		Short: "Sign what was seen after a call",
		Long: `Sign an observation, which is any JSON object, from a file or standard input, and print it
as evidence. The default key is the gate's, which is not independent of the calls that it runs.`,
		Example: `  tallystick key new bank --role observer
  echo '{"debited": 100}' | tallystick observe --call call.json --key bank > seen.json
  tallystick verify --executor gate --expect 'observation.debited == args.amount' call.json seen.json`,
		Args: cobra.MaximumNArgs(1),
	}
	callFile := cmd.Flags().String("call", "", "the `file` that authorize printed")
	id := cmd.Flags().String("id", "", "the call's authorization `id`, if that file is not at hand")
	var at timeFlag
	cmd.Flags().Var(&at, "at", "when it was seen, in Unix seconds or RFC 3339 (default now)")
	cmd.MarkFlagsOneRequired("call", "id")
	cmd.MarkFlagsMutuallyExclusive("call", "id")
	loadSigner := a.signerFlags(cmd, trust.Observer, statedir.GateKey)
	formatFlag(cmd) // evidence is JSON either way

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseEmptyFlags(cmd, "call", "id"); err != nil {
			return err
		}
		if *callFile != "" {
			call, err := a.readJSON(*callFile, jcs.SafeIntegers)
			*id = evidence.Object{Bridge: call.Get("bridge")}.AuthorizationID()
			if *id == "" {
				if err == nil {
					err = fmt.Errorf("%s holds no authorized call", inputName(*callFile))
				}
				return withHint(err, "--call takes the one object that tallystick authorize prints; name any other call with --id")
			}
		}
		observation, err := a.readJSON(fileOrStdin(args), jcs.SafeIntegers)
		if err != nil {
			return err
		}
		signer, err := loadSigner()
		if err != nil {
			return err
		}
		signed, err := evidence.Observe(signer, *id, observation, at.orNow())
		if err != nil {
			return fmt.Errorf("not signed: %w", err)
		}
		return printEvidence(a.stdout, signed)
	}
	return cmd
}
