package pic_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/pic"
)

func Example() {
	proposal, _ := jcs.SafeLiterals.Parse([]byte(`{
		"protocol": "PIC/1.0", "intent": "Pay invoice 7", "impact": "money",
		"provenance": [{"id": "email", "trust": "trusted"}],
		"claims": [{"text": "The email says to pay", "evidence": ["email"]}],
		"action": {"tool": "pay", "args": {"amount": 100}}}`))
	_, err := pic.Verify(proposal, pic.Options{})
	fmt.Println(err)

	digest := pic.ArgsDigest(proposal.Get("action").Get("args"))
	fmt.Printf("%.8s… %.15s…\n", digest, digest.Bridge())
	// Output:
	// PIC_VERIFIER_FAILED: a high-impact call needs a claim that cites provenance which a trusted signature vouches for
	// 4d4bbe59… sha256:4d4bbe59…
}

var (
	private = ed25519.NewKeyFromSeed(slices.Repeat([]byte{7}, ed25519.SeedSize))
	public  = private.Public().(ed25519.PublicKey)
	today   = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
)

func j(format string, args ...any) jcs.Value {
	v, _ := jcs.SafeLiterals.Parse(fmt.Appendf(nil, format, args...))
	return v
}

// A draft is a payment that passes on a signature, for a test to change.
type draft struct {
	t        testing.TB
	proposal jcs.Value
	pic.Options
	EvidenceRoot string
}

func newDraft(t testing.TB) *draft {
	d := &draft{t: t, proposal: j(`{"protocol":"PIC/1.0","intent":"Pay","impact":"money","provenance":[{"id":"cfo","trust":"untrusted"}],
		"claims":[{"text":"Approved","evidence":["cfo"]}],"action":{"tool":"pay","args":{"amount":1}}}`)}
	d.Clock, d.EvidenceRoot = func() time.Time { return today }, t.TempDir()
	d.OpenEvidence = statedir.PICFiles{EvidenceRoot: d.EvidenceRoot}.OpenEvidence
	d.keyring(`{"trusted_keys":{"k":"%x"}}`, public)
	d.sign("approved", "approved")
	return d
}

func (d *draft) set(name string, v jcs.Value) { d.proposal = d.proposal.With(name, v) }

func (d *draft) keyring(format string, args ...any) {
	var err error
	d.Keyring, err = pic.ParseKeyring(fmt.Appendf(nil, format, args...))
	testkit.Check(d.t, err)
}

func (d *draft) sign(payload, signed string) {
	d.set("evidence", j(`[{"id":"cfo","type":"sig","ref":"","alg":"ed25519","key_id":"k","payload":%s,"signature":"%s"}]`,
		jcs.String(payload), base64.StdEncoding.EncodeToString(ed25519.Sign(private, []byte(signed)))))
}

func (d *draft) attest(name string, v jcs.Value) {
	attestation := j(`{"attestation_version":"PIC-ATT/1.0","tool":"pay","impact":"money","provenance_ids":["cfo"],"args_digest":"%s","claims_digest":"%s"}`,
		pic.ArgsDigest(d.proposal.Get("action").Get("args")), pic.ClaimsDigest(d.proposal.Get("claims"))).With(name, v)
	d.sign(" "+attestation.String(), attestation.String())
}

func (d *draft) editEvidence(name string, edit func(string) string) {
	entry := slices.Collect(d.proposal.Get("evidence").Elements())[0]
	old, _ := entry.Get(name).Text()
	d.set("evidence", jcs.Array(entry.With(name, jcs.String(edit(old)))))
}

// hashed makes it a read whose evidence is a file with this content, named by ref.
func (d *draft) hashed(ref, content string) {
	testkit.Check(d.t, os.WriteFile(filepath.Join(d.EvidenceRoot, "a.txt"), []byte(content), 0o600))
	d.set("impact", j(`"read"`))
	d.set("evidence", j(`[{"id":"cfo","type":"hash","ref":%s,"sha256":"%s"}]`, jcs.String(ref), jcs.Sum([]byte(content)).Hex()))
}

func (d *draft) selfTrusted(impact string) {
	d.set("impact", jcs.String(impact))
	d.set("evidence", jcs.Value{})
	d.set("provenance", j(`[{"id":"cfo","trust":"trusted"}]`))
}

