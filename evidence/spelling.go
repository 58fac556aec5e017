package evidence

import (
	"slices"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/jcs"
)

// spelledMembers are the members of a tool call that reach the tool as the agent wrote them.
var spelledMembers = []string{"arguments", "inputResponses"}

// NewToolCall returns a tool call that holds the agent's member order and digits too.
// All but the name may be absent. docs/spelling.md has the format.
func NewToolCall(name string, arguments, inputResponses jcs.Exact, requestState jcs.Value) jcs.Value {
	var spelling jcs.Value
	if arguments.Spelling != "" || inputResponses.Spelling != "" {
		spelling = jcs.Object(
			jcs.M("arguments", optional(arguments.Spelling)),
			jcs.M("inputResponses", optional(inputResponses.Spelling)))
	}
	return jcs.Object(
		jcs.M("name", jcs.String(name)),
		jcs.M("arguments", arguments.Value),
		jcs.M("inputResponses", inputResponses.Value),
		jcs.M("requestState", requestState),
		jcs.M("spelling", spelling))
}

// Exact returns a member of the tool call, such as "arguments", with its spelling.
func (c *Call) Exact(member string) jcs.Exact {
	exact := jcs.Exact{Value: c.Arguments, Spelling: c.spelling.Get(member).TextOrEmpty()}
	if member != "arguments" {
		exact.Value = c.ToolCall.Get(member)
	}
	return exact
}

// Raw returns a member of the tool call as compact JSON, in the agent's member order and digits.
// If the spelling does not fit, which makes the call invalid, it is in canonical form.
func (c *Call) Raw(member string) []byte {
	exact := c.Exact(member)
	if raw, err := exact.AppendJSON(nil); err == nil {
		return raw
	}
	return exact.Value.AppendTo(nil)
}

// CheckSpelling refuses a spelling that does not fit its value, which could otherwise
// tell the tool one number and a reader of the arguments another.
func (c *Call) CheckSpelling() error {
	if c.spelling.IsZero() {
		return nil
	}
	if c.spelling.Kind() != jcs.KindObject {
		return invalid(bridge.ToolCallMalformed, "tool_call.spelling must be an object")
	}
	for member := range c.spelling.Members() {
		exact := c.Exact(member)
		if !slices.Contains(spelledMembers, member) || exact.Spelling == "" {
			return invalid(bridge.ToolCallMalformed, "tool_call.spelling must map some of %q to strings", spelledMembers)
		}
		if err := exact.Check(); err != nil {
			return invalid(bridge.ToolCallMalformed, "the spelling of %s does not fit: %v", member, err)
		}
	}
	return nil
}
