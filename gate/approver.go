package gate

import (
	"context"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/internal/approval"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/trust"
)

// AnswerWindow is how long an answer waits for the agent to repeat its call.
const AnswerWindow = 30 * time.Minute

// Why a request cannot be shown or answered. Test for these with [errors.Is].
var (
	ErrNoRequest        = approval.ErrNoRequest // it was never there, or has been used
	ErrExpired          = approval.ErrExpired
	ErrAnswered         = approval.ErrAnswered
	ErrChanged          = approval.ErrChanged   // it is no longer what the person saw
	ErrMalformedRequest = approval.ErrMalformed // no gate would have put it in the queue
)

// A Request is a call that waits for a person. It has an ID, a Digest that an answer must
// quote, and the fields of an [evidence.Call], such as Server, Tool, Impact and Arguments.
// Show the person those, and what its methods Extra and Claims return.
type Request = approval.Request

// Review returns a request, to be shown to a person.
func Review(ctx context.Context, l *ledger.Ledger, id string) (*Request, error) {
	return approval.Queue{DB: l.Store()}.Review(ctx, id)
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
// is signed, and the error is [ErrChanged].
func (a Approver) Approve(ctx context.Context, id string, shown jcs.Digest) (string, error) {
	return a.answer(ctx, id, shown, bridge.Allow, "")
}

// Deny is like [Approver.Approve], but refuses the call. The agent is told the reason.
func (a Approver) Deny(ctx context.Context, id string, shown jcs.Digest, reason string) (string, error) {
	return a.answer(ctx, id, shown, bridge.Deny, reason)
}

func (a Approver) answer(
	ctx context.Context, id string, shown jcs.Digest, decision bridge.Decision, reason string,
) (string, error) {
	queue := approval.Queue{DB: a.Ledger.Store()}
	request, err := queue.Review(ctx, id)
	if err != nil {
		return "", err
	}
	if request.Digest != shown {
		return "", ErrChanged
	}
	now := time.Now()
	terms := bridge.Terms{Decision: decision, AuthorizedAt: now.Unix(), ExpiresAt: now.Add(AnswerWindow).Unix()}
	signed, err := request.Authorize(a.Signer, terms)
	if err != nil {
		return "", err
	}
	answer := signed.Call()
	if a.Trust != nil {
		if _, err := approval.CheckAnswer(a.Trust, answer, now.Unix()); err != nil {
			return "", err
		}
	}
	if err := queue.Answer(ctx, id, shown, answer, reason); err != nil {
		return "", err
	}
	return answer.ID, nil
}
