package mcp

import (
	"context"
	"sync"
	"time"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/jcs"
)

// taskTimeout is how long a task is tracked before its outcome is recorded as unknown.
const taskTimeout = 24 * time.Hour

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

// taskKey leaves out the exchange, since later exchanges ask about a task: any in
// the same session or, if it began outside a session, any that has none.
func taskKey(s scope, id string) key { return key{scope{session: s.session}, id} }

// trackTask keeps a call's permit until its task ends. It reports false if the id
// is empty or in use, or there are too many tasks.
func (g *Gateway) trackTask(r *request, id string) bool {
	k := taskKey(r.scope, id)
	g.mu.Lock()
	defer g.mu.Unlock()
	if id == "" || g.tasks[k] != nil || len(g.tasks) >= maxOpen {
		return false
	}
	g.tasks[k] = &task{
		call:   r.call,
		permit: r.permit,
		expiry: time.AfterFunc(taskTimeout, func() { g.endTask(k, gate.Unknown, nil) }),
	}
	return true
}

// recordTaskReply records a task's outcome, if the response holds it.
func (g *Gateway) recordTaskReply(r *request, m *message) resultEdit {
	k := taskKey(r.scope, r.taskID)
	failure := m.envelope.get("error").Raw
	switch {
	case r.method == methodTaskResult && failure != nil:
		// This is the call's own error, or says that the server has lost the task.
		g.endTask(k, gate.Unknown, failure)
	case r.method == methodTaskResult:
		return g.endTask(k, resultStatus(m.result()), m.envelope.get("result").Raw).addTo
	case failure == nil && (r.method == methodTaskGet || r.method == methodTaskCancel):
		return g.recordTaskReport(k, m.result(), m.envelope.get("result").Raw)
	}
	return nil
}

// relayTaskNotification passes on a task's state. If the task may have ended, its outcome is recorded first.
func (g *Gateway) relayTaskNotification(c client, m *message) {
	params := m.envelope.object("params")
	state := params.text("status")
	if state == "working" || state == "input_required" {
		c.send(m.raw)
		return
	}
	c.schedule(func() {
		g.recordTaskReport(taskKey(c.scope, params.text("taskId")), params, m.envelope.get("params").Raw)
		c.send(m.raw)
	})
}

// recordTaskReport records the outcome in a report of a task's state, if it has one.
func (g *Gateway) recordTaskReport(k key, report object, content []byte) resultEdit {
	state := report.text("status")
	if !isUnambiguous(report) || state == "cancelled" {
		g.endTask(k, gate.Unknown, content)
		return nil
	}
	if state == "failed" {
		g.endTask(k, gate.Failed, content)
		return nil
	}
	// If a completed task's report has no result, tasks/result will deliver it.
	if state != "completed" || !report.has("result") {
		return nil
	}
	result := report.object("result")
	added := g.endTask(k, resultStatus(result), report.get("result").Raw)
	if result == nil {
		return nil
	}
	return func(report object) object {
		return report.with("result", added.addTo(report.object("result")).encode())
	}
}

// endTask stops tracking a task and records its outcome. It records nothing for a task that is unknown or between rounds.
func (g *Gateway) endTask(k key, status gate.Status, content []byte) annotation {
	g.mu.Lock()
	t := g.tasks[k]
	delete(g.tasks, k)
	g.mu.Unlock()
	if t == nil {
		return annotation{}
	}
	t.expiry.Stop()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.permit == nil {
		return annotation{}
	}
	return g.finish(t.permit, status, content)
}

// authorizeUpdate treats a task's answers as a later round of its call, since they steer what runs.
func (g *Gateway) authorizeUpdate(r *request, m *message, onWait func([]byte)) (params object, refusal []byte) {
	g.mu.Lock()
	t := g.tasks[taskKey(r.scope, r.taskID)]
	g.mu.Unlock()
	if t == nil {
		const why = "This gateway knows of no such task in progress, so it cannot authorize answers for it. Call the tool again."
		return nil, r.refusal(why, "")
	}
	call := t.call
	call.RawInputResponses = m.params.get("inputResponses").Raw
	call.RequestState = jcs.Object(jcs.M("taskId", jcs.String(r.taskID))) // no tools/call may bring an object
	if _, err := jcs.ParseExact(call.RawInputResponses); err != nil && call.RawInputResponses != nil {
		return nil, r.refusal("The answers cannot be signed: "+err.Error(), "")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.permit != nil {
		if err := t.permit.Suspend(context.Background(), call.RequestState, nil); err != nil {
			g.logUnrecorded(t.permit, err)
		}
	}
	t.permit, refusal = g.requestPermit(r, call, onWait)
	if t.permit == nil {
		return nil, refusal
	}
	if call.RawInputResponses == nil {
		return m.params, nil
	}
	return m.params.with("inputResponses", t.permit.RawInputResponses()), nil
}
