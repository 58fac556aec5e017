// Package mcp puts a gate in front of a Model Context Protocol server.
//
// A [Gateway] holds the checks, whatever the transport. Each request from the
// client is admitted, cleared (for a tool call, by the gate), sent, and then
// settled by the one reply that matches it or abandoned. A reply that matches no
// request is dropped, so the client sees no result that the ledger has not.
// Everything else is relayed as it was written.
package mcp

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tallystick-project/tallystick/gate"
)

// DefaultHold leaves time to answer before clients give up, at about 60 seconds.
const DefaultHold = 45 * time.Second

const (
	// maxOpen bounds the requests in flight, and the tasks that are followed.
	maxOpen = 16384
	// Requests in flight that are above largeRequest share maxLargeBytes.
	largeRequest, maxLargeBytes = 16 << 10, 256 << 20
	// cancelGrace is how long a cancelled call has to report what became of it.
	cancelGrace = 2 * time.Second
)

// A Gateway relays between clients and one server, and gates their tool calls.
type Gateway struct {
	gate *gate.Gate
	hold time.Duration
	log  *slog.Logger

	stopping context.Context // once it ends, no call waits for a person
	stop     context.CancelFunc

	exchanges atomic.Uint64

	mu       sync.Mutex
	open     map[key]*request
	large    int                  // bytes of the open requests
	closed   recent[key, *answer] // requests that the server may still answer; nil if nobody is listening
	progress map[key]*request     // by token, the calls for which we sent progress of our own
	tasks    map[key]*task
	mirrors  map[string][]mirror // by tool
}

// New returns a gateway that holds a call this long for a person's answer.
func New(g *gate.Gate, hold time.Duration, log *slog.Logger) *Gateway {
	gateway := &Gateway{
		gate: g, hold: hold, log: log,
		open: map[key]*request{}, progress: map[key]*request{}, tasks: map[key]*task{}, mirrors: map[string][]mirror{},
	}
	gateway.stopping, gateway.stop = context.WithCancel(context.Background())
	return gateway
}

// A scope is where ids are unique: a stdio connection (the zero scope), an HTTP
// session, or one HTTP exchange outside any session.
type scope struct {
	session  string
	exchange uint64
}

func (g *Gateway) newExchange() scope { return scope{exchange: g.exchanges.Add(1)} }

type key struct {
	scope
	id string
}

// A request is one that a client has sent and the server has yet to answer.
type request struct {
	key             // as the server knows it
	clientID string // differs if the client's id was in use
	method   string
	modern   bool
	token    string // for progress
	taskID   string
	large    int // its size, if it is large

	ctx    context.Context // ends when the client no longer wants an answer
	cancel context.CancelFunc

	// Set while it is cleared, and fixed once it is sent.
	call   gate.Call
	permit *gate.Permit
	ticks  int // how many progress notifications were ours

	// Guarded by the gateway's mutex.
	waited    bool // for a person
	sent      bool
	cancelled bool // by the client, which expects no reply
	resumable bool // its reply may come, or come again, on another stream
	deadline  *time.Timer
}

// admit opens a request, or returns the reply that refuses it.
func (g *Gateway) admit(ctx context.Context, s scope, m *message) (*request, []byte) {
	r := &request{
		key: key{s, m.id}, clientID: m.id, method: m.method,
		modern: m.version() != "", token: identifier(m.meta("progressToken")),
	}
	if strings.HasPrefix(m.method, "tasks/") {
		r.taskID = m.params.text("taskId")
	}
	if len(m.raw) > largeRequest {
		r.large = len(m.raw)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.open) >= maxOpen || g.large+r.large > maxLargeBytes {
		return nil, errorReply(m.id, codeInternal, fmt.Sprintf(
			"Tallystick has too many requests in flight (the limit is %d, or %d MiB of large ones). Try again later.", maxOpen, maxLargeBytes>>20))
	}
	// Under a shared id, one request's reply would be recorded as the other's.
	if _, lingers := g.closed.get(r.key); lingers || g.open[r.key] != nil {
		r.id = `"tallystick-` + rand.Text() + `"`
	}
	r.ctx, r.cancel = context.WithCancel(ctx)
	g.open[r.key], g.large = r, g.large+r.large
	return r, nil
}

// isGated reports whether clearing a message involves the gate, and so takes time.
func isGated(m *message) bool { return m.method == methodCall || m.method == methodTaskUpdate }

