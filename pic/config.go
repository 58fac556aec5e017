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
	isPunctuation := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	wellSpelled := func(written string) bool {
		meant := strings.ToLower(norm.NFKC.String(written))
		meant = strings.TrimFunc(meant, isPunctuation)
		return isHigh(written) || !isHigh(meant)
	}
	impact := shape.String().And(shape.Matching("spelled as PIC does, in plain lowercase letters alone", wellSpelled))
	rule := shape.Map(nil).And(
		shape.Given("impact_by_tool", shape.Map(impact)),
		shape.Given("require_pic_for_impacts", shape.Array(impact)),
		shape.Given("require_evidence_for_impacts", shape.Array(impact)))
	if err := rule(file); err != nil {
		return nil, fmt.Errorf("not a PIC policy: %w", err)
	}
	var p Policy
	err = json.Unmarshal(data, &p)
	return &p, err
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

// requires reports whether impact is in the list. An empty list stands for the high impacts.
func requires(list []string, impact string) bool {
	if len(list) == 0 {
		return isHigh(impact)
	}
	return slices.Contains(list, impact)
}
