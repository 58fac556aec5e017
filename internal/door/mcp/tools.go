package mcp

import (
	"bytes"
	_ "embed" // for proposalSchema
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/jcs"
)

// proposalSchema tells a model what to write. The gate does the checking.
//
//go:embed proposal.json
var proposalSchema []byte

// editTools advertises the proposal argument of the tools that require one, and
// notes which arguments travel in headers too.
func (g *Gateway) editTools(result object) object {
	var tools []jsontext.Value
	if json.Unmarshal(result.get("tools").Raw, &tools, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) != nil {
		return result
	}
	edited, changed := make([][]byte, len(tools)), false
	for i, raw := range tools {
		edited[i] = raw
		members, _ := jcs.Split(raw)
		tool := object(members)
		name := tool.text("name")
		if name == "" {
			continue
		}
		g.noteMirrors(name, tool.get("inputSchema"))
		if g.gate != nil && g.gate.RequiresProposal(name) {
			edited[i], changed = tool.with("inputSchema", withProposal(tool.object("inputSchema")).encode()).encode(), true
		}
	}
	if !changed {
		return result
	}
	return result.with("tools", slices.Concat([]byte("["), bytes.Join(edited, []byte(",")), []byte("]")))
}

func withProposal(schema object) object {
	name := jcs.String(gate.ProposalArgument)
	proposal, _ := jcs.Parse(proposalSchema) // for its one-line form
	if !slices.ContainsFunc(slices.Collect(schema.value("required").Elements()), name.Equal) {
		schema = schema.with("required", appendElement(schema.get("required").Raw, name))
	}
	return schema.with("properties", schema.object("properties").withValue(gate.ProposalArgument, proposal).encode())
}

// A mirror is an argument that a stateless HTTP request repeats in a header.
type mirror struct {
	header string
	path   []string
}

func (g *Gateway) noteMirrors(tool string, schema jcs.Member) {
	var found []mirror
	if bytes.Contains(schema.Raw, []byte("x-mcp-header")) {
		value, _ := jcs.AnyDouble.Parse(schema.Raw) // schemas hold bounds such as 2^63
		found = findMirrors(value, nil)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if delete(g.mirrors, tool); found != nil && len(g.mirrors) < maxOpen {
		g.mirrors[tool] = found
	}
}

func findMirrors(schema jcs.Value, path []string) (found []mirror) {
	for name, property := range schema.Get("properties").Members() {
		path := append(slices.Clip(path), name)
		if header, ok := property.Get("x-mcp-header").Text(); ok {
			found = append(found, mirror{"Mcp-Param-" + header, path})
		}
		found = append(found, findMirrors(property, path)...)
	}
	return found
}
