package trust

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"

	"filippo.io/edwards25519"
	"filippo.io/edwards25519/field"
)

// EncodeSignature returns a signature as unpadded base64url.
func EncodeSignature(signature []byte) string { return base64.RawURLEncoding.EncodeToString(signature) }

// DecodeSignature accepts only what [EncodeSignature] makes of 64 bytes, so that a signature has one spelling.
func DecodeSignature(s string) ([]byte, error) {
	return decodeExactly("signature", s, ed25519.SignatureSize)
}

// decodeExactly decodes base64url of this many bytes. Its error never quotes s, which may be a private key.
func decodeExactly(name, s string, size int) ([]byte, error) {
	length := base64.RawURLEncoding.EncodedLen(size)
	var decoded []byte
	var err error
	if len(s) == length {
		decoded, err = base64.RawURLEncoding.Strict().DecodeString(s)
	}
	// The decoder skips CR and LF even when strict, but then too few bytes come out.
	if err != nil || len(decoded) != size {
		return nil, fmt.Errorf("%s must be %d characters of canonical, unpadded base64url", name, length)
	}
	return decoded, nil
}

// CheckPublicKey refuses bytes that are not the canonical encoding of a curve
// point, and points of small order, for which anyone can forge a signature.
func CheckPublicKey(public []byte) error {
	if len(public) != ed25519.PublicKeySize {
		return fmt.Errorf("the public key has %d bytes, not %d", len(public), ed25519.PublicKeySize)
	}
	point, err := new(edwards25519.Point).SetBytes(public)
	if err != nil {
		return errors.New("the public key is not a point on the curve")
	}
	if point.MultByCofactor(point).Equal(edwards25519.NewIdentityPoint()) == 1 {
		return errors.New("the public key has small order, so anyone could sign for it")
	}
	// The other non-canonical form, a sign on x = 0, occurs only in points of small order.
	y, _ := new(field.Element).SetBytes(public) // the length is right
	canonical := y.Bytes()
	canonical[31] |= public[31] & 0x80 // the sign of x
	if !bytes.Equal(canonical, public) {
		return errors.New("the public key is not canonically encoded")
	}
	return nil
}
