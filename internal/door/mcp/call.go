package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/jcs"
)

// metaAuthorizationID is the member of a result's _meta that names its entry in the ledger.
const metaAuthorizationID = "tallystick/authorization_id"

// progressFormat is the notification that a waiting call sends. It takes a token, a count and a message.
const progressFormat = `{"jsonrpc":"2.0","method":"` + methodProgress + `",` +
	`"params":{"progressToken":%s,"progress":%d,"message":%s}}`

// authorize returns the parameters to send, with the values that were signed, or else a refusal.
func (g *Gateway) authorize(r *request, m *message, onWait func([]byte)) (params object, refusal []byte) {
	if r.method == methodTaskUpdate {
		return g.authorizeUpdate(r, m, onWait)
	}
	r.call = gate.Call{
		Tool:         m.params.text("name"),
		RawArguments: m.params.get("arguments").Raw,
		RequestState: unlessNull(m.params.value("requestState")),
	}
	if !unlessNull(m.params.value("inputResponses")).IsZero() {
		r.call.RawInputResponses = m.params.get("inputResponses").Raw
	}
	// A task's rounds have an object as their state, so a call that brought one could spend a task's round.
	state := r.call.RequestState
	if !state.IsZero() && state.Kind() != jcs.KindString {
		return nil, r.refusal("The call was not run: requestState must be a string, as the server gave it.", "")
	}
	r.permit, refusal = g.requestPermit(r, r.call, onWait)
	if r.permit == nil {
		return nil, refusal
	}
	params = m.params.with("arguments", r.permit.RawArguments())
	if r.call.RawInputResponses != nil {
		params = params.with("inputResponses", r.permit.RawInputResponses())
	}
	for _, name := range []string{"name", "requestState"} {
		if m.params.has(name) {
			params = params.withValue(name, m.params.value(name))
		}
	}
	return params, nil
}

// unlessNull treats a JSON null as an absent value.
func unlessNull(v jcs.Value) jcs.Value {
	if v.Kind() == jcs.KindNull {
		return jcs.Value{}
	}
	return v
}

// requestPermit returns the gate's permit, or else the reply for the client.
func (g *Gateway) requestPermit(r *request, call gate.Call, onWait func([]byte)) (*gate.Permit, []byte) {
	var approvalID string // of the request for approval, once the call waits for one
	call.Hold = g.hold
	call.OnWait = func(w gate.Waiting) {
		if approvalID == "" {
			g.mu.Lock()
			r.waited = true
			g.mu.Unlock()
			// End the wait if the gateway stops first.
			unwatch := context.AfterFunc(g.stopping, r.cancel)
			context.AfterFunc(r.ctx, func() { unwatch() })
		}
		approvalID = w.RequestID
		if r.progressToken == "" {
			onWait(nil)
			return
		}
		r.progressSent++
		onWait(fmt.Appendf(nil, progressFormat, r.progressToken, r.progressSent, jsonString(w.Message)))
	}
	permit, err := g.gate.Authorize(r.ctx, call)
	if err == nil {
		return permit, nil
	}
	if refusal, ok := errors.AsType[*gate.Refusal](err); ok {
		return nil, r.refusal(refusal.Message, refusal.AuthorizationID)
	}
	if approvalID != "" {
		why := "The call did not run, because the wait for approval was interrupted. " +
			"Approval is still pending as request " + approvalID + ". Repeat the same call later."
		return nil, r.refusal(why, "")
	}
	return nil, r.refusal("The call did not run, because it was interrupted. Repeat it later.", "")
}

// offsetProgress shifts the server's progress past the gateway's own, since MCP requires the values to rise.
func (g *Gateway) offsetProgress(s scope, m *message) []byte {
	params := m.envelope.object("params")
	token := key{s, identifier(params.get("progressToken"))}
	g.mu.Lock()
	r := g.progress[token]
	g.mu.Unlock()
	if r == nil {
		return m.raw
	}
	offset := float64(r.progressSent + 1) // the server may count from 0
	for _, name := range []string{"progress", "total"} {
		if n, ok := params.value(name).Float(); ok {
			params = params.with(name, fmt.Append(nil, n+offset))
		}
	}
	return m.envelope.with("params", params.encode()).encode()
}

// refusal tells the model why its call has no result. It has no
// structuredContent, which clients would check against the tool's output schema.
func (r *request) refusal(text, authorizationID string) []byte {
	if r.method != methodCall {
		return errorReply(r.clientID, codeInvalidParams, text)
	}
	result := object{}.with("isError", []byte("true"))
	if r.modern {
		result = result.with("resultType", []byte(`"complete"`))
	}
	result = annotation{authorizationID: authorizationID, notice: text}.addTo(result)
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`, r.clientID, result.encode())
}

// An annotation is what the gateway adds to a tool's result. Empty fields add nothing.
type annotation struct {
	authorizationID string // goes in _meta
	notice          string // goes at the end of the content, for the model
}

func (a annotation) addTo(result object) object {
	if a.notice != "" {
		result = withNotice(result, a.notice)
	}
	if a.authorizationID != "" {
		meta := result.object("_meta").withValue(metaAuthorizationID, jcs.String(a.authorizationID))
		result = result.with("_meta", meta.encode())
	}
	return result
}

// withNotice makes a result an error that ends with the notice. Clients show the model
// structuredContent in place of the text, so that is taken out, and kept as text if there is no other.
func withNotice(result object, notice string) object {
	textBlock := func(text string) jcs.Value {
		return jcs.Object(jcs.M("type", jcs.String("text")), jcs.M("text", jsonString(text)))
	}
	content := result.get("content").Raw
	hasContent := result.has("content") && !result.value("content").Equal(jcs.Array())
	if result.has("structuredContent") && !hasContent {
		content = appendElement(content, textBlock(string(result.get("structuredContent").Raw)))
	}
	result = slices.DeleteFunc(slices.Clone(result), func(m jcs.Member) bool { return m.Name == "structuredContent" })
	result = result.with("isError", []byte("true"))
	return result.with("content", appendElement(content, textBlock(notice)))
}

// finish records a call's outcome. Its result is relayed even if that fails.
func (g *Gateway) finish(permit *gate.Permit, status gate.Status, content []byte) annotation {
	verdict, err := permit.Finish(context.Background(), gate.Result{Status: status, Content: content})
	if err != nil {
		g.logUnrecorded(permit, err)
		return annotation{authorizationID: permit.ID()}
	}
	return annotation{authorizationID: permit.ID(), notice: verdict.Notice}
}

// logUnrecorded logs a failure to record an outcome, unless the call already has one.
func (g *Gateway) logUnrecorded(permit *gate.Permit, err error) {
	if !errors.Is(err, gate.ErrFinished) {
		g.log.Error("an outcome could not be recorded", "authorization_id", permit.ID(), "error", err)
	}
}
