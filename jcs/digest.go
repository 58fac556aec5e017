package jcs

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
)

const digestPrefix = "sha256:"

// A Digest is a SHA-256 hash, written as "sha256:" and 64 lowercase hex digits.
type Digest [sha256.Size]byte

// Sum returns the digest of exactly these bytes.
func Sum(data []byte) Digest { return sha256.Sum256(data) }

// Digest returns the digest of the canonical JSON. An absent or refused value has
// the digest of no bytes, which no JSON value shares.
func (v Value) Digest() Digest {
	// Hashing through a small buffer avoids a copy of the whole text, which may be megabytes.
	hash := sha256.New()
	var chunk [1024]byte
	for rest := v.text; rest != ""; {
		n := copy(chunk[:], rest)
		hash.Write(chunk[:n])
		rest = rest[n:]
	}
	var d Digest
	hash.Sum(d[:0])
	return d
}

// ParseDigest accepts only the form that [Digest.String] writes.
func ParseDigest(s string) (Digest, bool) {
	var d Digest
	digits, ok := strings.CutPrefix(s, digestPrefix)
	if !ok || len(digits) != hex.EncodedLen(len(d)) {
		return Digest{}, false
	}
	if _, err := hex.Decode(d[:], []byte(digits)); err != nil {
		return Digest{}, false
	}
	if strings.ContainsAny(digits, "ABCDEF") { // package hex accepts uppercase too
		return Digest{}, false
	}
	return d, true
}

func (d Digest) String() string { return d.Value().TextOrEmpty() }

// Value returns the same as a JSON string.
func (d Digest) Value() Value {
	text := append(make([]byte, 0, 80), `"`+digestPrefix...)
	text = hex.AppendEncode(text, d[:])
	return Value{text: string(append(text, '"'))}
}

// Hex returns the digits without their prefix.
func (d Digest) Hex() string { return hex.EncodeToString(d[:]) }

// MarshalText writes the form of [Digest.String].
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText is [ParseDigest].
func (d *Digest) UnmarshalText(text []byte) error {
	var ok bool
	*d, ok = ParseDigest(string(text))
	if !ok {
		return errors.New(`a digest is "sha256:" and 64 lowercase hex digits`)
	}
	return nil
}
