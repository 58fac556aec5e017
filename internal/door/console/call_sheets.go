package console

// This file has the sheets that a waiting request and a past call share.

import (
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
)

func (b *sheetBuilder) buildIntent(call *evidence.Call) *sheet {
	if call.Intent == "" {
		return nil
	}
	return b.build("intent", "The agent's words", jcs.String(call.Intent))
}

// buildToolCall returns the sheets of all that the tool is sent, in the agent's member order and digits.
func (b *sheetBuilder) buildToolCall(call *evidence.Call) []*sheet {
	rest := call.Extra().With("inputResponses", jcs.Value{})
	return []*sheet{
		b.buildRaw("arguments", "Arguments", call.Raw("arguments")),
		b.buildRaw("responses", "Answers to the tool's questions", call.Raw("inputResponses")),
		b.build("extra", "Also in the call", unlessEmpty(rest)),
	}
}

func (b *sheetBuilder) buildClaims(claims jcs.Value) *sheet {
	return b.build("proposal", "What the agent's proposal claims", claims)
}

// unlessEmpty returns object, or an absent value if it is empty or invalid.
func unlessEmpty(object jcs.Value) jcs.Value {
	if object.Check() != nil || object.Equal(jcs.Object()) {
		return jcs.Value{}
	}
	return object
}
