package mcp

import (
	"context"
	"sync"
	"time"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/jcs"
)

// taskPatience is how long a task is followed before its outcome is recorded as unknown.
const taskPatience = 24 * time.Hour

// A task is a call that the server answered with a handle. It keeps its permit until its result comes.
type task struct {
	call   gate.Call
	expiry *time.Timer

	mu     sync.Mutex
	permit *gate.Permit // of the latest round; nil between rounds
}

// taskID returns the id in a task handle, or "" for any other result.
func taskID(result object) string {
	if result.text("resultType") == "task" {
		return result.text("taskId")
	}
	if result.has("content") {
		return ""
	}
	return result.object("task").text("taskId")
}

// taskKey is shared by all of a session's exchanges, or all that have no session.
func taskKey(s scope, id string) key { return key{scope{session: s.session}, id} }

// follow waits for a task's result, if it can tell this task from the others.
func (g *Gateway) follow(r *request, id string) bool {
	k := taskKey(r.scope, id)
	g.mu.Lock()
	defer g.mu.Unlock()
	if id == "" || g.tasks[k] != nil || len(g.tasks) >= maxOpen {
		return false
	}
	g.tasks[k] = &task{call: r.call, permit: r.permit, expiry: time.AfterFunc(taskPatience, func() { g.endTask(k, gate.Unknown, nil) })}
	return true
}

// settleTask records a task's outcome, if the response holds it.
func (g *Gateway) settleTask(r *request, m *message) edit {
	k, failure := taskKey(r.scope, r.taskID), m.envelope.get("error").Raw
	switch {
	case r.method == methodTaskResult && failure != nil:
		// This is the call's own error, or says that the server has lost the task.
		g.endTask(k, gate.Unknown, failure)
	case r.method == methodTaskResult:
		return g.endTask(k, status(m.result()), m.envelope.get("result").Raw).on
	case failure == nil && (r.method == methodTaskGet || r.method == methodTaskCancel):
		return g.noteTask(k, m.result(), m.envelope.get("result").Raw)
	}
	return nil
}

// relayTaskNews lets a notification tell of a task's end only once that is recorded.
func (g *Gateway) relayTaskNews(c client, m *message) {
	params := m.envelope.object("params")
	if state := params.text("status"); state == "working" || state == "input_required" {
		c.send(m.raw)
		return
	}
	c.later(func() {
		g.noteTask(taskKey(c.scope, params.text("taskId")), params, m.envelope.get("params").Raw)
		c.send(m.raw)
	})
}

// noteTask records the outcome in a report of a task's state, if it has one.
func (g *Gateway) noteTask(k key, report object, content []byte) edit {
	switch state := report.text("status"); {
	case !isPlain(report), state == "cancelled":
		g.endTask(k, gate.Unknown, content)
	case state == "failed":
		g.endTask(k, gate.Failed, content)
	case state == "completed" && report.has("result"): // without one, tasks/result delivers it
		result := report.object("result")
		if s := g.endTask(k, status(result), report.get("result").Raw); result != nil {
			return func(report object) object { return report.with("result", s.on(report.object("result")).encode()) }
		}
	}
	return nil
}

func (g *Gateway) endTask(k key, status gate.Status, content []byte) stamp {
	g.mu.Lock()
	t := g.tasks[k]
	delete(g.tasks, k)
	g.mu.Unlock()
	if t == nil {
		return stamp{}
	}
	t.expiry.Stop()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.permit == nil {
		return stamp{}
	}
	return g.finish(t.permit, status, content)
}

// authorizeUpdate treats a task's answers as a later round of its call, since they steer what runs.
func (g *Gateway) authorizeUpdate(r *request, m *message, onWait func([]byte)) (params object, refusal []byte) {
	g.mu.Lock()
	t := g.tasks[taskKey(r.scope, r.taskID)]
	g.mu.Unlock()
	if t == nil {
		return nil, r.refusal("This gateway knows of no such task in progress, so it cannot authorize answers for it. Call the tool again.", "")
	}
	call := t.call
	call.InputResponses = m.params.value("inputResponses")
	call.RequestState = jcs.Object(jcs.M("taskId", jcs.String(r.taskID))) // no tools/call may bring an object
	if err := call.InputResponses.Check(); err != nil {
		return nil, r.refusal("The answers cannot be signed: "+err.Error(), "")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.permit != nil {
		g.unrecorded(t.permit, t.permit.Suspend(context.Background(), call.RequestState, nil))
	}
	if t.permit, refusal = g.ask(r, call, onWait); t.permit == nil {
		return nil, refusal
	}
	if call.InputResponses.IsZero() {
		return m.params, nil
	}
	return m.params.withValue("inputResponses", call.InputResponses), nil
}
