package evidence

import (
	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/pic"
	"github.com/tallystick-project/tallystick/trust"
)

// NewCall returns a call that is ready for [Object.Authorize]. Its PIC digests are
// those of the declaration's "intent" (or of no text) and of the call's "arguments" (or of {}).
func NewCall(declaration, toolCall jcs.Value) (Object, error) {
	o := Object{Declaration: declaration, ToolCall: toolCall}
	if err := o.Check(); err != nil {
		return Object{}, err
	}
	o.IntentDigest = jcs.String(pic.IntentDigest(declaration.Get("intent").TextOrEmpty()).Bridge())
	o.ArgsDigest = jcs.String(pic.ArgsDigest(o.Arguments()).Bridge())
	return o, nil
}

// Arguments returns the call's arguments. A call without any has the empty object.
func (o Object) Arguments() jcs.Value {
	if arguments := o.ToolCall.Get("arguments"); !arguments.IsZero() {
		return arguments
	}
	return jcs.Object()
}

// Authorize returns the call with a signed authorization. Without a scope in the
// terms, it covers just this tool and impact. If the terms require a transcript
// and the call has none, it gets one. What a verifier would refuse is not signed.
func (o Object) Authorize(authorizer *trust.Signer, terms bridge.Terms) (Object, error) {
	if terms.Tools == nil {
		terms.Tools = []string{o.Tool()}
	}
	if terms.Impacts == nil {
		terms.Impacts = []string{o.Declaration.Get("impact").TextOrEmpty()}
	}
	if terms.TranscriptRequired && o.Transcript.IsZero() {
		o.Transcript = bridge.Transcript(o.ToolCall)
	}
	var err error
	if terms.Decision == bridge.Allow {
		err = o.checkProposal()
	}
	if err == nil {
		o.Bridge, err = bridge.SignAuthorization(authorizer, terms, o.call())
	}
	if err != nil {
		return Object{}, err
	}
	return o, nil
}

// Observe returns a signed observation of the call with this id.
func Observe(observer *trust.Signer, authorizationID string, observation jcs.Value, at int64) (Object, error) {
	after := bridge.Envelope(observation, observer.Identity(), at)
	successor, err := bridge.SignSuccessor(observer, authorizationID, after)
	if err != nil {
		return Object{}, err
	}
	return Object{Successor: successor, After: after}, nil
}

// checkProposal acts as the PIC side of the bridge: it holds a PIC declaration to
// the supplied digests and to the call.
func (o *Object) checkProposal() error {
	proposal, isProposal, err := pic.Declared(o.Declaration)
	switch {
	case !isProposal:
		return nil
	case err != nil:
		return invalid(ProposalMalformed, "the declaration is not a valid PIC proposal: %v", err)
	case pic.IntentDigest(proposal.Intent).Bridge() != o.IntentDigest.TextOrEmpty():
		return mismatch(ProposalDigestMismatch, "pic_intent_digest is not the digest of the proposal's intent")
	case pic.ArgsDigest(proposal.Args).Bridge() != o.ArgsDigest.TextOrEmpty():
		return mismatch(ProposalDigestMismatch, "pic_args_digest is not the digest of the proposal's arguments")
	case proposal.Tool != o.Tool() || !proposal.Args.Equal(o.Arguments()):
		return mismatch(ProposalActionMismatch, "the proposal's action is not the tool call")
	}
	return nil
}
