package trace

import (
	"cmp"
	"crypto/ed25519"
	"math/big"
	"strings"

	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

// A Run is what a record attests. Text that is left empty is recorded as "unknown", never invented.
type Run struct {
	IssuedAt     int64
	PolicyHash   jcs.Digest // of the policy's exact bytes
	Enforced     bool       // the policy's denials blocked calls; otherwise it was only declared
	BinaryDigest jcs.Digest // of the program that signs
	Model        string     // as the operator gave it: "provider/model", or only the model
	DataClass    string
	Nonce        string
	Calls        []Call // in dispatch order
}

// A Call is one dispatched call.
type Call struct {
	AuthorizationID string
	ToolCallDigest  jcs.Digest
	BridgeDigest    jcs.Digest // of the whole authorization artifact, signature included
}

// Sign returns a software-only record with no appraisal, and the tool transcript
// that it hashes. It refuses to sign what [Verify] would find malformed.
func Sign(executor *trust.Signer, run Run) (record, toolTranscript jcs.Value, err error) {
	m, text := jcs.M, jcs.String
	subject := didKey(executor.PublicKey())
	entries, references := make([]jcs.Value, len(run.Calls)), make([]jcs.Value, len(run.Calls))
	rel, resolver := m("rel", text(authorizedIntent)), m("resolver", text(subject))
	for i, call := range run.Calls {
		id := text(call.AuthorizationID)
		entries[i] = jcs.Object(m("authorization_id", id), m("tool_call_digest", text(call.ToolCallDigest.String())))
		references[i] = jcs.Object(m("digest", text(call.BridgeDigest.String())), m("id", id), rel, resolver)
	}
	toolTranscript = jcs.Array(entries...)

	provider, model, qualified := strings.Cut(run.Model, "/")
	if !qualified {
		provider, model = "", run.Model
	}
	mode := "declared"
	if run.Enforced {
		mode = "enforce"
	}
	measurement := jcs.Sum([]byte("tallystick\n" + subject + "\n" + run.PolicyHash.String()))
	environment := jcs.Object(m("platform", text(softwareOnly)), m("measurement", text(measurement.String())))
	if run.Nonce != "" {
		environment = environment.With("nonce", text(run.Nonce))
	}
	body := jcs.Object(
		m("eat_profile", text(profile)),
		m("iat", jcs.Int(run.IssuedAt)),
		m("subject", text(subject)),
		m("model", jcs.Object(m("provider", text(cmp.Or(provider, "unknown"))), m("model_id", text(cmp.Or(model, "unknown"))))),
		m("runtime", environment),
		m("policy", jcs.Object(m("bundle_hash", text(run.PolicyHash.String())), m("enforcement_mode", text(mode)))),
		m("data_class", text(cmp.Or(run.DataClass, "unknown"))),
		m("build_provenance", jcs.Object(m("slsa_level", jcs.Int(0)), m("digest", text(run.BinaryDigest.String())))),
		m("appraisal", jcs.Object(m("status", text("none")), m("verifier", text(subject)))),
		m("tool_transcript", jcs.Object(m("hash", text(toolTranscript.Digest().String())), m("call_count", jcs.Int(int64(len(entries)))))),
		m("references", jcs.Array(references...)),
		m("cnf", jcs.Object(m("jwk", trust.PublicJWK(executor.PublicKey())))),
	)
	if err := cmp.Or(body.Check(), schema()(body)); err != nil {
		return jcs.Value{}, jcs.Value{}, refuse(Malformed, "the record would be malformed: %v", err)
	}
	signature, err := executor.Sign(body.AppendTo(nil))
	if err != nil {
		return jcs.Value{}, jcs.Value{}, err
	}
	return body.With("signature", text(trust.EncodeSignature(signature))), toolTranscript, nil
}

// didKey is "did:key:z" and the base58btc of the key after its multicodec prefix.
func didKey(public ed25519.PublicKey) string {
	const bigDigits, bitcoinDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUV", "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
	digits := new(big.Int).SetBytes(append([]byte{0xed, 0x01}, public...)).Text(58)
	return "did:key:z" + strings.Map(func(r rune) rune { return rune(bitcoinDigits[strings.IndexRune(bigDigits, r)]) }, digits)
}
