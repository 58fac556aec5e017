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
func taskKey(r *request, id string) key { return key{scope{session: r.session}, id} }

// follow waits for a task's result, if it can tell this task from the others.
func (g *Gateway) follow(r *request, id string) bool {
	k := taskKey(r, id)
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
	k, result := taskKey(r, r.taskID), m.result()
	switch state := result.text("status"); {
	case r.method == methodTaskResult && m.envelope.has("error"):
		// This is the call's own error, or says that the server has lost the task.
		g.endTask(k, gate.Unknown, m.envelope.get("error").Raw)
	case r.method == methodTaskResult:
		return g.endTask(k, status(result), m.envelope.get("result").Raw).on
	case r.method != methodTaskGet && r.method != methodTaskCancel, m.envelope.has("error"):
	case !isPlain(result), state == "cancelled":
		g.endTask(k, gate.Unknown, m.envelope.get("result").Raw)
	case state == "failed":
		g.endTask(k, gate.Failed, m.envelope.get("result").Raw)
	case state == "completed" && result.has("result"): // without one, tasks/result delivers it
		s := g.endTask(k, status(result.object("result")), result.get("result").Raw)
		return func(result object) object {
			if inner := result.object("result"); inner != nil {
				return result.with("result", s.on(inner).encode())
			}
			return result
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
	t := g.tasks[taskKey(r, r.taskID)]
	g.mu.Unlock()
	if t == nil {
		return nil, r.refusal("This gateway knows of no such task in progress, so it cannot authorize answers for it. Call the tool again.", "")
	}
	call := t.call
	call.InputResponses = m.params.value("inputResponses")
	call.RequestState = jcs.Object(jcs.M("taskId", jcs.String(r.taskID)))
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
