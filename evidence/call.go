package evidence

import (
	"slices"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trace"
)

// A Call is an object's call group, read once. All of it is only a claim until
// it has been verified. What is missing or of the wrong type reads as zero.
type Call struct {
	Object

	// From the authorization, which a call that waits for a person does not have yet.
	ID                string
	Decision          bridge.Decision
	Authorizer        string
	KeyID             string
	AuthorizedAt      int64
	ExpiresAt         int64
	ToolCallDigest    string
	DeclarationDigest string

	Tool      string
	Arguments jcs.Value // the empty object if the call has none
	Context
}

// Call reads the object's call group.
func (o Object) Call() *Call {
	c := &Call{Object: o, Arguments: jcs.Object()}
	for name, value := range o.Bridge.Get("authorization").Members() {
		switch name {
		case "authorization_id":
			c.ID = value.TextOrEmpty()
		case "decision":
			c.Decision = bridge.Decision(value.TextOrEmpty())
		case "authorizer":
			c.Authorizer = value.TextOrEmpty()
		case "authorizer_key_id":
			c.KeyID = value.TextOrEmpty()
		case "authorized_at":
			c.AuthorizedAt, _ = value.Int()
		case "expires_at":
			c.ExpiresAt, _ = value.Int()
		case "tool_call_digest":
			c.ToolCallDigest = value.TextOrEmpty()
		case "declaration_digest":
			c.DeclarationDigest = value.TextOrEmpty()
		}
	}
	var others []jcs.Member
	for name, value := range o.ToolCall.Members() {
		switch name {
		case "name":
			c.Tool = value.TextOrEmpty()
		case "arguments":
			c.Arguments = value
		default:
			others = append(others, jcs.M(name, value))
		}
	}
	c.Context = readContext(o.Declaration, others)
	return c
}

// Impacts returns the declared impact and, beside a proposal, the policy's. A
// scope holds both, so that an agent cannot talk its way under a key's bounds.
func (c *Call) Impacts() []string {
	return slices.Compact([]string{c.Declaration.Get("impact").TextOrEmpty(), c.Impact})
}

// PolicyCall returns what rules and predicates see of the call.
func (c *Call) PolicyCall() policy.Call {
	return policy.Call{Tool: c.Tool, Args: c.Arguments, Declaration: c.Declaration}
}

// Citation returns what a TRACE record says of the call, if it ran.
func (c *Call) Citation() trace.Call {
	return trace.Call{AuthorizationID: c.ID, ToolCallDigest: c.ToolCall.Digest(), BridgeDigest: c.Bridge.Digest()}
}

// bridgeCall returns what the authorization is about.
func (c *Call) bridgeCall() bridge.Call {
	return bridge.Call{
		Declaration:  c.Declaration,
		ToolCall:     c.ToolCall,
		Transcript:   c.Transcript,
		IntentDigest: c.IntentDigest.TextOrEmpty(),
		ArgsDigest:   c.ArgsDigest.TextOrEmpty(),
	}
}

// An Observation is an object's observation group, read once. Like a [Call], it is only a claim.
type Observation struct {
	Object

	Observer string
	Seen     jcs.Value // the whole observation, of which the rest are members

	Reported     string    // the tool's own word: succeeded, failed or unknown
	ProbeError   string    // why the probe has no findings
	ExecutedCall jcs.Value // the digest of the call as it really ran
}

// Observation reads the object's observation group.
func (o Object) Observation() *Observation {
	read := &Observation{Object: o}
	var observer jcs.Value
	o.After.Fields([]string{"observation", "observer"}, &read.Seen, &observer)
	read.Observer = observer.TextOrEmpty()
	for name, value := range read.Seen.Members() {
		switch name {
		case "result":
			read.Reported = value.Get("status").TextOrEmpty()
		case "probe_error":
			read.ProbeError = value.TextOrEmpty()
		case "executed_call_digest":
			read.ExecutedCall = value
		}
	}
	return read
}
