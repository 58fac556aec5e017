package mcp

import (
	"context"
	"errors"
	"fmt"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/jcs"
)

// metaAuthorizationID is the member of a result's _meta that names its entry in the ledger.
const metaAuthorizationID = "tallystick/authorization_id"

// authorize returns the parameters to send, with the values that were signed, or else a refusal.
func (g *Gateway) authorize(r *request, m *message, onWait func([]byte)) (params object, refusal []byte) {
	if r.method == methodTaskUpdate {
		return g.authorizeUpdate(r, m, onWait)
	}
	r.call = gate.Call{
		Tool:           m.params.text("name"),
		Arguments:      unlessNull(m.params.value("arguments")),
		InputResponses: unlessNull(m.params.value("inputResponses")),
		RequestState:   unlessNull(m.params.value("requestState")),
	}
	// Any other value could be a task's state, and spend that task's round on a second call.
	if state := r.call.RequestState; !state.IsZero() && state.Kind() != jcs.KindString {
		return nil, r.refusal("The call was not run: requestState must be a string, as the server gave it.", "")
	}
	if r.permit, refusal = g.ask(r, r.call, onWait); r.permit == nil {
		return nil, refusal
	}
	params = m.params.withValue("arguments", r.permit.Arguments())
	for _, name := range []string{"name", "inputResponses", "requestState"} {
		if m.params.has(name) {
			params = params.withValue(name, m.params.value(name))
		}
	}
	return params, nil
}

func unlessNull(v jcs.Value) jcs.Value {
	if v.Kind() == jcs.KindNull {
		return jcs.Value{}
	}
	return v
}

// ask returns the gate's permit, or else the reply for the client.
func (g *Gateway) ask(r *request, call gate.Call, onWait func([]byte)) (*gate.Permit, []byte) {
	var pending string
	call.Hold = g.hold
	call.OnWait = func(w gate.Waiting) {
		if pending == "" {
			g.mu.Lock()
			r.waited = true
			g.mu.Unlock()
			unwatch := context.AfterFunc(g.stopping, r.cancel)
			context.AfterFunc(r.ctx, func() { unwatch() })
		}
		pending = w.RequestID
		onWait(r.tick(w.Message))
	}
	permit, err := g.gate.Authorize(r.ctx, call)
	if refusal, ok := errors.AsType[*gate.Refusal](err); ok {
		return nil, r.refusal(refusal.Message, refusal.AuthorizationID)
	}
	switch {
	case err == nil:
		return permit, nil
	case pending != "":
		return nil, r.refusal("The call did not run, because the wait for approval was interrupted. Approval is still pending as request "+pending+". Repeat the same call later.", "")
	default:
		return nil, r.refusal("The call did not run, because it was interrupted. Repeat it later.", "")
	}
}

// tick returns the next progress notification for a waiting call, or nil if the client asked for none.
func (r *request) tick(text string) []byte {
	if r.token == "" {
		return nil
	}
	r.ticks++
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%q,"params":{"progressToken":%s,"progress":%d,"message":%s}}`,
		methodProgress, r.token, r.ticks, prose(text))
}

// offsetProgress keeps the server's progress rising from where ours stopped.
func (g *Gateway) offsetProgress(s scope, m *message) []byte {
	params := m.envelope.object("params")
	g.mu.Lock()
	r := g.progress[key{s, identifier(params.get("progressToken"))}]
	g.mu.Unlock()
	if r == nil {
		return m.raw
	}
	for _, name := range []string{"progress", "total"} {
		if n, ok := params.value(name).Float(); ok {
			params = params.with(name, fmt.Append(nil, n+float64(r.ticks+1))) // the server may count from 0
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
	result = stamp{authorizationID, text}.on(result)
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`, r.clientID, result.encode())
}

// A stamp is what the gateway adds to a tool's result.
type stamp struct{ authorizationID, notice string }

func (s stamp) on(result object) object {
	if s.notice != "" {
		text := jcs.Object(jcs.M("type", jcs.String("text")), jcs.M("text", prose(s.notice)))
		result = result.with("content", appendElement(result.get("content").Raw, text))
	}
	if s.authorizationID != "" {
		result = result.with("_meta", result.object("_meta").withValue(metaAuthorizationID, jcs.String(s.authorizationID)).encode())
	}
	return result
}

// finish records a call's outcome. Its result is relayed even if that fails.
func (g *Gateway) finish(permit *gate.Permit, status gate.Status, content []byte) stamp {
	verdict, err := permit.Finish(context.Background(), gate.Result{Status: status, Content: content})
	if err != nil {
		g.unrecorded(permit, err)
		return stamp{authorizationID: permit.ID()}
	}
	return stamp{permit.ID(), verdict.Notice}
}

func (g *Gateway) unrecorded(permit *gate.Permit, err error) {
	if err != nil && !errors.Is(err, gate.ErrFinished) {
		g.log.Error("an outcome could not be recorded", "authorization_id", permit.ID(), "error", err)
	}
}
