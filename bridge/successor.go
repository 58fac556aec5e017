package bridge

import (
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

// A Successor proves that a trusted observer signed this observation for a
// verified authorization. That alone shows nothing about the world: see [Evaluate].
type Successor struct {
	envelope
	key          *trust.Key
	authorizedAt int64
}

// Observation returns what the observer saw.
func (s *Successor) Observation() jcs.Value { return s.observation }

// Observer returns the identity that the verifier's trust store gives the observer.
func (s *Successor) Observer() string { return s.observer }

// ObservedAt returns the observer's own time, in Unix seconds.
func (s *Successor) ObservedAt() int64 { return s.observedAt }

// Key returns the trusted key that signed.
func (s *Successor) Key() *trust.Key { return s.key }

// Envelope returns the object that a successor signs the digest of.
func Envelope(observation jcs.Value, observer string, observedAt int64) jcs.Value {
	return jcs.Object(
		jcs.M("observation", observation),
		jcs.M("observer", jcs.String(observer)),
		jcs.M("observed_at", jcs.Int(observedAt)),
	)
}

// SignSuccessor ties an envelope to an authorization. It refuses a malformed
// envelope, and one that names an observer other than the signer.
func SignSuccessor(signer *trust.Signer, authorizationID string, after jcs.Value) (jcs.Value, error) {
	enclosed, err := readEnvelope(after)
	if err != nil {
		return jcs.Value{}, err
	}
	if authorizationID == "" {
		return jcs.Value{}, invalid(SuccessorMalformed, "successor.authorization_id must be a non-empty string")
	}
	if enclosed.observer != signer.Identity() {
		return jcs.Value{}, invalid(SuccessorObserverMismatch,
			"key %q belongs to %q, but the envelope names %.80q", signer.ID(), signer.Identity(), enclosed.observer)
	}
	body := jcs.Object(
		jcs.M("profile", jcs.String(successorProfile)),
		jcs.M("authorization_id", jcs.String(authorizationID)),
		jcs.M("observer", jcs.String(enclosed.observer)),
		jcs.M("observer_key_id", jcs.String(signer.ID())),
		jcs.M("observed_at", jcs.Int(enclosed.observedAt)),
		jcs.M("successor_observation_digest", after.Digest().Value()),
	)
	if err := checkCanonical("successor", body); err != nil {
		return jcs.Value{}, err
	}
	return sign(signer, body)
}

// VerifySuccessor checks that a trusted observer signed the envelope after for this authorization.
func (a *Authorization) VerifySuccessor(store *trust.Store, artifact, after jcs.Value) (*Successor, error) {
	claim, err := readSuccessor(artifact)
	if err != nil {
		return nil, err
	}
	if claim.authorizationID != a.terms.ID {
		return nil, mismatch(SuccessorAuthorizationMismatch,
			"the successor is for authorization %.80q, not for this call", claim.authorizationID)
	}
	key, err := trustedKey(store, claim.keyID, trust.Observer, ObserverKeyMismatch)
	if err != nil {
		return nil, err
	}
	if claim.observer != key.Identity() {
		return nil, invalid(SuccessorObserverMismatch,
			"key %q belongs to %q, but the successor names %.80q", key.ID(), key.Identity(), claim.observer)
	}
	if !key.Verify(artifact.AppendWithout(nil, "signature"), claim.signature) {
		return nil, invalid(SuccessorSignatureInvalid, "the successor's signature does not verify under key %q", key.ID())
	}
	if err := key.InService(claim.observedAt); err != nil {
		return nil, invalid(KeyRetired, "%v", err)
	}

	enclosed, err := readEnvelope(after)
	if err != nil {
		return nil, err
	}
	if after.Digest() != claim.digest {
		return nil, mismatch(SuccessorDigestMismatch, "the observation is not the one that the observer signed")
	}
	if enclosed.observer != claim.observer || enclosed.observedAt != claim.observedAt {
		return nil, mismatch(EnvelopeMismatch, "the envelope and the successor disagree on observer or observed_at")
	}
	return &Successor{envelope: enclosed, key: key, authorizedAt: a.terms.AuthorizedAt}, nil
}

// A successorClaim is well formed, but not yet verified.
type successorClaim struct {
	authorizationID, observer, keyID string
	observedAt                       int64
	digest                           jcs.Digest
	signature                        []byte
}

var successorMembers = []string{
	"authorization_id", "observed_at", "observer", "observer_key_id",
	"profile", "signature", "successor_observation_digest",
}

func readSuccessor(artifact jcs.Value) (claim successorClaim, err error) {
	if err := checkCanonical("successor", artifact); err != nil {
		return claim, err
	}
	var id, observedAt, observer, keyID, profile, signature, digest jcs.Value
	if err := readMembers(SuccessorMalformed, "successor", artifact, successorMembers,
		&id, &observedAt, &observer, &keyID,
		&profile, &signature, &digest); err != nil {
		return claim, err
	}
	claim.signature, err = checkHeader("successor", successorProfile, profile, signature)
	if err != nil {
		return claim, err
	}
	claim.authorizationID = id.TextOrEmpty()
	claim.observer = observer.TextOrEmpty()
	claim.keyID = keyID.TextOrEmpty()
	if claim.authorizationID == "" || claim.observer == "" || claim.keyID == "" {
		return claim, invalid(SuccessorMalformed,
			"the successor's authorization_id, observer and observer_key_id must be non-empty strings")
	}
	var ok bool
	claim.observedAt, ok = unixTime(observedAt)
	if !ok {
		return claim, invalid(SuccessorMalformed, "successor.observed_at must be non-negative whole Unix seconds")
	}
	claim.digest, ok = jcs.ParseDigest(digest.TextOrEmpty())
	if !ok {
		return claim, invalid(SuccessorMalformed, "successor.successor_observation_digest must be a sha256 digest")
	}
	return claim, nil
}

// An envelope is the content of the object that [Envelope] makes.
type envelope struct {
	observation jcs.Value
	observer    string
	observedAt  int64
}

func readEnvelope(after jcs.Value) (envelope, error) {
	if err := checkCanonical("after", after); err != nil {
		return envelope{}, err
	}
	var observation, observer, observedAt jcs.Value
	if err := readMembers(EnvelopeMalformed, "after", after,
		[]string{"observation", "observer", "observed_at"},
		&observation, &observer, &observedAt); err != nil {
		if after.Kind() == jcs.KindObject && (observation.IsZero() || observer.IsZero() || observedAt.IsZero()) {
			err.Reason = EnvelopeMissingFields
		}
		err.Class = ErrMismatch
		return envelope{}, err
	}
	if observation.Kind() != jcs.KindObject {
		return envelope{}, mismatch(EnvelopeMalformed, "after.observation must be an object")
	}
	identity := observer.TextOrEmpty()
	seconds, ok := unixTime(observedAt)
	if identity == "" || !ok {
		return envelope{}, invalid(EnvelopeMalformed,
			"after.observer must be a non-empty string, and after.observed_at non-negative whole Unix seconds")
	}
	return envelope{observation: observation, observer: identity, observedAt: seconds}, nil
}

// CheckSuccessor makes the checks of [Authorization.VerifySuccessor] for a call that has no authorization, such as
// one that was denied, and returns the observer's key. It gives no [Successor], since nothing can be established.
func CheckSuccessor(store *trust.Store, authorizationID string, artifact, after jcs.Value) (*trust.Key, error) {
	var unauthorized Authorization
	unauthorized.terms.ID = authorizationID
	successor, err := unauthorized.VerifySuccessor(store, artifact, after)
	if err != nil {
		return nil, err
	}
	return successor.key, nil
}
