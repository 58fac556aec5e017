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
func (v Value) Digest() (d Digest) {
	hash := sha256.New()
	var chunk [1024]byte // spares a copy of the whole text
	for rest := v.text; rest != ""; {
		n := copy(chunk[:], rest)
		hash.Write(chunk[:n])
		rest = rest[n:]
	}
	hash.Sum(d[:0])
	return d
}

// ParseDigest accepts only the form that [Digest.String] writes.
func ParseDigest(s string) (Digest, bool) {
	var d Digest
	digits, ok := strings.CutPrefix(s, digestPrefix)
	if !ok || len(digits) != 2*len(d) {
		return Digest{}, false
	}
	var marks byte
	for i := range d {
		high, low := lowerHex[digits[2*i]], lowerHex[digits[2*i+1]]
		d[i] = high<<4 | low&0xF
		marks |= ^(high & low)
	}
	if marks&isHex != 0 {
		return Digest{}, false
	}
	return d, true
}

// lowerHex gives each lowercase digit's value, marked with isHex. Package hex also takes uppercase.
var lowerHex = [256]byte{
	'0': isHex, isHex | 1, isHex | 2, isHex | 3, isHex | 4, isHex | 5, isHex | 6, isHex | 7, isHex | 8, isHex | 9,
	'a': isHex | 10, isHex | 11, isHex | 12, isHex | 13, isHex | 14, isHex | 15,
}

const isHex = 0x10

func (d Digest) String() string { return digestPrefix + d.Hex() }

// Hex returns the digits without their prefix.
func (d Digest) Hex() string { return hex.EncodeToString(d[:]) }

// MarshalText writes the form of [Digest.String].
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText is [ParseDigest].
func (d *Digest) UnmarshalText(text []byte) error {
	var ok bool
	if *d, ok = ParseDigest(string(text)); !ok {
		return errors.New(`a digest is "sha256:" and 64 lowercase hex digits`)
	}
	return nil
}
