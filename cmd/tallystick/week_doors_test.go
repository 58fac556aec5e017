package main

// This file speaks the API's and the hook's protocols, as an agent that runs its own tools does.

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/door/hook"
)

var (
	weekDoors        = []string{"stdio gateway", "HTTP gateway", "hook", "API"}
	weekGatewayDoors = []string{"stdio gateway", "HTTP gateway"}
)

// A weekExchange is one attempt at a call, in its door's protocol.
type weekExchange interface {
	// decision waits until the call is refused, or is let through to its tool.
	decision() weekDecision
	// cancel gives up a call that is held.
	cancel()
	// report ends a call that ran, as succeeded, failed or unknown. It returns what the model is then told.
	report(status string) (told string)
}

// A weekDecision is a door's answer to an attempt.
type weekDecision struct {
	word      string // run, denied, pending, expired or repeat
	arguments string // for the tool, if it is to run
	id        string // of the authorization, if the door names it
	message   string
}

// refusalIn sorts a refusal that has only words for the model.
func refusalIn(message string) weekDecision {
	for _, word := range []string{"denied", "pending", "expired"} {
		if strings.Contains(message, word) {
			return weekDecision{word: word, message: message}
		}
	}
	return weekDecision{word: "some other refusal", message: message}
}

func (w *weekWorld) openExchange(g *weekGate, c *weekCall) weekExchange {
	switch c.door {
	case "stdio gateway":
		return g.stdio.callTool(c)
	case "HTTP gateway":
		return g.http.callTool(c)
	case "hook":
		return w.askHook(c)
	default:
		return w.askAPI(g, c)
	}
}

// The API.

type weekAPIExchange struct {
	*weekWorld
	call    *weekCall
	hangUp  context.CancelFunc
	replies chan *httptest.ResponseRecorder
}

func (w *weekWorld) askAPI(g *weekGate, c *weekCall) weekExchange {
	ctx, hangUp := context.WithCancel(w.t.Context())
	x := &weekAPIExchange{weekWorld: w, call: c, hangUp: hangUp, replies: make(chan *httptest.ResponseRecorder, 1)}
	body := fmt.Sprintf(`{"tool":%q,"arguments":%s,"wait":%v}`, c.rule.tool, c.arguments, weekHold.Seconds())
	go func() {
		x.replies <- postInMemory(ctx, g.api, "/v1/calls", body, http.Header{"Idempotency-Key": {c.name}})
	}()
	return x
}

func postInMemory(ctx context.Context, to http.Handler, path, body string, header http.Header) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, path, strings.NewReader(body))
	request.Header = header
	reply := httptest.NewRecorder()
	to.ServeHTTP(reply, request)
	return reply
}

func (x *weekAPIExchange) decision() weekDecision {
	reply := awaitFromProduct(x.weekWorld, x.replies)
	var body struct {
		Decision string
		Repeat   bool
		ID       string `json:"authorization_id"`
	}
	x.decode(reply.Body.Bytes(), &body)
	decision := weekDecision{word: body.Decision, id: body.ID, message: reply.Body.String()}
	switch {
	case reply.Code == http.StatusOK: // the agent needs to look at nothing else
		decision.word = "run"
		decision.arguments = x.call.arguments
	case body.Repeat:
		decision.word = "repeat"
	}
	return decision
}

func (x *weekAPIExchange) cancel() {
	x.hangUp()
	if reply := awaitFromProduct(x.weekWorld, x.replies); reply.Code == http.StatusOK {
		x.t.Fatalf("%v: the API let a cancelled call through", x.call)
	}
}

// report also checks the verdict in the reply, which the other doors do not give.
func (x *weekAPIExchange) report(status string) string {
	reply := x.postResult(x.call, status)
	if reply.Code != http.StatusOK {
		x.t.Fatalf("%v: the API answered its result with %d: %s", x.call, reply.Code, reply.Body)
	}
	var body struct {
		weekRow
		Notice string
	}
	x.decode(reply.Body.Bytes(), &body)
	x.checkRow("the API's reply", x.call, body.weekRow)
	return body.Notice
}

// postResult goes to any running gate, which need not be the one that let the call through.
func (w *weekWorld) postResult(c *weekCall, status string) *httptest.ResponseRecorder {
	g := pickOne(w.random, w.gates...)
	return postInMemory(w.t.Context(), g.api, "/v1/calls/"+c.id+"/result", fmt.Sprintf(`{"status":%q}`, status), http.Header{})
}

// The hook.

type weekHookExchange struct {
	*weekWorld
	call      *weekCall
	toolUseID string
	interrupt context.CancelFunc
	replies   chan hook.Reply
}

func (w *weekWorld) askHook(c *weekCall) weekExchange {
	ctx, interrupt := context.WithCancel(w.t.Context())
	x := &weekHookExchange{weekWorld: w, call: c, interrupt: interrupt, replies: make(chan hook.Reply, 1)}
	x.toolUseID = fmt.Sprintf("toolu_%x", w.random.Uint64()) // the agent gives each attempt a new one
	go func() { x.replies <- x.sendEvent(ctx, c.arguments, `"hook_event_name":"PreToolUse"`) }()
	return x
}

// sendEvent does what `tallystick hook` does. The command itself would leave a bubble's channel listening for SIGPIPE.
func (x *weekHookExchange) sendEvent(ctx context.Context, arguments, members string) hook.Reply {
	config := x.gateConfig("claude-code")
	config.OneShot = true
	open := func(ctx context.Context) (*gate.Gate, error) { return gate.Open(ctx, config) }
	event := fmt.Sprintf(`{"session_id":"week","tool_use_id":%q,"tool_name":%q,"tool_input":%s,%s}`,
		x.toolUseID, x.call.rule.tool, arguments, members)
	return hook.Hook{Open: open, Hold: weekHold, Deadline: 30 * time.Second}.Answer(ctx, strings.NewReader(event))
}

func (x *weekHookExchange) decision() weekDecision {
	var stdout, stderr bytes.Buffer
	exitCode := awaitFromProduct(x.weekWorld, x.replies).Send(&stdout, &stderr)
	if exitCode != 2 { // no other code stops the agent
		return weekDecision{word: "run", arguments: x.call.arguments}
	}
	return refusalIn(stderr.String())
}

func (x *weekHookExchange) cancel() {
	x.interrupt()
	if x.decision().word == "run" {
		x.t.Fatalf("%v: the hook let a cancelled call through", x.call)
	}
}

func (x *weekHookExchange) report(status string) string {
	members := map[string]string{
		"succeeded": `"hook_event_name":"PostToolUse","tool_response":{"success":true}`,
		"failed":    `"hook_event_name":"PostToolUseFailure","error":"The disk is full"`,
		"unknown":   `"hook_event_name":"PostToolUseFailure","error":"Interrupted by the user","is_interrupt":true`,
	}[status]
	var stdout, stderr bytes.Buffer
	exitCode := x.sendEvent(x.t.Context(), x.call.ranWith[0], members).Send(&stdout, &stderr)
	if exitCode != 0 {
		x.t.Fatalf("%v: the hook answered its result with exit code %d: %s", x.call, exitCode, &stderr)
	}
	if stdout.Len() == 0 {
		return ""
	}
	var output struct {
		HookSpecificOutput struct{ AdditionalContext string }
	}
	x.decode(stdout.Bytes(), &output)
	return output.HookSpecificOutput.AdditionalContext
}
