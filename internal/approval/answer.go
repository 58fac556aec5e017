package approval

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/sqlstore"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

const maxReason = 4096

// Review returns a request that waits, to be shown to a person. Besides its
// fields, show the call's Extra and the request's Claims.
func (q Queue) Review(ctx context.Context, id string) (*Request, error) {
	r, err := q.Request(ctx, id)
	if err != nil {
		return nil, err
	}
	if !r.Answer.IsZero() {
		return nil, ErrAnswered
	}
	// The PIC digests are made afresh, as an answer signs them too.
	fresh, err := evidence.NewCall(r.Declaration, r.ToolCall)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	r.Call = fresh.Call()
	if err := checkShowable(r.Call); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return r, nil
}

// Answer stores a signed authorization for a request, if that still waits and
// its Digest is the one shown. The request then lasts as long as the authorization.
// Whoever takes the answer must check it with [CheckAnswer].
func (q Queue) Answer(ctx context.Context, id string, shown jcs.Digest, signed *evidence.Call, reason string) error {
	return q.DB.Write(ctx, func(tx *sqlstore.Tx) error {
		row, err := tx.Request(ctx, id, nil)
		if err != nil {
			return err
		}
		r, err := parseRequest(row)
		switch {
		case err != nil:
			return err
		case !r.Answer.IsZero():
			return ErrAnswered
		case r.Digest != shown:
			return ErrChanged
		}
		row.Answer = signed.Bridge.AppendTo(nil)
		row.Reason = evidence.Label(reason, maxReason)
		row.ExpiresAt = signed.ExpiresAt
		return tx.AnswerRequest(ctx, row)
	})
}

// CheckAnswer returns a person's authorization of this call, or nil for their denial of it.
// held are the signers of the gate that asks.
func CheckAnswer(store *trust.Store, call *evidence.Call, now int64, held ...*trust.Signer) (*bridge.Authorization, error) {
	authorization, err := (&evidence.Verifier{Trust: store}).Authorization(call.Object, now)
	if err != nil && !errors.Is(err, bridge.ErrDenied) {
		return nil, err
	}
	key, err := PersonKey(store, call.KeyID, now, held...)
	switch {
	case err != nil:
		return nil, err
	case uuid.Validate(call.ID) != nil:
		return nil, errors.New("its authorization_id is not a UUID")
	case authorization != nil:
		return authorization, key.MayAllow([]string{call.Tool}, call.Impacts())
	}
	// The bridge reads no further than a denial's signature.
	if call.ToolCallDigest != call.ToolCall.Digest().String() || call.DeclarationDigest != call.Declaration.Digest().String() {
		return nil, errors.New("the denial is of another call")
	}
	return nil, nil
}

// PersonKey returns a key that may answer a request. Besides those that no verifier
// takes for a person's, it refuses the held keys and others of the same identities.
func PersonKey(store *trust.Store, id string, now int64, held ...*trust.Signer) (*trust.Key, error) {
	key, err := store.Key(id, trust.Authorizer)
	if err != nil {
		return nil, err
	}
	public := key.PublicKey()
	identity := key.Identity()
	isHeld := slices.ContainsFunc(held, func(s *trust.Signer) bool {
		return public.Equal(s.PublicKey()) || identity != "" && identity == s.Identity()
	})
	if isHeld || !evidence.IsPerson(store, key) {
		return nil, fmt.Errorf("key %q belongs to a gateway, and only a person can answer a request", id)
	}
	return key, key.InService(now)
}
