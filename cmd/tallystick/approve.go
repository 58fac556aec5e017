package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/trust"
)

// exitDeclined is for an approval that the person did not confirm.
const exitDeclined = 1

func (a *app) approveCommand() *cobra.Command {
	return a.answerCommand(bridge.Allow, &cobra.Command{
		Use:   "approve ID",
		Short: "Show a waiting call, and sign an approval for one run of it",
		Long: `Show a waiting call whole, ask for confirmation, and sign exactly what was shown.
The call then runs once: now if the agent is still waiting, or else when it repeats the call.`,
		Example: `  tallystick approve 3f9c1a7be204
  tallystick approve 3f9c1a7be204 --key ssh-agent
  tallystick approve 3f9c1a7be204 --yes --digest sha256:…   only what "pending ID" showed`,
	})
}

func (a *app) denyCommand() *cobra.Command {
	return a.answerCommand(bridge.Deny, &cobra.Command{
		Use:     "deny ID",
		Short:   "Sign a denial of a waiting call, with a reason for the agent",
		Example: `  tallystick deny 3f9c1a7be204 --reason "use the staging database"`,
	})
}

// answerCommand completes the approve or the deny command.
func (a *app) answerCommand(decision bridge.Decision, cmd *cobra.Command) *cobra.Command {
	var reason string
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return withHint(fmt.Errorf("%s takes the ID of one request", cmd.Name()), "tallystick pending lists them")
		}
		return nil
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
	digest := cmd.Flags().String("digest", "", "sign only if the request has this `digest`")
	if decision == bridge.Deny {
		cmd.Flags().StringVar(&reason, "reason", "", "the `text` to tell the agent")
		cmd.Flags().Lookup("yes").Hidden = true // a denial needs no confirmation, but scripts may treat both alike
	}
	loadSigner := a.signerFlags(cmd, trust.Authorizer, statedir.PersonKey)
	format := formatFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		id := args[0]
		approver, err := a.openApprover(ctx)
		if err != nil {
			return err
		}
		defer approver.Ledger.Close()
		r, err := gate.Review(ctx, approver.Ledger, id)
		if err != nil {
			return requestError(id, err)
		}
		if *digest != "" && *digest != r.Digest.String() {
			return withHint(fmt.Errorf("request %s: %w", id, gate.ErrChanged), "tallystick pending %s shows it and its digest", id)
		}
		screen := a.stdout
		if *format == formatJSON || display.IsTerminal(a.stderr) {
			screen = a.stderr // the request must appear beside the question, even if stdout is redirected
		}
		if err := a.showRequest(screen, r); err != nil {
			return err
		}
		if decision == bridge.Allow && !*yes {
			if err := a.confirm(r); err != nil {
				return err
			}
		}
		approver.Signer, err = loadSigner()
		if err != nil {
			return err
		}

		var authorizationID string
		if decision == bridge.Allow {
			authorizationID, err = approver.Approve(ctx, id, r.Digest)
		} else {
			authorizationID, err = approver.Deny(ctx, id, r.Digest, reason)
		}
		if err != nil {
			return requestError(id, err)
		}

		if *format == formatJSON {
			return printJSON(a.stdout, struct {
				ID              string          `json:"id"`
				Decision        bridge.Decision `json:"decision"`
				AuthorizationID string          `json:"authorization_id"`
			}{ID: id, Decision: decision, AuthorizationID: authorizationID})
		}
		message := "\nApproved. The call runs once, now or when the call is repeated within %s.\n"
		if decision == bridge.Deny {
			message = "\nDenied. The agent is told now or when the call is repeated within %s.\n"
		}
		_, err = fmt.Fprintf(a.stdout, message, shortDuration(gate.AnswerWindow))
		return err
	}
	return cmd
}

// openApprover returns an Approver with no Signer yet. Its Trust is nil if there
// is no state directory, as there may not be on another host than the gate's.
func (a *app) openApprover(ctx context.Context) (gate.Approver, error) {
	_, store, err := a.stateAndTrust()
	if err != nil && !errors.Is(err, statedir.ErrMissing) {
		return gate.Approver{}, err
	}
	l, err := a.openLedger(ctx)
	if err != nil {
		return gate.Approver{}, err
	}
	return gate.Approver{Ledger: l, Trust: store}, nil
}

// confirm asks whether to approve r. The question repeats the tool and the impact,
// since long arguments may have pushed them off the screen.
func (a *app) confirm(r *gate.Request) error {
	subject := display.Abridge(r.Tool, 80)
	if r.Server != "" {
		subject += " on " + display.Abridge(r.Server, 80)
	}
	fmt.Fprintf(a.stderr, "\nApprove %s (impact %s, %d bytes of arguments)? [y/N] ",
		display.Line(subject), display.Line(display.Abridge(r.Impact, 40)), len(r.Raw("arguments")))
	reply := bufio.NewScanner(a.stdin)
	if !reply.Scan() {
		fmt.Fprintln(a.stderr)
		return withHint(errors.New("no confirmation was given, so nothing was signed"), "run this in a terminal, or give --yes")
	}
	if word := strings.ToLower(strings.TrimSpace(reply.Text())); word != "y" && word != "yes" {
		fmt.Fprintf(a.stderr, "Nothing was signed, and the request still waits. To refuse it: tallystick deny %s\n", display.Line(r.ID))
		return withExit(exitDeclined, nil)
	}
	return nil
}
