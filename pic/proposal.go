package pic

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tallystick-project/tallystick/internal/shape"
	"github.com/tallystick-project/tallystick/jcs"
)

const protocol = "PIC/1.0"

// PIC's default limits. A value equal to one passes.
const (
	maxProposal = 64_000 // bytes, with a space after each separating comma and colon
	maxEntries  = 64     // of provenance, claims and evidence, each
	maxFile     = 5 << 20
	maxPayload  = 16 << 10
	maxDuration = 500 * time.Millisecond
)

var schema = sync.OnceValue(func() shape.Rule {
	text := shape.String()
	bareDigest := shape.Matching("64 lowercase hex digits", func(s string) bool {
		_, ok := jcs.ParseDigest("sha256:" + s)
		return ok
	})
	hash := shape.Object(
		shape.Members{"id": text, "type": text, "ref": text, "sha256": bareDigest},
		shape.Members{"attestor": text})
	signature := shape.Object(
		shape.Members{
			"id":        text,
			"type":      shape.OneOf("hash", "sig"),
			"ref":       text,
			"payload":   text,
			"alg":       shape.OneOf("ed25519"),
			"signature": text,
			"key_id":    text,
		},
		shape.Members{"signer": text, "attestor": text})
	evidence := func(entry jcs.Value) error {
		if isHashEntry(entry) {
			return hash(entry)
		}
		return signature(entry)
	}
	source := shape.Object(
		shape.Members{"id": text, "trust": shape.OneOf("trusted", "untrusted")},
		shape.Members{"source": text})
	claim := shape.Object(shape.Members{"text": text, "evidence": shape.Array(text)}, nil)
	impacts := append([]string{"read", "write", "external", "compute"}, highImpacts...)
	return shape.Object(
		shape.Members{
			"protocol":   shape.OneOf(protocol),
			"intent":     text,
			"impact":     shape.OneOf(impacts...),
			"provenance": shape.Array(source),
			"claims":     shape.Array(claim),
			"action":     shape.Object(shape.Members{"tool": text, "args": shape.Map(nil)}, nil),
		},
		shape.Members{"evidence": shape.Array(evidence)})
})

func isHashEntry(entry jcs.Value) bool { return entry.Get("type").TextOrEmpty() == "hash" }

func checkLimits(proposal jcs.Value) error {
	if proposal.Kind() == jcs.KindRefused {
		err := proposal.Check()
		if refusal, ok := errors.AsType[*jcs.Error](err); ok && (refusal.Fault == jcs.TooLarge || refusal.Fault == jcs.TooDeep) {
			return block(LimitExceeded, "%v", err)
		}
		return block(SchemaInvalid, "the proposal has no canonical form: %v", err)
	}
	// The first test bounds the work of the second.
	if proposal.Len() > maxProposal || proposal.Len()+separators(proposal) > maxProposal {
		return block(LimitExceeded, "the proposal is larger than the limit of %d bytes", maxProposal)
	}
	for _, list := range []string{"provenance", "claims", "evidence"} {
		if len(slices.Collect(proposal.Get(list).Elements())) > maxEntries {
			return block(LimitExceeded, "%s has more than the limit of %d entries", list, maxEntries)
		}
	}
	return nil
}

// separators counts the commas and colons between the parts of v.
func separators(v jcs.Value) int {
	count := 0
	for _, member := range v.Members() {
		count += 2 + separators(member)
	}
	for element := range v.Elements() {
		count += 1 + separators(element)
	}
	return max(count-1, 0) // no comma follows the last part
}

// A Declaration is what a proposal claims about its call. It has not been verified.
type Declaration struct {
	Intent, Tool string
	Args         jcs.Value
}

// Declared reads a bridge declaration that may be a proposal. It is an error if
// the declaration calls itself one and breaks the schema.
func Declared(declaration jcs.Value) (d Declaration, isProposal bool, err error) {
	if declaration.Get("protocol").TextOrEmpty() != protocol {
		return Declaration{}, false, nil
	}
	action := declaration.Get("action")
	d = Declaration{
		Intent: declaration.Get("intent").TextOrEmpty(),
		Tool:   action.Get("tool").TextOrEmpty(),
		Args:   action.Get("args"),
	}
	return d, true, schema()(declaration)
}

// IsProposal reports whether a bridge declaration calls itself a PIC proposal.
func IsProposal(declaration jcs.Value) bool {
	return declaration.Get("protocol").TextOrEmpty() == protocol
}
