package policy

import (
	"bytes"
	"strings"

	"cel.dev/cel-go/common/types"
	"go.yaml.in/yaml/v3"

	"github.com/tallystick-project/tallystick/internal/textfile"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

// MaxSize is the longest policy or probe file, in bytes.
const MaxSize = 4 << 20

// Parse reads a policy. Errors, of type [*Error], call it by name, and relative
// paths in it start from name's directory, so give name in full.
func Parse(name string, data []byte) (*Policy, error) {
	r, root := open(name, data)
	top := r.mapping(root, "a policy", "default", "rules")
	p := newPolicy(data, Ask)
	if top.has("default") {
		p.fallback.Decision = top.decision("default")
	}
	for _, node := range top.list("rules") {
		m := r.mapping(node, "a rule", "tool", "when", "impact", "decision", "require_proposal", "observe", "expect", "independent")
		rule := m.rule()
		if !m.has("decision") {
			m.fail(m.line, "the rule has no `decision`: write allow, deny or ask")
		}
		if r.err != nil {
			break
		}
		rule.Decision = m.decision("decision")
		m.checkEstablishable(rule)
		p.rules = append(p.rules, rule)
	}
	if r.err != nil {
		return nil, r.err
	}
	return p, nil
}

// ParseProbes reads what an independent observer looks at: a list `probes` of
// rules with only `tool`, `when`, `observe` and `expect`. They decide nothing,
// so each is a denial, and the default has no probe.
func ParseProbes(name string, data []byte) (*Policy, error) {
	r, root := open(name, data)
	p := newPolicy(data, Deny)
	for _, node := range r.mapping(root, "a probe file", "probes").list("probes") {
		m := r.mapping(node, "a probe", "tool", "when", "observe", "expect")
		rule := m.rule()
		if rule.Observe == nil || rule.Observe.Kind == Remote {
			m.fail(m.line, "a probe needs an `observe` with file, http or command")
		}
		if r.err != nil {
			break
		}
		m.checkObserved(rule, "before", "after")
		p.rules = append(p.rules, rule)
	}
	if len(p.rules) == 0 {
		r.fail(0, "the file lists no probes")
	}
	if r.err != nil {
		return nil, r.err
	}
	return p, nil
}

func newPolicy(data []byte, otherwise Decision) *Policy {
	return &Policy{hash: jcs.Sum(data), fallback: &Rule{Impact: DefaultImpact, Decision: otherwise, Independent: true}}
}

func open(name string, data []byte) (*reader, *yaml.Node) {
	r := &reader{file: name}
	text, err := textfile.ReadAll(bytes.NewReader(data), MaxSize)
	if err != nil || len(data) > MaxSize {
		r.fail(0, "the file is larger than the limit of %d MiB", MaxSize>>20)
		return r, &yaml.Node{}
	}
	return r, r.document(text)
}

func (m mapping) decision(key string) Decision {
	decision := Decision(m.text(key))
	if decision != Allow && decision != Deny && decision != Ask {
		m.reject(key, "write allow, deny or ask, not %.64q", decision)
	}
	return decision
}

func (m mapping) rule() *Rule {
	rule := &Rule{
		Line: m.line, Impact: DefaultImpact, Decision: Deny,
		RequireProposal: m.flag("require_proposal", false), Independent: m.flag("independent", true),
	}
	if !m.has("tool") {
		m.fail(m.line, "the rule has no `tool`: write a name, a glob such as \"read_*\", or a list of them")
		return rule
	}
	rule.Tools = m.texts("tool")
	for _, glob := range rule.Tools {
		// A list in the wrong form would match nothing, and a deny would be lost in silence.
		bare := m.entries["tool"].Kind == yaml.ScalarNode && m.entries["tool"].Style == 0 && !strings.Contains(glob, "{")
		if bare && strings.ContainsAny(glob, " ,|") || strings.Contains(glob, ", ") || strings.ContainsAny(glob, "“”‘’\u00a0") {
			m.reject("tool", "%.64q is not a tool's name: write a list as [a, b], with plain quotes and spaces", glob)
		}
		compiled, err := trust.CompileGlob(glob)
		if err != nil {
			m.reject("tool", "%v", err)
		}
		rule.globs = append(rule.globs, compiled)
	}
	if m.has("impact") {
		rule.Impact = m.text("impact")
	}
	if when := m.expression("when", types.BoolType); when != nil {
		rule.When = &Predicate{expression: when}
	}
	if m.has("observe") {
		rule.Observe = m.observe(m.entries["observe"])
	}
	if expect := m.expression("expect", types.BoolType); expect != nil {
		rule.Expect = &Predicate{expression: expect, needsAfter: rule.Observe != nil}
	}
	return rule
}

// expression returns nil if the key is absent or its value is at fault.
func (m mapping) expression(key string, want *types.Type) *expression {
	if source := m.text(key); source != "" {
		return m.compile(key, source, want)
	}
	return nil
}

func (m mapping) compile(key, source string, want *types.Type) *expression {
	e, err := compile(source, want)
	switch {
	case err != nil:
		m.reject(key, "%v", err)
	case key != "expect" && len(e.observes) > 0:
		m.reject(key, "this is evaluated before the call, so it cannot read `observation`")
	default:
		return e
	}
	return nil
}