// padTo makes the proposal this long by PIC's measure.
func (d *draft) padTo(size int) {
	d.set("evidence", jcs.Value{})
	d.set("impact", j(`"read"`))
	spaced := strings.NewReplacer(`,"`, `, "`, `":`, `": `).Replace(d.proposal.String())
	d.set("intent", jcs.String("Pay"+strings.Repeat("x", size-len(spaced))))
}

func respelled(edit func(string) string) func(*draft) {
	return func(d *draft) { d.editEvidence("signature", edit) }
}

func TestVerify(t *testing.T) {
	payIsMoney := &pic.Policy{ImpactByTool: map[string]string{"pay": "money"}}
	claims := func(n int) func(*draft) {
		return func(d *draft) {
			d.set("claims", jcs.Array(slices.Repeat([]jcs.Value{j(`{"text":"","evidence":["cfo"]}`)}, n)...))
		}
	}
	for name, c := range map[string]struct {
		change func(*draft)
		code   pic.Code
		says   string
	}{
		"as drafted":                {func(*draft) {}, "", ""},
		"trusted privacy, lax":      {func(d *draft) { d.selfTrusted("privacy"); d.UnsafeTrustDeclared = true }, "", ""},
		"trusted irreversible, lax": {func(d *draft) { d.selfTrusted("irreversible"); d.UnsafeTrustDeclared = true }, "", ""},
		"strict by default":         {func(d *draft) { d.selfTrusted("privacy") }, pic.VerifierFailed, "high-impact"},
		"missing impact":            {func(d *draft) { d.set("impact", jcs.Value{}) }, pic.SchemaInvalid, "impact is missing"},
		"semi_trusted":              {func(d *draft) { d.set("provenance", j(`[{"id":"cfo","trust":"semi_trusted"}]`)) }, pic.SchemaInvalid, "provenance.0.trust"},
		"null evidence":             {func(d *draft) { d.set("evidence", j(`null`)) }, pic.SchemaInvalid, "evidence"},
		"unknown member":            {func(d *draft) { d.set("note", j(`1`)) }, pic.SchemaInvalid, "note"},
		"lone surrogate":            {func(d *draft) { d.set("intent", j(`"\ud800"`)) }, pic.SchemaInvalid, "surrogate"},
		"uppercase hash":            {func(d *draft) { d.hashed("file://a.txt", "a"); d.editEvidence("sha256", strings.ToUpper) }, pic.SchemaInvalid, "lowercase"},
		"duplicate id": {func(d *draft) {
			d.set("provenance", j(`[{"id":"cfo","trust":"untrusted"},{"id":"cfo","trust":"untrusted"}]`))
		}, pic.DuplicateID, "cfo"},
		"trailing space in tool": {func(d *draft) { d.Tool = "pay " }, pic.ToolBindingMismatch, "pay "},

		"64 claims":    {claims(64), "", ""},
		"65 claims":    {claims(65), pic.LimitExceeded, "64"},
		"64,000 bytes": {func(d *draft) { d.padTo(64_000) }, "", ""},
		"64,001 bytes": {func(d *draft) { d.padTo(64_001) }, pic.LimitExceeded, "64000"},
		"slow": {func(d *draft) {
			now := today
			d.Clock = func() time.Time { now = now.Add(time.Second); return now }
		}, pic.LimitExceeded, "500ms"},

		"policy requires evidence": {func(d *draft) { d.selfTrusted("read"); d.Policy = payIsMoney }, pic.EvidenceRequired, "money"},
		"caller's rating keeps the declared one's need": {func(d *draft) {
			d.selfTrusted("external")
			d.Impact, d.Policy = "write", &pic.Policy{RequireEvidence: []string{"external"}}
		}, pic.EvidenceRequired, "external"},
		"policy's rating keeps the caller's need": {func(d *draft) {
			d.selfTrusted("read")
			d.Impact, d.Policy = "write", &pic.Policy{ImpactByTool: map[string]string{"pay": "read"}, RequireEvidence: []string{"write"}}
		}, pic.EvidenceRequired, "write"},

		"declared low, rated high":    {func(d *draft) { d.hashed("file://a.txt", "a"); d.Policy = payIsMoney }, pic.VerifierFailed, "high-impact"},
		"declared low, caller's high": {func(d *draft) { d.selfTrusted("read"); d.Impact = "money" }, pic.VerifierFailed, "high-impact"},
		"declared high, caller's low": {func(d *draft) { d.selfTrusted("money"); d.Impact = "read" }, pic.VerifierFailed, "high-impact"},
		"file with BOM and CRLF":      {func(d *draft) { d.hashed("file://a.txt#top", "\ufeffa\r\n") }, "", ""},
		"file at the limit":           {func(d *draft) { d.hashed("file://a.txt", strings.Repeat("a", 5<<20)) }, "", ""},
		"file past the limit":         {func(d *draft) { d.hashed("file://a.txt", strings.Repeat("a", 5<<20+1)) }, pic.EvidenceFailed, "limit"},
		"absolute path inside root":   {func(d *draft) { d.hashed("file://"+filepath.Join(d.EvidenceRoot, "a.txt"), "a") }, pic.EvidenceFailed, "escapes"},
		"no root":                     {func(d *draft) { d.hashed("file://a.txt", "a"); d.OpenEvidence = nil }, pic.EvidenceFailed, "no folder"},
		"signature for no provenance": {func(d *draft) { d.editEvidence("id", strings.ToUpper) }, pic.VerifierFailed, "high-impact"},
		"signature without padding":   {respelled(func(s string) string { return s[:86] }), pic.EvidenceFailed, "base64"},
		"signature with more padding": {respelled(func(s string) string { return s + "=" }), pic.EvidenceFailed, "base64"},
		"signature with a newline":    {respelled(func(s string) string { return s[:8] + "\n" + s[8:] }), pic.EvidenceFailed, "base64"},
		"signature with a space":      {respelled(func(s string) string { return " " + s }), pic.EvidenceFailed, "base64"},
		"signature in URL alphabet":   {respelled(strings.NewReplacer("+", "-", "/", "_").Replace), pic.EvidenceFailed, "base64"},
		"revoked in a flat keyring":   {func(d *draft) { d.keyring(`{"k":"%x","revoked_keys":[" k"]}`, public) }, pic.EvidenceFailed, "revoked"},
		"key that expires just now": {func(d *draft) {
			d.keyring(`{"trusted_keys":{"k":{"public_key":"%x","expires_at":"2027-01-01"}}}`, public)
		}, pic.EvidenceFailed, "expired"},
		"legacy JSON with a duplicate":    {func(d *draft) { d.sign(`{"a":1,"a":2}`, `{"a":1,"a":2}`) }, "", ""},
		"payload nested too deep":         {func(d *draft) { d.sign(strings.Repeat("[", 300), strings.Repeat("[", 300)) }, pic.EvidenceFailed, "nesting"},
		"attestation in its last instant": {func(d *draft) { d.attest("expires_at", j(`"2027-01-01T01:00:00.0+01:00"`)) }, "", ""},
		"attestation without a clock":     {func(d *draft) { d.attest("expires_at", j(`"2099-01-01T00:00:00Z"`)); d.Clock = nil }, pic.EvidenceFailed, "expired"},
		"attestation with a short hour":   {func(d *draft) { d.attest("expires_at", j(`"2099-01-01T1:00:00Z"`)) }, pic.EvidenceFailed, "RFC 3339"},
		"attestation with null intent":    {func(d *draft) { d.attest("intent_digest", j(`null`)) }, pic.EvidenceFailed, "intent_digest"},
		"attestation with null version":   {func(d *draft) { d.sign(`{"attestation_version":null}`, `{"attestation_version":null}`) }, pic.EvidenceFailed, "attestation_version"},
		"attestation that grows past the limit": {func(d *draft) {
			payload := `{"attestation_version":"PIC-ATT/1.0","a":[` + strings.Repeat("1e20,", 1000) + `0]}`
			d.sign(payload, j("%s", payload).String())
		}, pic.EvidenceFailed, "canonical attestation"},
		"attestation without a tool": {func(d *draft) { d.attest("tool", jcs.Value{}) }, pic.EvidenceFailed, "tool"},
	} {
		d := newDraft(t)
		c.change(d)
		if _, err := pic.Verify(d.proposal, d.Options); codeOf(t, err) != c.code || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v, want %s about %s", name, err, c.code, c.says)
		}
	}
}

