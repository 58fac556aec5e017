package pic

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/unicode/norm"

	"github.com/tallystick-project/tallystick/internal/shape"
	"github.com/tallystick-project/tallystick/jcs"
)

// A Policy is pic_policy.json. An empty list stands for the three high impacts.
// With a nil Policy no tool is rated, and neither a proposal nor evidence is required.
type Policy struct {
	ImpactByTool    map[string]string `json:"impact_by_tool"`
	RequireProposal []string          `json:"require_pic_for_impacts"`
	RequireEvidence []string          `json:"require_evidence_for_impacts"`
}

// ParsePolicy reads pic_policy.json.
func ParsePolicy(data []byte) (*Policy, error) {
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
