package evidence

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/pic"
)

// A Context is what a gate states about a call. This file alone knows where it is written.
//
// It is the call's declaration, unless the agent brought a PIC proposal. The
// proposal is then the declaration, and as it has no room, the context stands in the tool call.
type Context struct {
	Server    string
	Impact    string // as the policy rates the call
	Rule      int    // the policy's line; 0 for its default
	Intent    string // the agent's own words
	Continues string // for a later round, the authorization_id of the first
	Proposal  jcs.Value
}

// readContext takes the members of the tool call other than its name and arguments.
func readContext(declaration jcs.Value, inToolCall []jcs.Member) Context {
	var c Context
	for name, value := range declaration.Members() {
		c.set(name, value)
	}
	if pic.IsProposal(declaration) {
		c.Proposal = declaration
	}
	for _, m := range inToolCall {
		if m.Name != "intent" && !c.Proposal.IsZero() || m.Name == "server" && c.Server == "" {
			c.set(m.Name, m.Value)
		}
	}
	return c
}

func (c *Context) set(name string, value jcs.Value) {
	switch name {
	case "server":
		c.Server = value.TextOrEmpty()
	case "impact":
		c.Impact = value.TextOrEmpty()
	case "rule":
		line, _ := value.Int()
		c.Rule = int(max(line, 0))
	case "intent":
		c.Intent = value.TextOrEmpty()
	case "continues":
		c.Continues = value.TextOrEmpty()
	}
}

// Declare returns the declaration and the tool call that state this context. What is zero is left out.
func (c Context) Declare(toolCall jcs.Value) (declaration, declaredCall jcs.Value) {
	var rule jcs.Value
	if c.Rule != 0 {
		rule = jcs.Int(int64(c.Rule))
	}
	members := []jcs.Member{
		jcs.M("server", optional(c.Server)),
		jcs.M("impact", optional(c.Impact)),
		jcs.M("rule", rule),
		jcs.M("continues", optional(c.Continues)),
	}
	if c.Proposal.IsZero() {
		return jcs.Object(append(members, jcs.M("intent", optional(c.Intent)))...), toolCall
	}
	for _, m := range members {
		toolCall = toolCall.With(m.Name, m.Value)
	}
	return c.Proposal, toolCall
}

// Extra returns the members of the tool call that no other field shows, such as a later round's answers.
func (c *Call) Extra() jcs.Value {
	extra := c.ToolCall.With("name", jcs.Value{}).With("arguments", jcs.Value{})
	_, extra = Context{Proposal: c.Proposal}.Declare(extra) // an empty context takes the stated one out
	if extra.Equal(jcs.Object()) {
		return jcs.Value{}
	}
	return extra
}

// optional leaves an empty string out of an object.
func optional(s string) jcs.Value {
	if s == "" {
		return jcs.Value{}
	}
	return jcs.String(s)
}

// CheckContext returns an error unless the call states its context exactly as [Context.Declare] would.
func (c *Call) CheckContext() error {
	declaration, toolCall := c.Declare(c.ToolCall)
	known := []string{"server", "impact", "rule", "intent", "continues"}
	for name := range c.Declaration.Members() {
		if c.Proposal.IsZero() && !slices.Contains(known, name) {
			return fmt.Errorf("its declaration has the member %.80q", name)
		}
	}
	if !declaration.Equal(c.Declaration) || !toolCall.Equal(c.ToolCall) {
		return errors.New("its server, intent or rule is of the wrong type")
	}
	return nil
}
