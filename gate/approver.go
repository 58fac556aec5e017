package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/pic"
	"github.com/tallystick-project/tallystick/trust"
)

// AnswerWindow is how long an answer waits for the agent to repeat its call.
const AnswerWindow = 30 * time.Minute

// ErrMalformedRequest means that the queue holds something that no gate would have put there.
var ErrMalformedRequest = errors.New("the request is not one that a gate wrote")

// A Request is a call that waits for a person. All that describes the call is
// read from the two values that an answer signs, and none from the queue's labels.
type Request struct {
	ID           string
	Server, Tool string
	Impact       string // as the policy rates it
	Rule         int    // the policy's line; 0 for its default
	Intent       string // the agent's words
	Arguments    jcs.Value
	// Extra holds whatever else the call has, such as a later round's answers. Show it too.
	Extra jcs.Value
	// Proposal holds the rest of the agent's PIC proposal, if it made one: all but
	// the intent, and the action, which is this call. Show it too.
	Proposal              jcs.Value
	Declaration, ToolCall jcs.Value

	CreatedAt, ExpiresAt time.Time
	// Digest stands for all of the above but CreatedAt. An answer must quote it.
	Digest jcs.Digest

	call evidence.Object
}

// Review returns a request, to be shown to a person. Besides [ErrMalformedRequest],
// the error may be the ledger's ErrNoRequest, ErrExpired or ErrAnswered.
func Review(ctx context.Context, l *ledger.Ledger, id string) (*Request, error) {
	stored, err := l.Request(ctx, id)
	if err != nil {
		return nil, err
	}
	if !stored.Answer.IsZero() {
		return nil, ledger.ErrAnswered
	}
	r := &Request{
		ID: stored.ID, Declaration: stored.Call.Declaration, ToolCall: stored.Call.ToolCall, Digest: stored.Digest(),
		CreatedAt: time.Unix(stored.CreatedAt, 0), ExpiresAt: time.Unix(stored.ExpiresAt, 0),
	}
	if err := r.describe(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformedRequest, err)
	}
	return r, nil
}

// describe accounts for every member that will be signed.
func (r *Request) describe() (err error) {
	if r.call, err = evidence.NewCall(r.Declaration, r.ToolCall); err != nil {
		return err
	}
	declared, proposed, err := pic.Declared(r.Declaration)
	if err != nil {
		return err
	}
	var tool, server, impact, rule, intent jcs.Value
	r.Extra = r.ToolCall
	take := func(name string) jcs.Value {
		member := r.Extra.Get(name)
		r.Extra = r.Extra.With(name, jcs.Value{})
		return member
	}
	r.Arguments, tool = take("arguments"), take("name")
	if proposed {
		r.Proposal = r.Declaration.With("intent", jcs.Value{}).With("action", jcs.Value{})
		server, impact, rule, intent = take("server"), take("impact"), take("rule"), r.Declaration.Get("intent")
	} else if unknown, closed := r.Declaration.Fields([]string{"server", "impact", "rule", "intent"}, &server, &impact, &rule, &intent); !closed {
		return fmt.Errorf("its declaration has the member %.80q", unknown)
	}
	if r.Extra.Equal(jcs.Object()) {
		r.Extra = jcs.Value{}
	}
	line, whole := rule.Int()
	r.Server, r.Tool, r.Impact, r.Rule, r.Intent = server.TextOrEmpty(), tool.TextOrEmpty(), impact.TextOrEmpty(), int(line), intent.TextOrEmpty()
	switch {
	case r.Tool == "" || r.Impact == "" || r.Arguments.Kind() != jcs.KindObject:
		return errors.New("it lacks a tool, an impact or arguments")
	case proposed && (declared.Tool != r.Tool || !declared.Args.Equal(r.Arguments)):
		return errors.New("its proposal's action is not the call")
	case !server.IsZero() && r.Server == "", !intent.IsZero() && intent.Kind() != jcs.KindString, !rule.IsZero() && (!whole || line < 1):
		return errors.New("its server, intent or rule is of the wrong type")
	}
	return nil
}

// An Approver answers requests with a person's key. It needs none of the gate's.
type Approver struct {
	Ledger *ledger.Ledger
	Signer *trust.Signer
	// Trust, unless nil, is used to refuse at once an answer that the gate would discard.
	Trust *trust.Store
}

// Approve allows one run of the request's call, and returns the authorization_id.
// shown is the Digest of what the person saw: if the request differs now, nothing
// is signed, and the error is the ledger's ErrChanged.
func (a Approver) Approve(ctx context.Context, id string, shown jcs.Digest) (string, error) {
	return a.answer(ctx, id, shown, bridge.Allow, "")
}

// Deny is like [Approver.Approve], but refuses the call. The agent is told the reason.
func (a Approver) Deny(ctx context.Context, id string, shown jcs.Digest, reason string) (string, error) {
	return a.answer(ctx, id, shown, bridge.Deny, reason)
}

func (a Approver) answer(ctx context.Context, id string, shown jcs.Digest, decision bridge.Decision, reason string) (string, error) {
	r, err := Review(ctx, a.Ledger, id)
	if err != nil {
		return "", err
	}
	if r.Digest != shown {
		return "", ledger.ErrChanged
	}
	now := time.Now()
	signed, err := sign(a.Signer, r.call, newID(), decision, now, AnswerWindow)
	if err == nil && a.Trust != nil {
		_, err = checkAnswer(a.Trust, signed, now.Unix())
	}
	if err == nil {
		err = a.Ledger.Answer(ctx, id, shown, signed.Bridge, reason)
	}
	if err != nil {
		return "", err
	}
	return signed.AuthorizationID(), nil
}
