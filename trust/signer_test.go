package trust_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

func TestSignatureHasOneSpelling(t *testing.T) {
	signature := append(bytes.Repeat([]byte{0xfb}, 63), 0)
	good := trust.EncodeSignature(signature)
	if !bytes.Equal(testkit.Must(trust.DecodeSignature(good)), signature) {
		t.Fatal("the signature changed")
	}
	for name, spelling := range map[string]string{
		"empty":                "",
		"padded":               good + "==",
		"newline added":        good[:40] + "\n" + good[40:],
		"CRLF in place of two": good[:40] + "\r\n" + good[42:],
		"unused bits":          good[:85] + "B",
		"standard alphabet":    strings.ReplaceAll(good, "-", "+"),
		"63 bytes":             trust.EncodeSignature(signature[1:]),
	} {
		t.Run(name, func(t *testing.T) {
			_, err := trust.DecodeSignature(spelling)
			wantError(t, err, "86 characters of canonical, unpadded base64url")
		})
	}
}

func TestCheckPublicKey(t *testing.T) {
	zeros, ones := strings.Repeat("00", 30), strings.Repeat("ff", 30)
	for key, want := range map[string]string{
		"01" + zeros:        "31 bytes",
		"02" + zeros + "00": "not a point",
		"01" + zeros + "00": "small order", // the identity
		"01" + zeros + "80": "small order", // the identity, with a sign
		"ee" + ones + "7f":  "small order", // the identity, plus p
		"ec" + ones + "7f":  "small order",
		"00" + zeros + "00": "small order",
		"26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05": "small order",
		"c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac03fa": "small order",
		"f0" + ones + "7f": "not canonically encoded", // y = 3 + p
	} {
		wantError(t, trust.CheckPublicKey(testkit.Must(hex.DecodeString(key))), want)
	}
	if err := trust.CheckPublicKey(testkit.Must(hex.DecodeString("03" + zeros + "00"))); err != nil {
		t.Error(err)
	}
}

// The key and thumbprint of RFC 8037, appendix A.
const (
	rfcPublic     = `{"kty":"OKP","crv":"Ed25519","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}`
	rfcThumbprint = "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k"
)

func TestThumbprint(t *testing.T) {
	if got := trust.Thumbprint(testkit.Must(trust.ParsePublicJWK(testkit.Must(jcs.Parse([]byte(rfcPublic)))))); got != rfcThumbprint {
		t.Errorf("got %s", got)
	}
}

// A mislabelled device signs with one key and claims another.
type mislabelled struct{ crypto.Signer }

func (mislabelled) Public() crypto.PublicKey { return public(1) }

func TestSignerRefusals(t *testing.T) {
	_, err := trust.NewSigner("", "", private(0))
	wantError(t, err, "kid is missing")
	_, err = trust.NewSigner("a", "", nil)
	wantError(t, err, "missing")
	_, err = trust.NewSigner("a", "", ed25519.PrivateKey(private(0).Seed()))
	wantError(t, err, "wrong length")
	_, err = trust.NewSigner("a", "", testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)))
	wantError(t, err, "must be Ed25519")
	_, err = testkit.Must(trust.NewSigner("a", "", mislabelled{private(0)})).Sign(nil)
	wantError(t, err, "does not verify")
}
