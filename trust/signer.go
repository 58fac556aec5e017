package trust

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
)

// A Signer is a private key with the names under which verifiers know it.
// It is safe for concurrent use if its key is.
type Signer struct {
	id, identity string
	public       ed25519.PublicKey
	sign         func(message []byte) ([]byte, error) // a closure, so that no formatter can reach the key
}

// NewSigner returns a signer for an Ed25519 key, which may live in an agent, a
// KMS or an HSM. The identity may be empty for an authorizer.
func NewSigner(id, identity string, key crypto.Signer) (*Signer, error) {
	if err := checkNames(id, identity); err != nil {
		return nil, err
	}
	public, err := PublicKeyOf(key)
	if err != nil {
		return nil, err
	}
	_, inMemory := key.(ed25519.PrivateKey)
	sign := func(message []byte) ([]byte, error) {
		signature, err := key.Sign(rand.Reader, message, crypto.Hash(0))
		if err != nil {
			return nil, fmt.Errorf("signing with key %q: %w", id, err)
		}
		// A device may be set to another key, or to prehashing, so its signatures are checked.
		if !inMemory && !ed25519.Verify(public, message, signature) {
			return nil, fmt.Errorf("key %q made a signature that its public key does not verify", id)
		}
		return signature, nil
	}
	return &Signer{id: id, identity: identity, public: public, sign: sign}, nil
}

// Signer returns a signer with the id and identity that the store gives this key in this role.
func (s *Store) Signer(key crypto.Signer, role Role) (*Signer, error) {
	public, err := PublicKeyOf(key)
	if err != nil {
		return nil, err
	}
	trusted, err := s.KeyFor(public, role)
	if err != nil {
		return nil, err
	}
	return NewSigner(trusted.ID(), trusted.Identity(), key)
}

// PublicKeyOf returns the public half of a key, which must be Ed25519.
func PublicKeyOf(key crypto.Signer) (ed25519.PublicKey, error) {
	private, inMemory := key.(ed25519.PrivateKey)
	if key == nil || (inMemory && len(private) != ed25519.PrivateKeySize) {
		return nil, errors.New("the private key is missing or has the wrong length")
	}
	public, ok := key.Public().(ed25519.PublicKey)
	if !ok {
		return nil, fmt.Errorf("the key must be Ed25519, not %T", key.Public())
	}
	return slices.Clone(public), CheckPublicKey(public)
}

// ID returns the key's kid.
func (s *Signer) ID() string { return s.id }

// Identity returns who holds the key, or "" for an authorizer that has no identity.
func (s *Signer) Identity() string { return s.identity }

// PublicKey returns a copy of the public key.
func (s *Signer) PublicKey() ed25519.PublicKey { return slices.Clone(s.public) }

// Sign returns the Ed25519 signature of message.
func (s *Signer) Sign(message []byte) ([]byte, error) { return s.sign(message) }
