package gate

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

// roundWindow is how long a suspended call waits for its next round.
const roundWindow = time.Hour

// A round is a call that stopped to ask for input, and may be continued once.
type round struct {
	ID        string   `json:"id"`
	Approval  approval `json:"approval"`
	ExpiresAt int64    `json:"expires_at"`
}

// An approval is the authorization that began a series of rounds.
type approval struct {
	ID     string `json:"id"`
	KeyID  string `json:"kid"`
	Impact string `json:"impact"`
}

// Suspend takes the place of [Permit.Finish] when the tool asks for input, and
// content is that request. It lets one later round, with the same server, tool,
// arguments and requestState, run without asking a person again. Call it before
// the agent can answer.
func (p *Permit) Suspend(ctx context.Context, requestState jcs.Value, content []byte) error {
	if err := p.claim(); err != nil {
		return err
	}
	defer p.gate.working.Done()
	if err := p.abandon(Result{Status: Unknown, Content: content}, "the tool asked for input, so this round has no outcome"); err != nil {
		return err
	}
	if err := requestState.Check(); err != nil && !requestState.IsZero() {
		return err
	}
	expiresAt := time.Now().Add(roundWindow).Unix()
	memo, err := jcs.Marshal(round{p.id, p.approval, expiresAt})
	if err != nil {
		return err
	}
	return p.gate.vouch(ctx, roundMemo(p.call.Server(), p.call.Tool(), p.Arguments(), requestState), memo, expiresAt)
}

func (a *attempt) findRound(ctx context.Context) (*round, error) {
	c := &a.call
	if a.standsAlone || c.InputResponses.IsZero() && c.RequestState.IsZero() {
		return nil, nil
	}
	r, err := recall[round](ctx, a.Ledger(), a.trust, roundMemo(c.Server, c.Tool, liveArguments(c.Arguments), c.RequestState))
	if r == nil || r.ExpiresAt <= time.Now().Unix() {
		return nil, err
	}
	return r, nil
}

// nextID returns the id for a new authorization. That of a later round follows
// from the round before, so the ledger's refusal of a spent id makes it single-use.
func (r *round) nextID() string {
	if r == nil {
		return newID()
	}
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte("tallystick:round:"+r.ID)).String()
}

// mayContinue reports whether a person, who could still approve the call as it
// is rated now, approved its first round, and the policy's key may sign this one.
func (a *attempt) mayContinue() bool {
	began, tools := a.previous.Approval, []string{a.call.Tool}
	person, err := personKey(a.trust, began.KeyID, time.Now().Unix(), a.authorizer)
	if err != nil || began.Impact != a.rule.Impact || person.MayAllow(tools, impacts(a.unsigned)) != nil {
		return false
	}
	own, err := a.trust.Key(a.authorizer.ID(), trust.Authorizer)
	return err == nil && own.MayAllow(tools, impacts(a.unsigned)) == nil
}
