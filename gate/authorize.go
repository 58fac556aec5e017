package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/observer"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trust"
)

// ruleWindow is how long the policy's own authorizations are valid. They are spent at once.
const ruleWindow = time.Minute

// errAgain means that things have changed, and the call must be decided afresh.
var errAgain = errors.New("decide again")

// Authorize decides a call. It returns a permit only once the call's
// authorization is verified, spent and durable. Otherwise the error is a
// [*Refusal], or that of ctx.
func (g *Gate) Authorize(ctx context.Context, call Call) (*Permit, error) {
	if err := g.enter(); err != nil {
		return nil, trouble(err)
	}
	defer g.working.Done()
	call.Server = cmp.Or(call.Server, g.config.Server)
	if err := call.check(); err != nil {
		return nil, invalid(err)
	}
	a := &attempt{Gate: g, call: call, holdUntil: time.Now().Add(call.Hold)}
	for ctx.Err() == nil {
		permit, err := a.try(ctx)
		if _, refused := errors.AsType[*Refusal](err); err == nil || refused {
			return permit, err
		}
		if !errors.Is(err, errAgain) && ctx.Err() == nil {
			g.log.Error("call refused", "server", call.Server, "tool", call.Tool, "error", err)
			return nil, trouble(err)
		}
	}
	return nil, ctx.Err()
}

// An attempt is one call on its way through Authorize.
type attempt struct {
	*Gate
	call        Call
	holdUntil   time.Time
	standsAlone bool // the round that it seemed to continue cannot carry it

	// Each try sets the rest anew.
	snapshot
	rule     *policy.Rule
	unsigned evidence.Object
	previous *round // the round that it continues, if any
}

func (a *attempt) try(ctx context.Context) (_ *Permit, err error) {
	if err := a.checkKey(ctx); err != nil {
		return nil, err
	}
	if a.snapshot, err = a.settings.current(); err != nil {
		return nil, err
	}
	if a.previous, err = a.findRound(ctx); err != nil {
		return nil, err
	}
	denial, err := a.decide()
	if err != nil {
		return nil, err
	}
	if denial == nil && a.rule.Decision == policy.Ask {
		if a.previous == nil {
			return a.ask(ctx)
		}
		if !a.mayContinue() {
			a.standsAlone = true
			return nil, errAgain
		}
	}

	decision := bridge.Allow
	if denial != nil {
		decision = bridge.Deny
	}
	now := time.Now()
	signed, err := sign(a.authorizer, a.unsigned, a.previous.nextID(), decision, now, ruleWindow)
	if err != nil {
		return nil, err
	}
	entry := ledger.Entry{Object: signed, Time: now.Unix()}
	if denial != nil {
		return nil, a.block(ctx, entry, denial)
	}
	authorization, err := a.verifier().Authorization(signed, entry.Time)
	if err != nil {
		return nil, fmt.Errorf("%v allows the call, but the policy's key cannot: %w", a.rule, err)
	}
	return a.spend(ctx, entry, authorization)
}

// sign authorizes or denies a call, for a window that opens now.
func sign(signer *trust.Signer, call evidence.Object, id string, decision bridge.Decision, now time.Time, window time.Duration) (evidence.Object, error) {
	return call.Authorize(signer, bridge.Terms{
		ID: id, Decision: decision, AuthorizedAt: now.Unix(), ExpiresAt: now.Add(window).Unix(), Impacts: impacts(call),
	})
}

// impacts returns the declared impact and, beside a proposal, the policy's. A
// scope holds both, so that an agent cannot talk its way under a key's bounds.
func impacts(call evidence.Object) []string {
	return slices.Compact([]string{call.Declaration.Get("impact").TextOrEmpty(), call.Impact()})
}

// newID is ordered by time, so that the ledger's index grows at its edge.
func newID() string { return uuid.Must(uuid.NewV7()).String() } // crypto/rand never fails

// block logs a signed denial, and returns the refusal that tells of it.
func (a *attempt) block(ctx context.Context, entry ledger.Entry, denial *Refusal) error {
	denial.AuthorizationID = entry.Object.AuthorizationID()
	if err := a.commit(ctx, entry, firstAnswer{ID: denial.AuthorizationID, Denial: denial.Message, Code: denial.Code}); err != nil {
		return err
	}
	a.log.Info("call denied", "server", a.call.Server, "tool", a.call.Tool, "authorization_id", denial.AuthorizationID, "by", entry.Object.Authorizer())
	return denial
}

// spend is the only maker of permits.
func (a *attempt) spend(ctx context.Context, entry ledger.Entry, authorization *bridge.Authorization) (*Permit, error) {
	p := &Permit{gate: a.Gate, id: authorization.ID(), call: entry.Object, policy: a.policy, rule: a.rule, detached: a.call.Detached}
	p.call.Log = &evidence.Log{Time: entry.Time, Dispatched: true}
	p.approval = approval{ID: p.id, KeyID: authorization.Key().ID(), Impact: a.rule.Impact}
	if a.previous != nil {
		p.approval = a.previous.Approval
	}
	entry.Dispatched = true
	if p.detached {
		entry.Remember = []ledger.Memo{{Key: openMemo(p.id), Value: []byte{}, ExpiresAt: entry.Time + memoSeconds}}
	}
	// A crash after this commit leaves a call that may have run, and has no observation.
	if err := a.commit(ctx, entry, firstAnswer{ID: p.id}); err != nil {
		return nil, err
	}
	if err := p.begin(ctx); err != nil {
		return nil, errors.Join(err, p.abandon(Result{Status: Failed}, observer.ErrWithdrawn.Error()))
	}
	return p, nil
}

// commit logs the call, with the answer that its key will get from now on.
func (a *attempt) commit(ctx context.Context, entry ledger.Entry, answer firstAnswer) error {
	entry.Policy = a.policy.Hash()
	if a.call.Key != "" {
		memo, err := answer.memo(&a.call, entry.Time)
		if err != nil {
			return err
		}
		entry.Remember = append(entry.Remember, memo)
	}
	err := a.ledger.Append(ctx, entry)
	if errors.Is(err, ledger.ErrNoRequest) {
		return errAgain // an identical call took the answer
	}
	if !errors.Is(err, ledger.ErrSpent) && !errors.Is(err, ledger.ErrRepeat) {
		return err
	}
	switch repeat := a.checkKey(ctx); {
	case repeat != nil:
		return repeat
	case entry.Take != "":
		return a.discard(ctx, entry.Take, ledger.ErrSpent)
	case a.previous != nil:
		a.standsAlone = true
		return errAgain
	}
	return err
}
