package mcp

import (
	"log/slog"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/policy"
)

func TestDraftGivesEachToolItsOwnRuleAndAllowsNothing(t *testing.T) {
	text := rapid.OneOf(rapid.StringN(1, 20, -1), rapid.StringOfN(rapid.RuneFrom([]rune("a*?[]{},!-\\\"'#: \n\r\u0085\u2028\uFEFF\uFFFD\uFFFF\x00")), 1, 8, -1))
	rapid.Check(t, func(t *rapid.T) {
		var tools []Tool
		for _, name := range rapid.SliceOfNDistinct(text, 1, 5, rapid.ID).Draw(t, "names") {
			tool := Tool{Name: name, Description: text.Draw(t, "description")}
			tool.Annotations.ReadOnly = true
			tools = append(tools, tool)
		}
		p, err := policy.Parse("draft", []byte(Draft(tools)))
		if err != nil {
			t.Fatalf("%v in\n%s", err, Draft(tools))
		}
		unmet := p.Rules()
		for _, tool := range tools {
			switch rule, _ := p.Match(policy.Call{Tool: tool.Name}); {
			case rule.Decision == policy.Ask && rule == p.Default():
			case rule.Decision == policy.Ask && len(unmet) > 0 && rule == unmet[0]:
				unmet = unmet[1:]
			default:
				t.Fatalf("%q meets %v in\n%s", tool.Name, rule, Draft(tools))
			}
		}
		if len(unmet) > 0 {
			t.Fatalf("no tool meets %v in\n%s", unmet[0], Draft(tools))
		}
	})
}

func TestListToolsOfRealServers(t *testing.T) {
	j := newJournal(t)
	servers := []Server{Command{Args: j.command()}}
	for _, modern := range []bool{false, true} {
		upstream, err := NewUpstream(serveSDK(t, j, modern), nil)
		testkit.Check(t, err)
		servers = append(servers, upstream)
	}
	for _, server := range servers {
		tools, err := ListTools(t.Context(), server, "test", slog.New(slog.DiscardHandler))
		testkit.Check(t, err)
		equal(t, len(tools), 6)
	}
}

func TestNamesTellServersApartAndKeepTheirSecrets(t *testing.T) {
	seen := map[string]bool{}
	for command, label := range map[string]string{
		"npx -y @scope/server-files /a":  "server-files",
		"npx -y @scope/server-files /b":  "server-files",
		"/opt/db postgres://u:secret@db": "db",
		"uvx --token secret server":      "uvx",
	} {
		name := Command{Args: strings.Fields(command)}.Name()
		got, _, _ := strings.Cut(name, "#")
		equal(t, got, label)
		equal(t, seen[name], false)
		seen[name] = true
	}
}
