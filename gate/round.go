package gate

import (
	"context"
	"time"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/approval"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

// roundWindow is how long a suspended call waits for its next round.
const roundWindow = time.Hour

// A round is a call that stopped to ask for input, and may be continued once.
type round struct {
	ID        string     `json:"id"`
	First     firstRound `json:"approval"`
	ExpiresAt int64      `json:"expires_at"`
}

// A firstRound is the authorization that began a series of rounds.
type firstRound struct {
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
	own := Result{Status: Unknown, Content: content, inputRequired: true}.observation(p.call)
	report := p.gate.watcher.EndAtOnce(p.gate.life, p.rule, p.Evidence(), p.watch, own)
	if _, err := p.record(context.WithoutCancel(ctx), report); err != nil {
		return err
	}
	if err := requestState.Check(); err != nil {
		return err
	}
	suspended := round{ID: p.call.ID, First: p.first, ExpiresAt: time.Now().Add(roundWindow).Unix()}
	name := roundMemo(p.call.Server, p.call.Tool, p.call.Exact("arguments"), requestState)
	return storeSigned(ctx, p.gate, name, suspended, suspended.ExpiresAt)
}

// findRound returns the suspended round that the call continues, or nil.
func (a *attempt) findRound(ctx context.Context) (*round, error) {
	c := a.call
	if a.standsAlone || c.InputResponses.IsZero() && c.RequestState.IsZero() {
		return nil, nil
	}
	name := roundMemo(c.Server, c.Tool, c.arguments, c.RequestState)
	r, err := loadSigned[round](ctx, a.Gate, a.settings.Trust, name, time.Now().Add(-roundWindow).Unix())
	if r == nil || r.ExpiresAt <= time.Now().Unix() {
		return nil, err
	}
	return r, nil
}

// earlierRounds returns the entries of the rounds that a call continues, in order.
func (g *Gate) earlierRounds(ctx context.Context, call *evidence.Call) (entries []evidence.Object) {
	for id := call.Continues; id != "" && id != call.ID; id = evidence.NextRoundID(id) {
		round, err := g.ledger.Entries(ctx, id)
		if err != nil {
			g.log.Warn("an earlier round cannot be read", "authorization_id", id, "error", err)
			return nil
		}
		entries = append(entries, round...)
	}
	return entries
}

// mayContinue reports whether a person, who could still approve the call as it
// is rated now, approved its first round, and the policy's key may sign this one.
func (a *attempt) mayContinue() bool {
	first := a.previous.First
	tools := []string{a.call.Tool}
	person, err := approval.PersonKey(a.settings.Trust, first.KeyID, time.Now().Unix(), a.settings.Authorizer)
	if err != nil || first.Impact != a.rule.Impact || person.MayAllow(tools, a.unsigned.Impacts()) != nil {
		return false
	}
	own, err := a.settings.Trust.Key(a.settings.Authorizer.ID(), trust.Authorizer)
	return err == nil && own.MayAllow(tools, a.unsigned.Impacts()) == nil
}
