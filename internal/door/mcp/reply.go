package mcp

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/jcs"
)

// An answer lets a resumed stream repeat a reply that was recorded, and no other.
type answer struct {
	digest   jcs.Digest
	clientID string
	edit     edit
}

// An edit changes a result on its way to the client. Nil leaves it alone.
type edit func(result object) object

// A client takes the server's messages. Work that waits for the ledger goes
// through later, which may run it in the background.
type client struct {
	scope scope
	send  func(message []byte) // ignores nil
	later func(work func())
}

// fromServer relays what the server sent. A fault is the transport's own, with as much of the message as it kept.
func (g *Gateway) fromServer(c client, raw []byte, fault error) {
	var batch []jsontext.Value
	if fault == nil && bytes.HasPrefix(raw, []byte("[")) && json.Unmarshal(raw, &batch, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) == nil {
		for _, element := range batch {
			g.relay(c, element, nil)
		}
		return
	}
	g.relay(c, raw, fault)
}

func (g *Gateway) relay(c client, raw []byte, fault error) {
	var m *message
	if fault == nil {
		m, fault = parse(raw)
	}
	switch {
	case fault != nil:
		g.discard(c, raw, fault)
	case m.method == methodProgress:
		c.send(g.offsetProgress(c.scope, m))
	case strings.HasPrefix(m.method, "notifications/tasks"):
		g.relayTaskNews(c, m)
	case m.method != "" || m.id == "":
		c.send(m.raw)
	default:
		g.deliver(c, m)
	}
}

// discard keeps from the client what is not a well-formed message, such as a banner.
func (g *Gateway) discard(c client, raw []byte, fault error) {
	if !bytes.Contains(bytes.ToLower(ends(raw)), []byte(`"jsonrpc"`)) {
		g.log.Info("server output", "text", display.Abridge(string(ends(raw)), 2000))
		return
	}
	g.log.Warn("dropped a message from the server", "error", fault)
	g.mu.Lock()
	r := g.open[key{c.scope, guessID(raw, `"result"`, `"error"`)}]
	sent := r != nil && r.sent
	g.mu.Unlock()
	if sent {
		c.later(func() {
			c.send(g.abandon(r, gate.Unknown, fmt.Sprintf("Tallystick did not relay the server's reply: %v.", fault)))
		})
	}
}

// deliver settles the request that a response answers.
func (g *Gateway) deliver(c client, m *message) {
	k := key{c.scope, m.id}
	g.mu.Lock()
	r := g.open[k]
	first := r != nil && r.sent && g.takeLocked(r)
	earlier, lingers := g.closed.get(k)
	resumable := first && r.resumable
	g.mu.Unlock()

	settle := func() {
		a := &answer{clientID: r.clientID, edit: g.settle(r, m)}
		if resumable {
			a.digest = jcs.Sum(m.raw)
			g.mu.Lock()
			g.closed.put(k, a)
			g.mu.Unlock()
		}
		c.send(a.render(m))
	}
	switch {
	case first && (r.permit != nil || r.taskID != ""):
		c.later(settle)
	case first:
		settle()
	case earlier != nil && earlier.digest == jcs.Sum(m.raw):
		c.send(earlier.render(m))
	case !lingers:
		// A client that takes "1" for 1 would accept a result that the ledger never saw.
		g.log.Warn("dropped a reply that answers no request", "id", m.id)
	}
}

func (a *answer) render(m *message) []byte {
	if a.edit == nil && a.clientID == m.id {
		return m.raw
	}
	envelope := m.envelope
	if a.edit != nil {
		if result := m.result(); result != nil {
			envelope = envelope.with("result", a.edit(result).encode())
		}
	}
	if a.clientID != m.id {
		envelope = envelope.with("id", []byte(a.clientID))
	}
	return envelope.encode()
}

// settle records what a response says of a tool call.
func (g *Gateway) settle(r *request, m *message) edit {
	switch {
	case r.method == methodList:
		return g.editTools
	case r.taskID != "":
		return g.settleTask(r, m)
	case r.permit == nil:
		return nil
	case m.envelope.has("error"):
		g.finish(r.permit, gate.Failed, m.envelope.get("error").Raw)
		return nil
	}
	result, content := m.result(), m.envelope.get("result").Raw
	outcome := status(result)
	if outcome == gate.Unknown && isPlain(result) {
		if result.text("resultType") == "input_required" {
			g.unrecorded(r.permit, r.permit.Suspend(context.Background(), unlessNull(result.value("requestState")), content))
			return stamp{authorizationID: r.permit.ID()}.on
		}
		if g.follow(r, taskID(result)) {
			return stamp{authorizationID: r.permit.ID()}.on
		}
	}
	return g.finish(r.permit, outcome, content).on
}

// isPlain reports whether every client reads the same kind of result in it.
func isPlain(result object) bool {
	return result != nil && result.checkNames("isError", "resultType", "requestState", "task", "taskId", "status", "result", "error") == nil
}

// status is Unknown for anything but a final result with one reading.
func status(result object) gate.Status {
	failed, isBool := result.value("isError").Bool()
	switch {
	case !isPlain(result), taskID(result) != "":
	case result.has("resultType") && result.text("resultType") != "complete":
	case failed:
		return gate.Failed
	case isBool || unlessNull(result.value("isError")).IsZero():
		return gate.Succeeded
	}
	return gate.Unknown
}
