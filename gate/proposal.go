package gate

import (
	"fmt"

	"github.com/tallystick-project/tallystick/jcs"
)

// ProposalArgument is the argument in which a call may bring a PIC proposal.
const ProposalArgument = "__pic"

func liveArguments(arguments jcs.Value) jcs.Value { return arguments }

func isProposal(declaration jcs.Value) (bool, error) { return false, nil }

func (a *attempt) verifyProposal() (jcs.Value, *Refusal) {
	if !a.call.Arguments.Get(ProposalArgument).IsZero() {
		return jcs.Value{}, denied("its proposal cannot be verified")
	}
	return jcs.Value{}, nil
}

func (a *attempt) checkProposalFits(proposal jcs.Value) *Refusal {
	if a.rule.RequireProposal && proposal.IsZero() {
		return denied(fmt.Sprintf("%v requires a proposal", a.rule))
	}
	return nil
}
