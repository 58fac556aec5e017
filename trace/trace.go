// Package trace signs and verifies TRACE v0.2 Trust Records with embedded signatures.
//
// A record is an executor's signed account of a run. Verifying one proves who
// said it, and not that it is so: this package checks no hardware evidence and
// no revocation bundle, and [Record.Notes] says as much. The signer must be an
// executor in the verifier's trust store; the embedded key is never trusted.
package trace

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

const (
	profile      = "tag:agentrust-io.com,2026:trace-v0.2"
	softwareOnly = "software-only"
)

// A Reason is a stable code for a refusal.
type Reason string

// The reasons. Only TranscriptMismatch is a mismatch; the others mean that the record is invalid.
const (
	Malformed          Reason = "record-malformed"
	ProfileUnknown     Reason = "record-profile-unknown"
	SignatureMalformed Reason = "record-signature-malformed"
	KeyUntrusted       Reason = "record-key-untrusted"
	Future             Reason = "record-future"
	Stale              Reason = "record-stale"
	NonceWrong         Reason = "record-nonce-wrong"
	SignatureInvalid   Reason = "record-signature-invalid"
	TranscriptMismatch Reason = "record-transcript-mismatch"
)

// An Error is a refusal.
type Error struct {
	Reason  Reason
	Message string
}

func (e *Error) Error() string { return e.Message }

func refuse(reason Reason, format string, args ...any) error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Options say how fresh a record must be.
type Options struct {
	Now     int64         // Unix seconds
	MaxAge  time.Duration // 24 hours if zero
	MaxSkew time.Duration // how far ahead of Now it may be dated; 5 minutes if zero
	Nonce   string        // if not empty, runtime.nonce must equal it
}

// A Record proves that a trusted executor signed a well-formed, fresh record.
type Record struct {
	value jcs.Value
	key   *trust.Key
}

// Verify checks a record.
func Verify(store *trust.Store, record jcs.Value, options Options) (*Record, error) {
	if err := record.Check(); err != nil {
		return nil, refuse(Malformed, "the record has no canonical form: %v", err)
	}
	if record.Get("eat_profile").TextOrEmpty() != profile {
		return nil, refuse(ProfileUnknown, "the record's eat_profile must be %q", profile)
	}
	signature, err := trust.DecodeSignature(record.Get("signature").TextOrEmpty())
	if err != nil {
		return nil, refuse(SignatureMalformed, "the record's signature: %v", err)
	}
	if err := schema()(record); err != nil {
		return nil, refuse(Malformed, "the record is malformed: %v", err)
	}

	issuedAt, _ := record.Get("iat").Int()
	key, err := signerOf(record, store, issuedAt)
	if err != nil {
		return nil, refuse(KeyUntrusted, "the record's key is not a trusted executor's: %v", err)
	}
	issued := time.Unix(issuedAt, 0).UTC().Format(time.RFC3339)
	maxAge := cmp.Or(options.MaxAge, 24*time.Hour)
	maxSkew := cmp.Or(options.MaxSkew, 5*time.Minute)
	switch {
	case issuedAt-options.Now > int64(maxSkew/time.Second):
		return nil, refuse(Future, "the record is dated in the future, at %s", issued)
	case options.Now-issuedAt > int64(maxAge/time.Second):
		return nil, refuse(Stale, "the record of %s is older than %v", issued, maxAge)
	case options.Nonce != "" && options.Nonce != record.Get("runtime").Get("nonce").TextOrEmpty():
		return nil, refuse(NonceWrong, "the record does not carry the verifier's nonce")
	case !key.Verify(record.AppendWithout(nil, "signature"), signature):
		return nil, refuse(SignatureInvalid, "the record's signature does not verify under key %q", key.ID())
	}
	return &Record{value: record, key: key}, nil
}

// signerOf returns the executor's key in the store that cnf.jwk names. The embedded key is only used to look it up.
func signerOf(record jcs.Value, store *trust.Store, issuedAt int64) (*trust.Key, error) {
	public, err := trust.ParsePublicJWK(record.Get("cnf").Get("jwk"))
	if err != nil {
		return nil, err
	}
	key, err := store.KeyFor(public, trust.Executor)
	if err != nil {
		return nil, err
	}
	return key, key.InService(issuedAt)
}

// Key returns the trusted key that signed.
func (r *Record) Key() *trust.Key { return r.key }

// Executor returns the identity that the trust store gives the signer.
func (r *Record) Executor() string { return r.key.Identity() }

// Notes says what verification did not check.
func (r *Record) Notes() []string {
	notes := []string{"no TRACE revocation bundle was checked, only the trust store"}
	if platform := r.value.Get("runtime").Get("platform").TextOrEmpty(); platform != softwareOnly {
		notes = append(notes, "a TRACE record claims the platform "+platform+", and no hardware evidence was checked")
	}
	return notes
}
