// Package bridge implements the PIC/TRACE authorization bridge v1.
//
// Two statements are signed, at different times and by different parties. Before
// a tool call, an authorizer signs an authorization for that exact call. After
// it, an observer signs a successor that ties what it saw to the authorization.
//
// Checking them is a chain, and each step takes what only the one before can make:
//
//	VerifyAuthorization → Authorization.VerifySuccessor → Evaluate
//
// A refusal is an [*Error]. An outcome, even contradicted, is a result.
//
// The package has no clock: times are Unix seconds from the caller. It shows
// that a call fits an approval, but not that the approval was used only once;
// package ledger does that.
package bridge

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

const (
	authorizationProfile = "tag:agentrust-io.com,2026:pic-trace-bridge-v1"
	successorProfile     = "tag:agentrust-io.com,2026:pic-trace-successor-v1"
	picProfile           = "PIC-CJSON/1.0"
)

// MaxArguments is the most canonical bytes that one call's arguments may take.
const MaxArguments = 16 << 20

// The classes of refusal, for [errors.Is]. Every [*Error] has exactly one.
var (
	// ErrInvalid means malformed, untrusted, outside its window, or impossible to evaluate.
	ErrInvalid = errors.New("invalid")
	// ErrDenied means a validly signed deny.
	ErrDenied = errors.New("denied")
	// ErrMismatch means a good authorization that the evidence does not fit.
	ErrMismatch = errors.New("mismatch")
)

// An Error is a refusal.
type Error struct {
	Class   error // ErrInvalid, ErrDenied or ErrMismatch
	Reason  Reason
	Message string
	Hint    string // what to do about it, where that is known
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.Class }

func invalid(reason Reason, format string, args ...any) *Error {
	return &Error{Class: ErrInvalid, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func mismatch(reason Reason, format string, args ...any) *Error {
	return &Error{Class: ErrMismatch, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// checkCanonical refuses a value that could not be digested or signed.
func checkCanonical(what string, v jcs.Value) error {
	err := v.Check()
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*jcs.Error](err); ok && (refusal.Fault == jcs.TooDeep || refusal.Fault == jcs.TooLarge) {
		return invalid(LimitExceeded, "%s: %v", what, err)
	}
	return invalid(NoCanonicalForm, "%s has no canonical form: %v", what, err)
}

// readMembers stores each named member in the Value at the same position.
// It refuses an object that does not have exactly these members.
func readMembers(reason Reason, what string, object jcs.Value, names []string, into ...*jcs.Value) *Error {
	if object.Kind() != jcs.KindObject {
		return invalid(reason, "%s must be an object", what)
	}
	if unknown, ok := object.Fields(names, into...); !ok {
		return invalid(reason, "%s has an unknown member %.80q", what, unknown)
	}
	var missing []string
	for i, member := range into {
		if member.IsZero() {
			missing = append(missing, names[i])
		}
	}
	if missing != nil {
		return invalid(reason, "%s is missing %s", what, strings.Join(missing, ", "))
	}
	return nil
}

// unixTime reads a whole, non-negative number of seconds.
func unixTime(v jcs.Value) (int64, bool) {
	seconds, ok := v.Int()
	return seconds, ok && seconds >= 0
}

// trustedKey finds the key that an artifact names. untrusted is the reason to give if there is none.
func trustedKey(store *trust.Store, id string, role trust.Role, untrusted Reason) (*trust.Key, error) {
	key, err := store.Key(id, role)
	if errors.Is(err, trust.ErrRevoked) {
		return nil, invalid(KeyRevoked, "%v", err)
	}
	if err != nil {
		return nil, invalid(untrusted, "%v", err)
	}
	return key, nil
}

// sign adds a signature to body. It covers everything in the artifact but itself.
func sign(signer *trust.Signer, body jcs.Value) (jcs.Value, error) {
	signature, err := signer.Sign(body.AppendTo(nil))
	if err != nil {
		return jcs.Value{}, err
	}
	return body.With("signature", jcs.String(trust.EncodeSignature(signature))), nil
}
