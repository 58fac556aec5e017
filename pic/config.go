package pic

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/unicode/norm"

	"github.com/tallystick-project/tallystick/internal/shape"
	"github.com/tallystick-project/tallystick/internal/textfile"
	"github.com/tallystick-project/tallystick/jcs"
)

// A Policy is pic_policy.json. An empty list stands for the three high impacts.
// With a nil Policy no tool is rated, and neither a proposal nor evidence is required.
type Policy struct {
	ImpactByTool    map[string]string `json:"impact_by_tool"`
	RequireProposal []string          `json:"require_pic_for_impacts"`
	RequireEvidence []string          `json:"require_evidence_for_impacts"`
}

func parsePolicy(data []byte) (*Policy, error) {
	file, err := jcs.Parse(data)
	if err != nil {
		return nil, err
	}
	// Any word may be an impact, but "Money" would quietly rate a payment as harmless.
	impact := shape.String().And(shape.Matching("spelled as PIC does, in plain lowercase letters alone", func(s string) bool {
		meant := strings.TrimFunc(strings.ToLower(norm.NFKC.String(s)), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		return isHigh(s) || !isHigh(meant)
	}))
	rule := shape.Map(nil).And(
		shape.Given("impact_by_tool", shape.Map(impact)),
		shape.Given("require_pic_for_impacts", shape.Array(impact)),
		shape.Given("require_evidence_for_impacts", shape.Array(impact)))
	if err := rule(file); err != nil {
		return nil, fmt.Errorf("not a PIC policy: %w", err)
	}
	var p Policy
	return &p, json.Unmarshal(data, &p)
}

func (p *Policy) impactOf(tool string) string {
	if p == nil {
		return ""
	}
	return p.ImpactByTool[tool]
}

// RequiresProposal reports whether the policy rates this tool at an impact that needs one.
func (p *Policy) RequiresProposal(tool string) bool {
	impact := p.impactOf(tool)
	return impact != "" && requires(p.RequireProposal, impact)
}

func requires(list []string, impact string) bool {
	return slices.Contains(list, impact) || len(list) == 0 && isHigh(impact)
}

// Files say where PIC's configuration is. Each file is the first of: the one named
// here, the one that PIC_KEYS_PATH or PIC_POLICY_PATH names, and PIC's usual name in Dir.
type Files struct {
	Keyring, Policy string
	// Dir is searched for pic_keys.json, pic_policy.json and pic_policy.local.json.
	// Choose a folder that the agent cannot write to.
	Dir string
}

// Load returns options with the keyring and the policy, where there are any. A file that was named must exist.
func (f Files) Load() (o Options, err error) {
	if o.Keyring, err = load(ParseKeyring, cmp.Or(f.Keyring, os.Getenv("PIC_KEYS_PATH")), f.Dir, "pic_keys.json"); err != nil {
		return Options{}, err
	}
	o.Policy, err = f.LoadPolicy()
	return o, err
}

// LoadPolicy returns the policy alone, or nil if there is none.
func (f Files) LoadPolicy() (*Policy, error) {
	return load(parsePolicy, cmp.Or(f.Policy, os.Getenv("PIC_POLICY_PATH")), f.Dir, "pic_policy.json", "pic_policy.local.json")
}

func load[T any](parse func([]byte) (*T, error), path, dir string, usualNames ...string) (*T, error) {
	for _, name := range usualNames {
		if path == "" && dir != "" {
			if _, err := os.Stat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
				path = filepath.Join(dir, name)
			}
		}
	}
	if path == "" {
		return nil, nil
	}
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	parsed, err := parse(data)
	if refusal, ok := errors.AsType[*jcs.Error](err); ok {
		return nil, fmt.Errorf("%s:%d: %w", path, refusal.Line(data), err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}