func TestEvidenceFilesStayInTheRootAndNeverBlock(t *testing.T) {
	d, outside := newDraft(t), filepath.Join(t.TempDir(), "secret")
	testkit.Check(t, os.WriteFile(outside, []byte("a"), 0o600))
	if err := errors.Join(os.Symlink(outside, filepath.Join(d.EvidenceRoot, "link")), exec.Command("mkfifo", filepath.Join(d.EvidenceRoot, "pipe")).Run()); err != nil {
		t.Skip("needs links and pipes:", err)
	}
	for name, says := range map[string]string{"link": "escapes", "pipe": "regular file"} {
		d.hashed("file://"+name, "a")
		if _, err := pic.Verify(d.proposal, d.Options); codeOf(t, err) != pic.EvidenceFailed || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestKeyringForms(t *testing.T) {
	der, err := x509.MarshalPKIXPublicKey(public)
	testkit.Check(t, err)
	for _, key := range []string{
		string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})), " 0x" + strings.ToUpper(hex.EncodeToString(public)),
		base64.StdEncoding.EncodeToString(public), base64.RawURLEncoding.EncodeToString(public),
	} {
		for _, form := range []string{`{" k ":%s}`, `{"trusted_keys":{"k":{"public_key":%s,"expires_at":"2027-01-01T00:00:01"}},"revoked_keys":null}`} {
			d := newDraft(t)
			d.keyring(form, jcs.String(key))
			if _, err := pic.Verify(d.proposal, d.Options); err != nil {
				t.Errorf("%s in %s: %v", key, form, err)
			}
		}
	}
	for keyring, says := range map[string]string{
		`[]`: "object", `{"k":"abc"}`: "Ed25519", `{"revoked_keys":"k"}`: "list", `{"k":"01` + strings.Repeat("00", 31) + `"}`: "order",
		fmt.Sprintf(`{"k":"%x"," k":"%[1]x"}`, public): "repeated", fmt.Sprintf(`{"k":{"public_key":"%x","expires_at":"soon"}}`, public): "ISO 8601",
	} {
		if _, err := pic.ParseKeyring([]byte(keyring)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %s", keyring, err, says)
		}
	}
}

