package pic

import (
	"bytes"
	"fmt"

	"github.com/tallystick-project/tallystick/jcs"
)

// The tool arguments that carry PIC's own data, and never reach the tool.
const (
	ProposalArgument  = "__pic"
	RequestIDArgument = "__pic_request_id"
)

// Separate splits a tool's arguments into the live ones and the proposal, which is absent if there is none.
// Arguments that were refused may hide one, so both results are refused, and [Guard] blocks.
func Separate(arguments jcs.Value) (live, proposal jcs.Value) {
	if arguments.Kind() == jcs.KindRefused {
		return arguments, arguments
	}
	var requestID jcs.Value
	arguments.Fields([]string{ProposalArgument, RequestIDArgument}, &proposal, &requestID)
	if proposal.IsZero() && requestID.IsZero() {
		return arguments, jcs.Value{}
	}
	if proposal.Kind() == jcs.KindNull {
		proposal = jcs.Value{}
	}
	live = arguments.With(ProposalArgument, jcs.Value{})
	live = live.With(RequestIDArgument, jcs.Value{})
	return live, proposal
}

// SeparateExact is like [Separate] for arguments as they were sent, and keeps the live ones' member
// order and digits. The proposal is held to canonical JSON, as PIC demands.
func SeparateExact(arguments []byte) (live jcs.Exact, proposal jcs.Value, err error) {
	live, err = jcs.ParseExact(arguments)
	if err != nil {
		return jcs.Exact{}, jcs.Value{}, err
	}
	if separated, _ := Separate(live.Value); separated.Len() == live.Value.Len() {
		return live, jcs.Value{}, nil
	}
	members, err := jcs.Split(arguments)
	if err != nil {
		return jcs.Exact{}, jcs.Value{}, err
	}
	var kept [][]byte
	for _, m := range members {
		if m.Name == ProposalArgument && m.Value.Kind() != jcs.KindNull {
			proposal = m.Value
		}
		if m.Name != ProposalArgument && m.Name != RequestIDArgument {
			kept = append(kept, fmt.Appendf(nil, "%v:%s", jcs.String(m.Name), m.Raw))
		}
	}
	live, err = jcs.ParseExact(fmt.Appendf(nil, "{%s}", bytes.Join(kept, []byte(","))))
	return live, proposal, err
}

// Guard is PIC's MCP guard: it verifies the proposal for an invoked tool, and binds
// it to the live arguments. Both results are nil if there is no proposal and the
// policy needs none. The error is an [*Error].
func Guard(tool string, proposal, live jcs.Value, options Options) (*Verified, error) {
	if tool == "" {
		return nil, block(InvalidRequest, "the tool has no name")
	}
	kind := proposal.Kind()
	if kind == jcs.KindAbsent || kind == jcs.KindNull {
		if options.Policy.RequiresProposal(tool) {
			return nil, block(InvalidRequest, "the tool %.80q needs a proposal in the argument %s", tool, ProposalArgument)
		}
		return nil, nil
	}
	if kind != jcs.KindObject && kind != jcs.KindRefused {
		return nil, block(InvalidRequest, "%s must be an object", ProposalArgument)
	}
	options.Tool = tool
	verified, err := Verify(proposal, options)
	if err != nil {
		return nil, err
	}
	if !live.Equal(proposal.Get("action").Get("args")) {
		return nil, block(ArgBindingMismatch, "the call's arguments are not the proposal's action.args")
	}
	return verified, nil
}
