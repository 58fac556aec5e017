package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/pic"
	"github.com/tallystick-project/tallystick/trust"
)

type authorizeFlags struct {
	impact, intent, declaration, proposal string
	id                                    string
	at                                    timeFlag
	lifetime                              time.Duration
	deny, transcript                      bool
	pic                                   *statedir.PICFiles
}

func (a *app) authorizeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "authorize [CALL_FILE]",
		Short: "Sign one exact tool call, before it runs",
		Long: `Sign one tool call, {"name": …, "arguments": {…}}, from a file or standard input, and print
it as evidence. Say what it does with --impact, a declaration file, or a PIC proposal.
A proposal is verified first, and its action is the call unless a file gives one.
Unless they are named, the PIC keyring and policy are looked for in the state directory.`,
		Example: `  echo '{"name": "pay", "arguments": {"amount": 100}}' | tallystick authorize --impact money > call.json
  tallystick authorize --proposal proposal.json --keyring pic_keys.json > call.json
  tallystick authorize --deny --impact money --key ssh-agent request.json`,
		Args: cobra.MaximumNArgs(1),
	}
	var f authorizeFlags
	flags := cmd.Flags()
	flags.StringVar(&f.impact, "impact", "", "the call's `impact`, such as read, write or money")
	flags.StringVar(&f.intent, "intent", "", "what the call is for, in `words`")
	flags.StringVar(&f.declaration, "declaration", "", "a `file` with the declaration: any object with an impact")
	flags.StringVar(&f.proposal, "proposal", "", "a `file` with a PIC/1.0 proposal, to verify and use as the declaration")
	flags.StringVar(&f.id, "id", "", "the authorization's `id` (default: a new UUID)")
	flags.Var(&f.at, "at", "when the authorization starts, in Unix seconds or RFC 3339 (default now)")
	flags.DurationVar(&f.lifetime, "valid-for", 15*time.Minute, "how long it lasts")
	flags.BoolVar(&f.deny, "deny", false, "sign a denial")
	flags.BoolVar(&f.transcript, "transcript", false, "require a transcript, and include one")
	cmd.MarkFlagsMutuallyExclusive("impact", "declaration", "proposal")
	cmd.MarkFlagsMutuallyExclusive("intent", "declaration", "proposal")
	f.pic = addPICFlags(cmd)
	loadSigner := a.signerFlags(cmd, trust.Authorizer, statedir.PersonKey)
	formatFlag(cmd) // evidence is JSON either way

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseEmptyFlags(cmd, "id"); err != nil {
			return err
		}
		if f.lifetime < time.Second {
			return errors.New("--valid-for must be at least 1s")
		}
		call, err := a.callToAuthorize(&f, args)
		if err != nil {
			return err
		}
		signer, err := loadSigner()
		if err != nil {
			return err
		}
		start := f.at.orNow()
		terms := bridge.Terms{
			ID:                 f.id,
			Decision:           bridge.Allow,
			AuthorizedAt:       start,
			ExpiresAt:          start + int64(f.lifetime/time.Second),
			TranscriptRequired: f.transcript,
		}
		if f.deny {
			terms.Decision = bridge.Deny
		}
		signed, err := call.Authorize(signer, terms)
		if err != nil {
			return fmt.Errorf("not signed: %w", err)
		}
		if !f.deny {
			if err := a.checkOwnBounds(signer, signed, start); err != nil {
				return fmt.Errorf("not signed: %w", err)
			}
		}
		return printEvidence(a.stdout, signed)
	}
	return cmd
}

// callToAuthorize returns the unsigned call that the flags and the file argument describe.
func (a *app) callToAuthorize(f *authorizeFlags, args []string) (evidence.Object, error) {
	declaration, toolCall, err := a.declarationFromFlags(f)
	if err != nil {
		return evidence.Object{}, err
	}
	if toolCall.IsZero() || len(args) > 0 {
		toolCall, err = a.readJSON(fileOrStdin(args), jcs.SafeIntegers)
		if err != nil {
			return evidence.Object{}, err
		}
	}
	call, err := evidence.NewCall(declaration, toolCall)
	if err != nil {
		return evidence.Object{}, err
	}
	if call.Call().Tool == "" {
		return evidence.Object{}, withHint(errors.New("the call names no tool"),
			`write it as {"name": "pay", "arguments": {"amount": 100}}`)
	}
	return call, nil
}

// declarationFromFlags returns a tool call too, if the declaration is a proposal.
func (a *app) declarationFromFlags(f *authorizeFlags) (declaration, toolCall jcs.Value, err error) {
	var none jcs.Value
	switch {
	case f.proposal != "":
		// PIC's files are never looked for in the working directory, where an agent can write.
		if dir, err := a.stateDir(); err == nil {
			f.pic.Dir = string(dir)
		}
		verified, err := a.verifyProposal(f.proposal, f.pic, "")
		if _, blocked := errors.AsType[*pic.Error](err); blocked {
			return none, none, withExit(exitBlocked, fmt.Errorf("not signed: %w", err))
		}
		if err != nil {
			return none, none, err
		}
		return verified.Proposal(), evidence.ProposedCall(verified), nil

	case f.declaration != "":
		declaration, err = a.readJSON(f.declaration, jcs.SafeIntegers)
		if err != nil {
			return none, none, err
		}
		err = evidence.CheckDeclaration(declaration, inputName(f.declaration))
		if refusal, ok := errors.AsType[*bridge.Error](err); ok {
			return none, none, withHint(refusal, "%s", refusal.Hint)
		}
		return declaration, none, nil

	case f.impact != "":
		declaration, _ = evidence.Context{Impact: f.impact, Intent: f.intent}.Declare(none)
		return declaration, none, nil

	default:
		return none, none, withHint(errors.New("the call needs an impact"),
			"pass one such as --impact write, or a --declaration or --proposal file")
	}
}

// checkOwnBounds returns an error if there is a state directory, and its trust store would refuse the signed call.
func (a *app) checkOwnBounds(signer *trust.Signer, call evidence.Object, at int64) error {
	_, store, err := a.stateAndTrust()
	if errors.Is(err, statedir.ErrMissing) {
		return nil
	}
	if err != nil {
		return err
	}
	return evidence.CheckOwnSignature(store, signer, call, at)
}
