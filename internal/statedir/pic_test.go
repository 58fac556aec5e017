package statedir_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/internal/testkit"
)

func writeIn(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	testkit.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func emptyFiles(t *testing.T) statedir.PICFiles {
	t.Setenv("PIC_KEYS_PATH", "")
	t.Setenv("PIC_POLICY_PATH", "")
	return statedir.PICFiles{Dir: t.TempDir()}
}

func TestPolicySearchOrder(t *testing.T) {
	files := emptyFiles(t)
	if o, err := files.Load(); err != nil || o.Policy != nil || o.Keyring != nil {
		t.Fatalf("with no files: %+v, %v", o, err)
	}
	for _, name := range []string{"pic_policy.local.json", "pic_policy.json", "variable", "named"} { // each beats the last
		switch path := writeIn(t, files.Dir, name, fmt.Sprintf(`{"impact_by_tool":{"from":%q}}`, name)); name {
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
		writeIn(t, files.Dir, "pic_policy.json", content)
		o, err := files.Load()
		if says == "" && (err != nil || !o.Policy.RequiresProposal("pay")) || says != "" && !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("%s: got %v, want %q", content, err, says)
		}
	}
}