func TestGuard(t *testing.T) {
	d := newDraft(t)
	d.Policy = &pic.Policy{ImpactByTool: map[string]string{"pay": "money"}, RequireProposal: []string{}}
	for _, c := range []struct {
		tool      string
		arguments jcs.Value
		code      pic.Code
	}{
		{"pay", j(`{"amount":1.0,"__pic":%s,"__pic_request_id":"r"}`, d.proposal), ""},
		{"pay", j(`{"amount":2,"__pic":%s}`, d.proposal), pic.ArgBindingMismatch},
		{"pay", j(`{"amount":1,"request_id":"r","__pic":%s}`, d.proposal), pic.ArgBindingMismatch},
		{"refund", j(`{"amount":1,"__pic":%s}`, d.proposal), pic.ToolBindingMismatch},
		{"pay", j(`{"amount":1,"__pic":null}`), pic.InvalidRequest},
		{"read", j(`{"__pic":"yes"}`), pic.InvalidRequest},
		{"read", j(`{"a":1,"a":2,"__pic":%s}`, d.proposal), pic.SchemaInvalid},
		{"read", j(`{}`), ""},
	} {
		live, proposal := pic.Separate(c.arguments)
		if _, err := pic.Guard(c.tool, proposal, live, d.Options); codeOf(t, err) != c.code || strings.Contains(live.String(), "__pic") {
			t.Errorf("%s %s: got %v, want %s", c.tool, c.arguments, err, c.code)
		}
	}
}

// FuzzVerify checks that nothing of high impact passes without the one signature that exists.
func FuzzVerify(f *testing.F) {
	d := newDraft(f)
	signature := slices.Collect(d.proposal.Get("evidence").Elements())[0].Get("signature").String()[:85]
	f.Add(d.proposal.AppendTo(nil))
	d.hashed("file://a.txt", "a")
	f.Add(d.proposal.AppendTo(nil))
	d.Impact = "money"
	f.Fuzz(func(t *testing.T, input []byte) {
		proposal, _ := jcs.SafeLiterals.Parse(input)
		if _, err := pic.Verify(proposal, d.Options); codeOf(t, err) == "" && !strings.Contains(proposal.String(), signature) {
			t.Fatalf("allowed %s", proposal)
		}
	})
}
