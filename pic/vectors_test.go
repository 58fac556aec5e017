package pic_test

import (
	"encoding/hex"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/pic"
)

// The vectors encode the 0.8.2 rules. These six differ under today's.
var (
	// A matching hash no longer makes provenance trusted.
	nowBlocked = map[string]pic.Code{
		"evidence-hash-allow-001-simple":            pic.VerifierFailed,
		"evidence-hash-allow-002-multiple-hashes":   pic.VerifierFailed,
		"trust-financial_hash_ok-strict-f-verify-t": pic.VerifierFailed,
		"trust-financial_hash_ok-strict-t-verify-t": pic.VerifierFailed,
	}
	// Strict trust is now the default, so these need it turned off.
	nowNotStrict = map[string]bool{"core-allow-002-trusted-money": true, "core-block-002-tool-binding-mismatch": true}
)

type expectation struct {
	ID       string   `json:"id"`
	Expected string   `json:"expected"`
	Code     pic.Code `json:"expected_error_code"`
}

type vector struct {
	expectation
	Input     jsontext.Value `json:"input"`
	Canonical string         `json:"expected_canonical_bytes_hex"`
	SHA256    string         `json:"expected_sha256_hex"`
	Proposal  jsontext.Value `json:"proposal"`
	Keyring   jsontext.Value `json:"embedded_keyring"`
	Options   struct {
		Tool           string `json:"expected_tool"`
		Strict         *bool  `json:"strict_trust"`
		VerifyEvidence bool   `json:"verify_evidence"`
		Root           string `json:"evidence_root_dir"`
	} `json:"options"`
}

// codeOf returns "" for an allowed proposal.
func codeOf(t testing.TB, err error) pic.Code {
	t.Helper()
	if blocked, ok := errors.AsType[*pic.Error](err); ok {
		return blocked.Code
	}
	testkit.Check(t, err)
	return ""
}

func TestVectors(t *testing.T) {
	dir := testkit.Vectors(t, "pic", "conformance")
	var manifest struct {
		Vectors []struct {
			expectation
			File string `json:"file"`
			Mode string `json:"mode"`
		} `json:"vectors"`
	}
	testkit.Check(t, json.Unmarshal(testkit.ReadFile(t, filepath.Join(dir, "manifest.json")), &manifest))
	changed, now := 0, time.Now()
	for _, entry := range manifest.Vectors {
		var v vector
		testkit.Check(t, json.Unmarshal(testkit.ReadFile(t, filepath.Join(dir, entry.File)), &v))
		if entry.Mode == "canonicalization" {
			got, err := jcs.SafeLiterals.Parse(v.Input)
			if err != nil || v.ID != entry.ID || hex.EncodeToString(got.AppendTo(nil)) != v.Canonical || pic.ArgsDigest(got).String() != v.SHA256 {
				t.Errorf("%s: got %s, %v", entry.ID, got, err)
			}
			continue
		}
		if v.expectation != entry.expectation || (v.Expected == "allow") != (v.Code == "") {
			t.Errorf("%s: the file and the manifest disagree", entry.ID)
		}

		options := pic.Options{
			Tool: v.Options.Tool, UnsafeSkipEvidence: !v.Options.VerifyEvidence, UnsafeTrustDeclared: v.Options.Strict != nil && !*v.Options.Strict,
			OpenEvidence: statedir.PICFiles{EvidenceRoot: filepath.Join(dir, "..", v.Options.Root)}.OpenEvidence,
			Clock:        func() time.Time { return now },
		}
		if code, ok := nowBlocked[v.ID]; ok {
			v.Code, changed = code, changed+1
		} else if nowNotStrict[v.ID] {
			options.UnsafeTrustDeclared, changed = true, changed+1
		}
		var err error
		if v.Keyring != nil {
			options.Keyring, err = pic.ParseKeyring(v.Keyring)
			testkit.Check(t, err)
		}
		proposal, _ := jcs.SafeLiterals.Parse(v.Proposal)
		if _, err = pic.Verify(proposal, options); codeOf(t, err) != v.Code {
			t.Errorf("%s: got %v, want %q", v.ID, err, v.Code)
		}
	}
	if len(manifest.Vectors) != 72 || changed != 6 {
		t.Errorf("ran %d of 72 vectors, %d of 6 with a changed expectation", len(manifest.Vectors), changed)
	}
}

func TestCanonicalFormsBeyondTheVectors(t *testing.T) {
	for input, want := range map[string]string{
		`"\ud800"`:                "",
		`"e\u0301"`:               "\"e\u0301\"",
		`0.30000000000000004440`:  "0.30000000000000004",
		`4.9406564584124654e-324`: "5e-324",
		`2.2250738585072009e-308`: "2.225073858507201e-308",
		`1.7976931348623157e+308`: "1.7976931348623157e+308",
		`333333333.33333329`:      "333333333.3333333",
		`9007199254740993.0`:      "9007199254740992",
		`9007199254740992`:        "",
	} {
		if got, err := jcs.SafeLiterals.Parse([]byte(input)); got.String() != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %s, %v", input, got, err)
		}
	}
}
