package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/trust"
)

const (
	progressEvery = 5 * time.Second
	// maxSkew is how far ahead an approver's clock may be, in seconds.
	maxSkew = 5 * 60
)

// ask puts the call before a person, or takes the answer that is there. Nothing
// in the queue is believed: an answer counts only against the live call.
func (a *attempt) ask(ctx context.Context) (*Permit, error) {
	r, created, err := a.ledger.Ask(ctx, a.call.Server, a.unsigned, time.Now().Add(a.config.RequestTTL).Unix())
	if err != nil {
		return nil, err
	}
	if created {
		a.log.Info("approval needed", "server", a.call.Server, "tool", a.call.Tool, "request", r.ID)
		a.webhook.announce(r)
	}
	if !sameCall(r.Call, a.unsigned) {
		return nil, a.discard(ctx, r.ID, errors.New("the stored call is not the one that was queued"))
	}
	if r.Call = a.unsigned; r.Answer.IsZero() { // a long wait keeps only one copy
		return nil, a.wait(ctx, r)
	}

	entry := ledger.Entry{Object: a.unsigned, Time: time.Now().Unix(), Take: r.ID}
	entry.Object.Bridge = r.Answer
	if opens, _ := r.Answer.Get("authorization").Get("authorized_at").Int(); opens > entry.Time && opens-entry.Time <= maxSkew {
		return nil, a.waitUntil(ctx, r, time.Unix(opens, 0))
	}
	authorization, err := checkAnswer(a.trust, entry.Object, entry.Time, a.authorizer)
	switch {
	case err != nil:
		return nil, a.discard(ctx, r.ID, err)
	case authorization != nil:
		return a.spend(ctx, entry, authorization)
	}
	return nil, a.block(ctx, entry, deniedByPerson(r, entry.Object.Authorizer()))
}

func sameCall(a, b evidence.Object) bool {
	return a.ToolCall.Equal(b.ToolCall) && a.Declaration.Equal(b.Declaration)
}

// checkAnswer returns a person's authorization of this call, or nil for their denial of it.
func checkAnswer(store *trust.Store, call evidence.Object, now int64, held ...*trust.Signer) (*bridge.Authorization, error) {
	authorization, err := (&evidence.Verifier{Trust: store}).Authorization(call, now)
	if err != nil && !errors.Is(err, bridge.ErrDenied) {
		return nil, err
	}
	signed := call.Bridge.Get("authorization")
	key, err := personKey(store, signed.Get("authorizer_key_id").TextOrEmpty(), now, held...)
	switch {
	case err != nil:
		return nil, err
	case uuid.Validate(call.AuthorizationID()) != nil:
		return nil, errors.New("its authorization_id is not a UUID")
	case authorization != nil:
		return authorization, key.MayAllow([]string{call.Tool()}, impacts(call))
	}
	// The bridge reads no further than a denial's signature.
	if signed.Get("tool_call_digest").TextOrEmpty() != call.ToolCall.Digest().String() || signed.Get("declaration_digest").TextOrEmpty() != call.Declaration.Digest().String() {
		return nil, errors.New("the denial is of another call")
	}
	return nil, nil
}

// personKey returns a key that may answer a request. It refuses what this gate or
// another may hold: the held keys, executors' keys, and those of the same
// identities or of the one that init gives the policy's key.
func personKey(store *trust.Store, id string, now int64, held ...*trust.Signer) (*trust.Key, error) {
	key, err := store.Key(id, trust.Authorizer)
	if err != nil {
		return nil, err
	}
	public, identity := key.PublicKey(), key.Identity()
	if identity == statedir.PolicyKey ||
		slices.ContainsFunc(held, func(s *trust.Signer) bool {
			return public.Equal(s.PublicKey()) || identity != "" && identity == s.Identity()
		}) ||
		slices.ContainsFunc(store.Keys(trust.Executor), func(k *trust.Key) bool { return public.Equal(k.PublicKey()) || identity == k.Identity() }) {
		return nil, fmt.Errorf("key %q belongs to a gateway, and only a person can answer a request", id)
	}
	return key, key.InService(now)
}

// discard removes a request that is of no use, so that the call can ask anew.
func (a *attempt) discard(ctx context.Context, id string, why error) error {
	err := a.ledger.Drop(ctx, id)
	if err == nil {
		a.log.Warn("request discarded; asking again", "request", id, "error", why)
	} else if !errors.Is(err, ledger.ErrNoRequest) {
		return err
	}
	return errAgain
}

// wait holds the call until something happens to its request. It uses no answer:
// the call is decided again first, under the policy and keys of that moment.
func (a *attempt) wait(ctx context.Context, r *ledger.Request) error {
	ctx, stop := a.whileOpen(ctx)
	defer stop()
	for ctx.Err() == nil && time.Now().Before(a.holdUntil) {
		patience := time.Until(a.holdUntil)
		if a.call.OnWait != nil {
			patience = min(patience, progressEvery)
			a.call.OnWait(Waiting{r.ID, time.Unix(r.ExpiresAt, 0), "Waiting for a person to run: tallystick approve " + r.ID})
		}
		spell, cancel := context.WithTimeout(ctx, patience)
		_, err := a.ledger.Wait(spell, r)
		over := spell.Err() != nil
		cancel()
		switch {
		case err == nil, errors.Is(err, ledger.ErrNoRequest), errors.Is(err, ledger.ErrCorrupt):
			return errAgain
		case errors.Is(err, ledger.ErrExpired):
			return expired(r)
		case !over:
			return err
		}
	}
	return a.giveUp(ctx, r)
}

// waitUntil holds a call whose answer comes from a clock that is ahead of ours.
func (a *attempt) waitUntil(ctx context.Context, r *ledger.Request, opens time.Time) error {
	ctx, stop := a.whileOpen(ctx)
	defer stop()
	if opens.Before(a.holdUntil) {
		select {
		case <-time.After(time.Until(opens)):
			return errAgain
		case <-ctx.Done():
		}
	}
	return a.giveUp(ctx, r)
}

// giveUp ends a wait. The request stays, also when it is the gate that is closing.
func (a *attempt) giveUp(ctx context.Context, r *ledger.Request) error {
	if ctx.Err() != nil && a.life.Err() == nil {
		return ctx.Err()
	}
	return pending(r)
}
