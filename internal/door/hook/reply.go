package hook

import (
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/internal/display"
)

// exitBlock is the one exit code that stops a call.
const exitBlock = 2

// A Reply is the hook's answer to the agent. The zero value raises no objection.
type Reply struct {
	objection string
	output    output
}

type output struct {
	Event    string `json:"hookEventName"`
	Decision string `json:"permissionDecision,omitzero"`
	Reason   string `json:"permissionDecisionReason,omitzero"`
	Context  string `json:"additionalContext,omitzero"`
}

// Block stops a call because of a failure of ours.
func Block(err error) Reply {
	return deny(fmt.Sprintf("Tallystick blocked this call because it could not check it: %v\nThe call did not run. Tell the user, who has to put this right.", err))
}

// deny says so both by exit code and in JSON, so that a wrapper that loses one still blocks.
func deny(reason string) Reply {
	return Reply{reason, output{Event: preToolUse, Decision: "deny", Reason: reason}}
}

// Send writes the reply, and returns the code to exit with.
func (r Reply) Send(stdout, stderr io.Writer) (exit int) {
	if r.objection != "" {
		exit = exitBlock
		fmt.Fprintln(stderr, display.Block(r.objection))
	}
	if r.output != (output{}) {
		if json.MarshalWrite(stdout, map[string]output{"hookSpecificOutput": r.output}, jsontext.AllowInvalidUTF8(true)) != nil {
			return exitBlock
		}
		fmt.Fprintln(stdout)
	}
	return exit
}
