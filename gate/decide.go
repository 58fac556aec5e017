package gate

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/pic"
	"github.com/tallystick-project/tallystick/policy"
)

// ProposalArgument is the argument in which a call may bring a PIC proposal.
const ProposalArgument = pic.ProposalArgument

// liveArguments leaves out those that are PIC's own.
func liveArguments(arguments jcs.Value) jcs.Value {
	live, _ := pic.Separate(arguments)
	return live
}

// decide finds the call's rule and writes what is to be signed. It returns a
// denial if that is the decision, whether a rule's or for want of a sound proposal.
func (a *attempt) decide() (denial *Refusal, err error) {
	arguments, proposal := pic.Separate(a.call.Arguments)
	toolCall, draft := a.call.toolCall(arguments), a.call.draft()
	if a.previous != nil {
		draft = draft.With("continues", jcs.String(a.previous.Approval.ID))
	}
	var ruling policy.Ruling
	var flaw *pic.Error
	if !proposal.IsZero() {
		// The rule comes first, because the proposal is held to its impact.
		ruling = a.policy.Decide(policy.Call{Tool: a.call.Tool, Args: arguments, Declaration: proposal})
		if flaw, err = a.checkProposal(proposal, arguments, ruling.Rule.Impact); err != nil {
			return nil, err
		}
	}
	if !proposal.IsZero() && flaw == nil {
		toolCall = besideProposal(toolCall, draft, ruling.Rule)
	} else {
		ruling = a.policy.Decide(policy.Call{Tool: a.call.Tool, Args: arguments, Declaration: draft})
	}
	a.rule = ruling.Rule
	if a.unsigned, err = evidence.NewCall(ruling.Declaration, toolCall); err != nil {
		return nil, invalid(err)
	}

	switch {
	case flaw != nil:
		return &Refusal{Kind: Denied, Code: string(flaw.Code), Err: flaw, Message: fmt.Sprintf(
			"The call was not run, because its PIC proposal failed with %s: %s. Correct the proposal if you truthfully can; otherwise tell the user.", flaw.Code, flaw.Message)}, nil
	case ruling.Cause != nil:
		return &Refusal{Kind: Denied, Err: ruling.Cause, Message: fmt.Sprintf(
			"The call was not run, because the policy cannot judge it: %v. If that is a mistake in the call, correct it; otherwise tell the user.", ruling.Cause)}, nil
	case a.rule.Decision == policy.Deny:
		return deniedByRule(a.rule), nil
	case !proposal.IsZero():
		return nil, nil
	case a.rule.RequireProposal:
		return proposalMissing(a.rule.String()), nil
	}
	picPolicy, err := a.picFiles().LoadPolicy()
	if err == nil && picPolicy.RequiresProposal(a.call.Tool) {
		return proposalMissing("PIC's policy"), nil
	}
	return nil, err
}

// besideProposal puts in the call what the gate would have declared, since a proposal is a closed object.
func besideProposal(toolCall, draft jcs.Value, rule *policy.Rule) jcs.Value {
	toolCall = toolCall.With("server", draft.Get("server")).With("continues", draft.Get("continues")).With("impact", jcs.String(rule.Impact))
	if rule.Line == 0 {
		return toolCall
	}
	return toolCall.With("rule", jcs.Int(int64(rule.Line)))
}

// picFiles are read at each use, so that a change there needs no restart either.
func (g *Gate) picFiles() statedir.PICFiles {
	return statedir.PICFiles{Dir: string(g.dir), EvidenceRoot: filepath.Join(string(g.dir), "pic_evidence")}
}

// RequiresProposal reports whether a tool should advertise [ProposalArgument].
func (g *Gate) RequiresProposal(tool string) bool {
	s, _ := g.settings.current() // while the policy is broken, the last good one will do
	picPolicy, err := g.picFiles().LoadPolicy()
	return s.policy.RequiresProposal(tool) || err == nil && picPolicy.RequiresProposal(tool)
}

// ProposalOptions returns the options under which the gate verifies a proposal.
func (g *Gate) ProposalOptions() (pic.Options, error) {
	return g.picFiles().Load()
}

func (a *attempt) checkProposal(proposal, arguments jcs.Value, impact string) (*pic.Error, error) {
	options, err := a.ProposalOptions()
	if err != nil {
		return nil, err
	}
	options.Impact = impact
	_, err = pic.Guard(a.call.Tool, proposal, arguments, options)
	if flaw, ok := errors.AsType[*pic.Error](err); ok {
		return flaw, nil
	}
	return nil, err
}
