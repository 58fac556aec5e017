package hook

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// timeoutMargin puts the agent's timeout, which lets a call through, well after our deadline, which blocks it.
const timeoutMargin = 10 * time.Second

// Settings returns the part of Claude Code's settings.json that runs this command for every tool.
func Settings(command string, args []string, deadline time.Duration) ([]byte, error) {
	type handler struct {
		Type      string   `json:"type"`
		Command   string   `json:"command"`
		Args      []string `json:"args"`
		Timeout   int64    `json:"timeout"`
		OnFailure string   `json:"onFailure"`
	}
	type group struct {
		Matcher string    `json:"matcher"`
		Hooks   []handler `json:"hooks"`
	}
	type events struct {
		PreToolUse, PostToolUse, PostToolUseFailure []group
	}
	run := handler{
		Type:      "command",
		Command:   command,
		Args:      args,
		Timeout:   int64((deadline + timeoutMargin).Seconds()),
		OnFailure: "block",
	}
	everyTool := []group{{Matcher: "*", Hooks: []handler{run}}}
	hooks := events{PreToolUse: everyTool, PostToolUse: everyTool, PostToolUseFailure: everyTool}
	return json.Marshal(map[string]events{"hooks": hooks}, jsontext.WithIndent("  "))
}
