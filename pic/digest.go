package pic

import (
	"github.com/tallystick-project/tallystick/jcs"
)

// A Digest is a PIC digest. PIC writes it as bare hex, which the bridge refuses.
type Digest jcs.Digest

// String returns the bare hex.
func (d Digest) String() string { return jcs.Digest(d).Hex() }

// MarshalText writes the bare hex.
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// Bridge returns the same digest as the bridge takes it, with "sha256:" in front.
func (d Digest) Bridge() string { return jcs.Digest(d).String() }

// IntentDigest hashes the text itself, without quotes or escapes.
func IntentDigest(intent string) Digest { return Digest(jcs.Sum([]byte(intent))) }

// ArgsDigest hashes the canonical action.args.
func ArgsDigest(args jcs.Value) Digest { return Digest(args.Digest()) }

// ClaimsDigest hashes the canonical claims array.
func ClaimsDigest(claims jcs.Value) Digest { return Digest(claims.Digest()) }

// Digests are those of one proposal.
type Digests struct {
	Intent Digest `json:"intent_digest"`
	Args   Digest `json:"args_digest"`
	Claims Digest `json:"claims_digest"`
}

func digestsOf(proposal jcs.Value) Digests {
	return Digests{
		Intent: IntentDigest(proposal.Get("intent").TextOrEmpty()),
		Args:   ArgsDigest(proposal.Get("action").Get("args")),
		Claims: ClaimsDigest(proposal.Get("claims")),
	}
}
