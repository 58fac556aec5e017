// Package edverify verifies Ed25519 signatures several times faster than
// crypto/ed25519 under a key that is used often, and accepts exactly the same ones.
//
// # The argument
//
// For a key A, a message M and a signature (R, S), crypto/ed25519.Verify
// requires S to be below the group order L, computes k = SHA-512(R, A, M) mod L
// over the bytes as given, and accepts if the canonical encoding of the point
// [S]B + [k](−A) is R, byte for byte. This package takes the same steps, and
// differs only in how it reaches that point and its encoding:
//
//   - B and −A are fixed, so their multiples are looked up. A scalar is cut into
//     signed digits with s = Σ dᵢ·2^(wi), and [s]P = Σ [dᵢ·2^(wi)]P. The first equation
//     holds in the integers, not merely modulo L, so the second holds for a point
//     of any order, small and mixed ones included.
//   - The addition formulas are complete on this curve (Hisil, Wong, Carter and
//     Dawson, "Twisted Edwards Curves Revisited", section 3.1): no pair of points is
//     a special case, and Z is never zero.
//   - Encoding needs 1/Z, which math/big supplies. The signature is
//     accepted only if that value times Z is 1, so that step need not be trusted.
//
// R is never decoded, nothing is multiplied by the cofactor, and signatures are
// neither batched nor remembered. Every input is public, so timing reveals nothing.
//
// # Memory
//
// A key is served by crypto/ed25519 until it has done about as much work as its
// table costs to build. The number of tables is bounded, and a key's place is
// given up when the key is garbage collected.
package edverify

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha512"
	"runtime"
	"sync"
	"sync/atomic"

	"filippo.io/edwards25519"
)

const (
	busyAfter = 128 // signatures before a key gets a table
	maxTables = 32  // about 50 MB
)

var (
	liveTables atomic.Int32
	baseTable  = sync.OnceValue(func() *table { return newTable(edwards25519.NewGeneratorPoint()) })
)

// A Key is a public key. It is safe for concurrent use.
type Key struct {
	public [ed25519.PublicKeySize]byte
	uses   atomic.Uint32
	table  atomic.Pointer[table] // of the negated key
}

// NewKey returns a key without doing any work.
func NewKey(public [ed25519.PublicKeySize]byte) *Key { return &Key{public: public} }

// Verify returns what [ed25519.Verify] would.
func (k *Key) Verify(message, signature []byte) bool {
	if table := k.table.Load(); table != nil {
		return k.verify(table, message, signature)
	}
	if !ed25519.Verify(k.public[:], message, signature) {
		return false
	}
	// Only valid signatures count, so that forgeries cannot make us build tables.
	// A key that found no room tries again after as many more.
	uses := k.uses.Add(1)
	if uses%busyAfter == 0 {
		k.acquireTable()
	}
	return true
}

// acquireTable builds the key's table, unless there are maxTables already.
func (k *Key) acquireTable() {
	live := liveTables.Add(1)
	if live > maxTables {
		liveTables.Add(-1)
		return
	}
	// Build the base table before publishing the key's, so that no other caller waits for it.
	baseTable()
	built := k.newTable()
	runtime.AddCleanup(built, func(struct{}) { liveTables.Add(-1) }, struct{}{})
	k.table.Store(built)
}

// newTable requires the key to be a point, as it is once any signature has verified.
func (k *Key) newTable() *table {
	a, err := new(edwards25519.Point).SetBytes(k.public[:])
	if err != nil {
		panic("edverify: " + err.Error())
	}
	return newTable(a.Negate(a))
}

func (k *Key) verify(minusA *table, message, signature []byte) bool {
	if len(signature) != ed25519.SignatureSize {
		return false
	}
	r := signature[:32]
	var s, challenge edwards25519.Scalar
	if _, err := s.SetCanonicalBytes(signature[32:]); err != nil {
		return false
	}
	hash := sha512.New()
	hash.Write(r)
	hash.Write(k.public[:])
	hash.Write(message)
	if _, err := challenge.SetUniformBytes(hash.Sum(make([]byte, 0, sha512.Size))); err != nil {
		return false
	}

	var sum point // starts as the identity, (0, 1)
	sum.y.One()
	sum.z.One()
	sum.addMultiple(baseTable(), &s)
	sum.addMultiple(minusA, &challenge)
	encoded, ok := sum.encode()
	return ok && bytes.Equal(encoded[:], r)
}
