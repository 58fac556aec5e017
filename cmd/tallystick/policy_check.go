package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
)

func (a *app) policyCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Validate a policy, and explain which rule a call meets",
		Long: `Validate a policy and list its rules. With no file, check the state directory's;
- is standard input. With --tool, explain what a gate would do with that call
instead. Nothing is run, probed or logged. Exit 2 if the policy has a fault.`,
		Example: `  tallystick policy check
  tallystick policy check --tool write_file --args '{"path": "/srv/docs/a.md"}'
  tallystick policy check draft.yaml --tool pay --args @payment.json --format json`,
		Args: cobra.MaximumNArgs(1),
	}
	format := formatFlag(cmd)
	tool := cmd.Flags().String("tool", "", "the `name` of the tool that is called")
	arguments := cmd.Flags().String("args", "{}", "the call's arguments, as `JSON` or @FILE")
	declaration := cmd.Flags().String("declaration", "{}", "what `JSON` or @FILE the call declares, such as {\"server\": \"files\"} or a PIC proposal")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *tool == "" && (cmd.Flags().Changed("args") || cmd.Flags().Changed("declaration")) {
			return withHint(errors.New("the call has no tool"), "add --tool NAME")
		}
		name, p, err := a.policyToCheck(args)
		if err != nil {
			return err
		}
		for _, rule := range p.Unreachable() {
			fmt.Fprintf(a.stderr, "%s no call can meet %v, because earlier rules take all its tools\n", display.Caution.Paint(a.stderr, "warning:"), rule)
		}
		if *tool == "" {
			return a.listRules(name, p, *format)
		}
		call := policy.Call{Tool: *tool}
		if call.Args, err = a.objectFlag("--args", *arguments); err != nil {
			return err
		}
		if call.Declaration, err = a.objectFlag("--declaration", *declaration); err != nil {
			return err
		}
		return a.explainRuling(p.Decide(call), *format)
	}
	return cmd
}

func (a *app) policyToCheck(args []string) (name string, p *policy.Policy, err error) {
	switch {
	case len(args) == 0:
		dir, err := a.stateDir()
		if err != nil {
			return "", nil, err
		}
		name = dir.PolicyPath()
	case args[0] == "-":
		data, err := a.readInput("-")
		if err == nil {
			p, err = policy.Parse("stdin", data)
		}
		return "stdin", p, err
	default:
		name = args[0]
	}
	p, err = statedir.ReadPolicy(name, policy.Parse)
	return name, p, err
}

// objectFlag reads a JSON object that is given in place or as @FILE.
func (a *app) objectFlag(flag, text string) (v jcs.Value, err error) {
	if path, ok := strings.CutPrefix(text, "@"); ok {
		v, err = a.readJSON(path, jcs.SafeIntegers)
	} else {
		v, err = jcs.Parse([]byte(text))
	}
	if err == nil && v.Kind() != jcs.KindObject {
		err = errors.New("not a JSON object")
	}
	if err != nil {
		return v, withHint(fmt.Errorf("%s: %w", flag, err), `give an object such as '{"path": "/srv/a"}', or @FILE`)
	}
	return v, nil
}

// A ruleView is a rule as `policy check` prints it.
type ruleView struct {
	Line            int             `json:"line"` // 0 for the default
	Tools           []string        `json:"tools,omitempty"`
	When            string          `json:"when,omitzero"`
	Decision        policy.Decision `json:"decision"`
	Impact          string          `json:"impact"`
	RequireProposal bool            `json:"require_proposal,omitzero"`
	Observe         policy.Kind     `json:"observe,omitzero"`
	Expect          string          `json:"expect,omitzero"`
	Independent     bool            `json:"independent"`
}

func viewRule(rule *policy.Rule) ruleView {
	view := ruleView{
		Line: rule.Line, Tools: rule.Tools, Decision: rule.Decision, Impact: rule.Impact,
		RequireProposal: rule.RequireProposal, Independent: rule.Independent,
	}
	if rule.When != nil {
		view.When = strings.TrimSpace(rule.When.String())
	}
	if rule.Observe != nil {
		view.Observe = rule.Observe.Kind
	}
	if rule.Expect != nil {
		view.Expect = strings.TrimSpace(rule.Expect.String())
	}
	return view
}

func (a *app) listRules(name string, p *policy.Policy, format string) error {
	table := display.NewTable("LINE", "TOOL", "DECISION", "IMPACT", "OBSERVE", "WHEN")
	for _, rule := range append(p.Rules(), p.Default()) {
		view := viewRule(rule)
		if format == formatJSON {
			if err := printJSON(a.stdout, view); err != nil {
				return err
			}
			continue
		}
		line, tools := strconv.Itoa(view.Line), display.Abridge(strings.Join(view.Tools, ", "), 40)
		if rule == p.Default() {
			line, tools = "", "(any other)"
		}
		table.AddText(line, tools, string(view.Decision), view.Impact, string(view.Observe), display.Abridge(view.When, 60))
	}
	if format == formatJSON {
		return nil
	}
	if err := table.Flush(a.stdout); err != nil {
		return err
	}
	return a.printValid(name)
}

func (a *app) printValid(name string) error {
	_, err := fmt.Fprintf(a.stdout, "%s is valid.\n", display.Line(name))
	return err
}

func (a *app) explainRuling(ruling policy.Ruling, format string) error {
	type miss struct {
		Line  int    `json:"line"`
		Cause string `json:"cause"`
	}
	view := struct {
		ruleView
		Cause  string `json:"cause,omitzero"`
		Missed []miss `json:"missed,omitempty"`
	}{ruleView: viewRule(ruling.Rule)}
	var text strings.Builder
	for _, m := range ruling.Missed {
		cause := "its `when` is false"
		if m.Err != nil {
			cause = "its `when` cannot be decided: " + m.Err.Error()
		}
		view.Missed = append(view.Missed, miss{m.Rule.Line, cause})
		fmt.Fprintf(&text, "not %v: %s\n", m.Rule, display.Line(cause))
	}
	why := "by " + ruling.Rule.String()
	if ruling.Cause != nil {
		view.Cause = ruling.Cause.Error()
		why = "because " + view.Cause
	}
	if format == formatJSON {
		return printJSON(a.stdout, view)
	}
	fmt.Fprintf(&text, "%s, %s\n", view.Decision, display.Line(why))
	for _, detail := range [][2]string{{"when", view.When}, {"impact", view.Impact}, {"observe", string(view.Observe)}, {"expect", view.Expect}} {
		if detail[1] != "" {
			fmt.Fprintf(&text, "  %-8s %s\n", detail[0], display.Line(detail[1]))
		}
	}
	if view.RequireProposal {
		text.WriteString("  It is refused unless it brings a PIC proposal.\n")
	}
	_, err := fmt.Fprint(a.stdout, text.String())
	return err
}
