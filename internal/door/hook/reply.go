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
	objection string // for standard error; if set, the hook exits with exitBlock
	output    output // for standard output
}

type output struct {
	Event    string `json:"hookEventName"`
	Decision string `json:"permissionDecision,omitzero"`
	Reason   string `json:"permissionDecisionReason,omitzero"`
	Context  string `json:"additionalContext,omitzero"`
}

// Block stops a call because of a failure of ours.
func Block(err error) Reply {
	return deny(fmt.Sprintf("Tallystick blocked this call because it could not check it: %v\n"+
		"The call did not run. Tell the user, who has to put this right.", err))
}

// deny refuses a call both by exit code and in JSON, so that a wrapper that loses one of them still blocks it.
func deny(reason string) Reply {
	return Reply{objection: reason, output: output{Event: preToolUse, Decision: "deny", Reason: reason}}
}

// Send writes the reply, and returns the code to exit with.
func (r Reply) Send(stdout, stderr io.Writer) (exit int) {
	if r.objection != "" {
		exit = exitBlock
		fmt.Fprintln(stderr, display.Block(r.objection))
	}
	if r.output != (output{}) {
		body := map[string]output{"hookSpecificOutput": r.output}
		if err := json.MarshalWrite(stdout, body, jsontext.AllowInvalidUTF8(true)); err != nil {
			return exitBlock
		}
		fmt.Fprintln(stdout)
	}
	return exit
}
