package pic_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/pic"
)

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	testkit.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func emptyFiles(t *testing.T) pic.Files {
	t.Setenv("PIC_KEYS_PATH", "")
	t.Setenv("PIC_POLICY_PATH", "")
	return pic.Files{Dir: t.TempDir()}
}

func TestPolicySearchOrder(t *testing.T) {
	files := emptyFiles(t)
	if o, err := files.Load(); err != nil || o.Policy != nil || o.Keyring != nil {
		t.Fatalf("with no files: %+v, %v", o, err)
	}
	for _, name := range []string{"pic_policy.local.json", "pic_policy.json", "variable", "named"} { // each beats the last
		switch path := write(t, files.Dir, name, fmt.Sprintf(`{"impact_by_tool":{"from":%q}}`, name)); name {
		case "variable":
			t.Setenv("PIC_POLICY_PATH", path)
		case "named":
			files.Policy = path
		}
		o, err := files.Load()
		testkit.Check(t, err)
		if got := o.Policy.ImpactByTool["from"]; got != name {
			t.Errorf("read %s, want %s", got, name)
		}
	}
}

func TestPolicyFiles(t *testing.T) {
	files := emptyFiles(t)
	for content, says := range map[string]string{
		"\ufeff{\"impact_by_tool\":{\"pay\":\"money\"}}\r\n":                         "",
		`{"impact_by_tool":{"pay":"money"},"require_pic_for_impacts":null,"note":1}`: "",
		`{"impact_by_tool":{"pay":"Custom"},"require_pic_for_impacts":["Custom"]}`:   "",
		`{"impact_by_tool":{"pay":"Money"}}`:                                         "impact_by_tool.pay must be spelled",
		`{"impact_by_tool":{"pay":null}}`:                                            "impact_by_tool.pay must be a string",
		`{"require_evidence_for_impacts":["money "]}`:                                "require_evidence_for_impacts.0 must be spelled",
		`{"impact_by_tool":{"pay":"money."}}`:                                        "impact_by_tool.pay must be spelled",
		`{"impact_by_tool":{"pay":"ｍｏｎｅｙ"}}`:                                         "impact_by_tool.pay must be spelled",
		`{"require_pic_for_impacts":"money"}`:                                        "must be an array",
		`null`:                                                                       "must be an object",
		"{\"impact_by_tool\":{\n\"pay\":\"money\",\"pay\":\"read\"}}":                "pic_policy.json:2:",
	} {
		write(t, files.Dir, "pic_policy.json", content)
		o, err := files.Load()
		if says == "" && (err != nil || !o.Policy.RequiresProposal("pay")) || says != "" && !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("%s: got %v, want %q", content, err, says)
		}
	}
}

// FuzzKeyring checks that no keyring without the signer's key lets a payment through.
func FuzzKeyring(f *testing.F) {
	d := newDraft(f)
	const other = "3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29"
	f.Add(`{"k":"` + other + `","revoked_keys":["j"]}`)
	f.Add(`{"trusted_keys":{"k":{"public_key":"0x` + other + `","expires_at":"2030-01-01 00:00+0100"}}}`)
	f.Fuzz(func(t *testing.T, file string) {
		options := d.Options
		options.Keyring, _ = pic.ParseKeyring([]byte(file))
		if _, err := pic.Verify(d.proposal, options); codeOf(t, err) != pic.EvidenceFailed {
			t.Fatalf("got %v with %s", err, file)
		}
	})
}
