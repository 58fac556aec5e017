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

// lenientJSON lets a server's array be cut into elements, each of which is then checked by itself.
var lenientJSON = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// A recordedReply says how to pass on a server's reply once its outcome is recorded.
type recordedReply struct {
	clientID string
	edit     resultEdit
	digest   jcs.Digest // of the reply, so that a resumed stream may repeat it but not replace it
}

// A resultEdit changes a result on its way to the client. Nil leaves it alone.
type resultEdit func(result object) object

// A client is where the server's messages go.
type client struct {
	scope    scope
	send     func(message []byte) // ignores nil
	schedule func(work func())    // runs work that waits for the ledger, at once or in the background
}

// fromServer relays what the server sent, which may be a batch. If the transport
// could not read it whole, readErr says why and raw is the part that it kept.
func (g *Gateway) fromServer(c client, raw []byte, readErr error) {
	if readErr != nil {
		g.discard(c, raw, readErr)
		return
	}
	if bytes.HasPrefix(raw, []byte("[")) {
		var batch []jsontext.Value
		if err := json.Unmarshal(raw, &batch, lenientJSON); err == nil {
			for _, element := range batch {
				g.relay(c, element)
			}
			return
		}
	}
	g.relay(c, raw)
}

// relay handles one message from the server.
func (g *Gateway) relay(c client, raw []byte) {
	m, err := parse(raw)
	if err != nil {
		g.discard(c, raw, err)
		return
	}
	switch {
	case m.method == methodProgress:
		c.send(g.offsetProgress(c.scope, m))
	case strings.HasPrefix(m.method, "notifications/tasks"):
		g.relayTaskNotification(c, m)
	case m.method != "" || m.id == "": // not a reply to any request
		c.send(m.raw)
	default:
		g.deliver(c, m)
	}
}

// discard keeps from the client what is not a well-formed message, such as a banner.
// If it seems to be the reply to an open request, that request is abandoned.
func (g *Gateway) discard(c client, raw []byte, why error) {
	excerpt := headAndTail(raw)
	if !bytes.Contains(bytes.ToLower(excerpt), []byte(`"jsonrpc"`)) {
		g.log.Info("server output", "text", display.Abridge(string(excerpt), 2000))
		return
	}
	g.log.Warn("dropped a message from the server", "error", why)
	k := key{c.scope, guessID(raw, `"result"`, `"error"`)}
	g.mu.Lock()
	r := g.open[k]
	sent := r != nil && r.sent
	g.mu.Unlock()
	if sent {
		c.schedule(func() {
			c.send(g.abandon(r, gate.Unknown, fmt.Sprintf("Tallystick did not relay the server's reply: %v.", why)))
		})
	}
}

// deliver ends the request that a response answers, records its outcome, and then passes the response on.
func (g *Gateway) deliver(c client, m *message) {
	k := key{c.scope, m.id}
	g.mu.Lock()
	r := g.open[k]
	awaited := r != nil && r.sent
	if awaited {
		g.removeLocked(r)
	}
	resumable := awaited && r.resumable
	earlier, recentlyClosed := g.closed.get(k)
	g.mu.Unlock()

	if !awaited {
		if earlier != nil && earlier.digest == jcs.Sum(m.raw) {
			c.send(earlier.render(m))
		} else if !recentlyClosed {
			// Were it relayed, a client that takes "1" for 1 would accept a result that the ledger never saw.
			g.log.Warn("dropped a reply that answers no request", "id", m.id)
		}
		return
	}

	recordAndSend := func() {
		edit := g.recordReply(r, m)
		reply := &recordedReply{clientID: r.clientID, edit: edit}
		if resumable {
			reply.digest = jcs.Sum(m.raw)
			g.mu.Lock()
			g.closed.put(k, reply)
			g.mu.Unlock()
		}
		c.send(reply.render(m))
	}
	if r.permit != nil || r.taskID != "" {
		c.schedule(recordAndSend)
	} else {
		recordAndSend() // nothing goes to the ledger
	}
}

// render returns the server's response as the client is to see it.
func (r *recordedReply) render(m *message) []byte {
	if r.edit == nil && r.clientID == m.id {
		return m.raw
	}
	envelope := m.envelope
	if r.edit != nil && m.result() != nil {
		envelope = envelope.with("result", r.edit(m.result()).encode())
	}
	if r.clientID != m.id {
		envelope = envelope.with("id", []byte(r.clientID))
	}
	return envelope.encode()
}

// recordReply records what a response says of a tool call, and returns the edit that its result needs.
func (g *Gateway) recordReply(r *request, m *message) resultEdit {
	switch {
	case r.method == methodList:
		return g.editTools
	case r.taskID != "":
		return g.recordTaskReply(r, m)
	case r.permit == nil:
		return nil
	case m.envelope.has("error"):
		g.finish(r.permit, gate.Failed, m.envelope.get("error").Raw)
		return nil
	}
	result := m.result()
	content := m.envelope.get("result").Raw
	status := resultStatus(result)
	// A call is not over if the server asks for input, or answers with a task.
	if status == gate.Unknown && isUnambiguous(result) {
		if result.text("resultType") == "input_required" {
			state := unlessNull(result.value("requestState"))
			if err := r.permit.Suspend(context.Background(), state, content); err != nil {
				g.logUnrecorded(r.permit, err)
			}
			return annotation{authorizationID: r.permit.ID()}.addTo
		}
		if g.trackTask(r, taskID(result)) {
			return annotation{authorizationID: r.permit.ID()}.addTo
		}
	}
	return g.finish(r.permit, status, content).addTo
}

// isUnambiguous reports whether every client, however lenient, reads the same kind of result in it.
func isUnambiguous(result object) bool {
	if result == nil {
		return false
	}
	return result.checkNames("isError", "resultType", "requestState", "task", "taskId", "status", "result", "error") == nil
}

// resultStatus is Unknown for anything but a final, unambiguous result.
func resultStatus(result object) gate.Status {
	if !isUnambiguous(result) || taskID(result) != "" {
		return gate.Unknown
	}
	if result.has("resultType") && result.text("resultType") != "complete" {
		return gate.Unknown
	}
	isError := unlessNull(result.value("isError"))
	if isError.IsZero() {
		return gate.Succeeded
	}
	failed, isBool := isError.Bool()
	switch {
	case !isBool:
		return gate.Unknown
	case failed:
		return gate.Failed
	default:
		return gate.Succeeded
	}
}