// clear returns the message for the server, which must then be sent once. If
// there is none, the request is over, and reply is for the client unless it is nil.
// While a call waits for a person, onWait gets a progress notification, or nil if none is allowed.
func (g *Gateway) clear(r *request, m *message, onWait func(progress []byte)) (forward, reply []byte) {
	envelope := m.envelope
	if isGated(m) {
		var params object
		if params, reply = g.authorize(r, m, onWait); params == nil {
			g.take(r)
			return nil, g.unlessCancelled(r, reply)
		}
		envelope = envelope.with("params", params.encode()).with("method", []byte(`"`+m.method+`"`))
	}
	g.mu.Lock()
	sent := r.ctx.Err() == nil
	if r.sent = sent; sent && r.ticks > 0 {
		g.progress[key{r.scope, r.token}] = r
	}
	g.mu.Unlock()
	switch {
	case !sent:
		return nil, g.abandon(r, gate.Failed, "The request was interrupted before it was sent.")
	case r.id != r.clientID:
		return envelope.with("id", []byte(r.id)).encode(), nil
	case isGated(m):
		return envelope.encode(), nil
	}
	return m.raw, nil
}

func (g *Gateway) isOpen(r *request) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.open[r.key] == r
}

// take ends a request. Only the caller that gets true may record its outcome.
func (g *Gateway) take(r *request) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.takeLocked(r)
}

func (g *Gateway) takeLocked(r *request) bool {
	if g.open[r.key] != r {
		return false
	}
	delete(g.open, r.key)
	g.large -= r.large
	if token := (key{r.scope, r.token}); g.progress[token] == r {
		delete(g.progress, token)
	}
	if r.deadline != nil {
		r.deadline.Stop()
	}
	r.cancel()
	return true
}

// abandon ends a request that the server will not answer, and returns the reply
// to give in its place: nil if it had ended already, or was cancelled.
func (g *Gateway) abandon(r *request, status gate.Status, why string) []byte {
	g.mu.Lock()
	taken := g.takeLocked(r)
	if taken && r.sent && r.exchange == 0 {
		g.closed.put(r.key, nil)
	}
	g.mu.Unlock()
	switch {
	case !taken:
		return nil
	case r.permit == nil:
		return g.unlessCancelled(r, errorReply(r.clientID, codeInternal, why))
	case status == gate.Unknown:
		why += " The call may or may not have run: check before you repeat it."
	default:
		why += " The call did not run."
	}
	g.finish(r.permit, status, nil)
	return g.unlessCancelled(r, r.refusal(why, r.permit.ID()))
}

func (g *Gateway) unlessCancelled(r *request, reply []byte) []byte {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.cancelled {
		return nil
	}
	return reply
}

// cancel acts on a client's notifications/cancelled. It returns the request, if
// that is open, and whether the server needs to hear of it.
func (g *Gateway) cancel(s scope, m *message) (r *request, forward bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	id := identifier(m.params.get("requestId"))
	if r = g.open[key{s, id}]; r == nil {
		for _, other := range g.open {
			switch {
			case other.clientID != id:
			case s.exchange != 0 && other.exchange != 0 && other.waited && !other.sent:
				// Without a session we cannot tell whose it is. If another client's, that one is told to repeat it.
				other.cancel()
			case other.scope == s:
				r = other
				m.raw = m.envelope.with("params", m.params.with("requestId", []byte(r.id)).encode()).encode()
			}
		}
	}
	if r == nil {
		return nil, true
	}
	if r.sent && !r.cancelled {
		g.abandonAfter(r, cancelGrace)
	}
	r.cancelled = true
	r.cancel()
	return r, r.sent
}

// abandonAfter gives up on a request for which no client is waiting. The caller holds the mutex.
func (g *Gateway) abandonAfter(r *request, patience time.Duration) {
	if g.open[r.key] != r {
		return
	}
	if r.deadline == nil {
		r.deadline = time.AfterFunc(patience, func() { g.abandon(r, gate.Unknown, "") })
	}
	r.deadline.Reset(patience)
}

// unanswered returns the open requests that the server has been sent.
func (g *Gateway) unanswered() (sent []*request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range g.open {
		if r.sent {
			sent = append(sent, r)
		}
	}
	return sent
}

// A recent map remembers at least the last maxOpen keys that were put in it.
type recent[K comparable, V any] struct{ newer, older map[K]V }

func (r *recent[K, V]) put(k K, v V) {
	if r.newer == nil || len(r.newer) == maxOpen {
		r.newer, r.older = map[K]V{}, r.newer
	}
	r.newer[k] = v
}

func (r *recent[K, V]) get(k K) (V, bool) {
	v, ok := r.newer[k]
	if !ok {
		v, ok = r.older[k]
	}
	return v, ok
}
