// Package mcp puts a gate in front of a Model Context Protocol server.
//
// A [Gateway] holds the checks, whatever the transport. Each request from the
// client goes through the same steps:
//
//  1. [Gateway.admit] adds it to the open requests.
//  2. [Gateway.prepare] has the gate authorize it, if it is a tool call.
//  3. The transport sends it to the server, once.
//  4. [Gateway.deliver] records and relays the one reply that matches it, or
//     [Gateway.abandon] records that none will come.
//
// A reply that matches no request is dropped, so the client sees no result that
// the ledger has not. Everything else is relayed as it was written.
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
	// maxOpen bounds the requests in flight, and the tasks that are tracked.
	maxOpen = 16384
	// A request is large if it has more bytes than largeRequest.
	largeRequest = 16 << 10
	// maxLargeBytes bounds the total size of the large requests in flight.
	maxLargeBytes = 256 << 20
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

	exchanges atomic.Uint64 // numbers the scopes that have no session

	mu         sync.Mutex
	open       map[key]*request
	largeBytes int // of the open requests
	closed     closedRequests
	progress   map[key]*request // by token, the calls for which we sent progress of our own
	tasks      map[key]*task
	mirrors    map[string][]mirror // by tool
}

// New returns a gateway that holds a call this long for a person's answer.
func New(g *gate.Gate, hold time.Duration, log *slog.Logger) *Gateway {
	stopping, stop := context.WithCancel(context.Background())
	return &Gateway{
		gate:     g,
		hold:     hold,
		log:      log,
		stopping: stopping,
		stop:     stop,
		open:     map[key]*request{},
		progress: map[key]*request{},
		tasks:    map[key]*task{},
		mirrors:  map[string][]mirror{},
	}
}

// A scope is where ids are unique: a stdio connection (the zero scope), an HTTP
// session, or one HTTP exchange outside any session.
type scope struct {
	session  string
	exchange uint64
}

func (g *Gateway) newExchangeScope() scope { return scope{exchange: g.exchanges.Add(1)} }

// A key names a request, a progress token or a task within its scope.
type key struct {
	scope
	id string
}

// A request is one that a client has sent and the server has yet to answer.
type request struct {
	key                  // as the server knows it
	clientID      string // differs from id if the client's id was in use
	method        string
	modern        bool // it follows a revision without sessions
	progressToken string
	taskID        string
	largeBytes    int // its size if it is large, or else 0

	ctx    context.Context // ends when the client no longer wants an answer
	cancel context.CancelFunc

	// Set while it is prepared, and fixed once it is sent.
	call         gate.Call
	permit       *gate.Permit
	progressSent int // how many progress notifications the gateway itself has sent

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
		key:           key{s, m.id},
		clientID:      m.id,
		method:        m.method,
		modern:        m.version != "",
		progressToken: m.progressToken,
	}
	if strings.HasPrefix(m.method, "tasks/") {
		r.taskID = m.params.text("taskId")
	}
	if len(m.raw) > largeRequest {
		r.largeBytes = len(m.raw)
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.open) >= maxOpen || g.largeBytes+r.largeBytes > maxLargeBytes {
		const busy = "Tallystick has too many requests in flight (the limit is %d, or %d MiB of large ones). Try again later."
		return nil, errorReply(m.id, codeInternal, fmt.Sprintf(busy, maxOpen, maxLargeBytes>>20))
	}
	// Replace an id that is in use, or one request's reply would be recorded as the other's.
	_, recentlyClosed := g.closed.get(r.key)
	if recentlyClosed || g.open[r.key] != nil {
		r.id = `"tallystick-` + rand.Text() + `"`
	}
	r.ctx, r.cancel = context.WithCancel(ctx)
	g.open[r.key] = r
	g.largeBytes += r.largeBytes
	return r, nil
}

// isGated reports whether a message needs the gate's permit, for which it may have to wait.
func isGated(m *message) bool { return m.method == methodCall || m.method == methodTaskUpdate }

// prepare authorizes a request if it is gated, and marks it as sent. It returns
// the bytes for the server, which the caller must then send once. If wire is
// nil, the request has ended, and reply is for the client unless it is nil too.
//
// While a call waits for a person, onWait gets a progress notification now and
// then, or nil if the client asked for none.
func (g *Gateway) prepare(r *request, m *message, onWait func(progress []byte)) (wire, reply []byte) {
	envelope := m.envelope
	if isGated(m) {
		params, refusal := g.authorize(r, m, onWait)
		if params == nil {
			g.remove(r)
			return nil, g.unlessCancelled(r, refusal)
		}
		envelope = envelope.with("params", params.encode())
		envelope = envelope.with("method", []byte(`"`+m.method+`"`)) // without any escapes that the client used
	}

	g.mu.Lock()
	wanted := r.ctx.Err() == nil
	r.sent = wanted
	if wanted && r.progressSent > 0 {
		g.progress[key{r.scope, r.progressToken}] = r
	}
	g.mu.Unlock()

	switch {
	case !wanted:
		return nil, g.abandon(r, gate.Failed, "The request was interrupted before it was sent.")
	case r.id != r.clientID:
		return envelope.with("id", []byte(r.id)).encode(), nil
	case isGated(m):
		return envelope.encode(), nil
	default:
		return m.raw, nil
	}
}

func (g *Gateway) isOpen(r *request) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.open[r.key] == r
}

// remove ends a request, and reports whether it was still open. Only the caller
// that gets true may record its outcome.
func (g *Gateway) remove(r *request) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.removeLocked(r)
}

func (g *Gateway) removeLocked(r *request) bool {
	if g.open[r.key] != r {
		return false
	}
	delete(g.open, r.key)
	g.largeBytes -= r.largeBytes
	token := key{r.scope, r.progressToken}
	if g.progress[token] == r {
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
	wasOpen := g.removeLocked(r)
	if wasOpen && r.sent && r.exchange == 0 {
		// A late reply may still come, so no other request in this scope may use the id.
		g.closed.put(r.key, nil)
	}
	g.mu.Unlock()

	if !wasOpen {
		return nil
	}
	if r.permit == nil {
		return g.unlessCancelled(r, errorReply(r.clientID, codeInternal, why))
	}
	if status == gate.Unknown {
		why += " The call may or may not have run: check before you repeat it."
	} else {
		why += " The call did not run."
	}
	g.finish(r.permit, status, nil)
	return g.unlessCancelled(r, r.refusal(why, r.permit.ID()))
}

// unlessCancelled returns reply, or nil if the client has cancelled the request and so expects none.
func (g *Gateway) unlessCancelled(r *request, reply []byte) []byte {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.cancelled {
		return nil
	}
	return reply
}

// cancel acts on a client's notifications/cancelled. It returns the request, if
// that is open, and whether the server needs to hear of it. If the server knows
// the request by another id, cancel rewrites m.raw to name that id.
func (g *Gateway) cancel(s scope, m *message) (r *request, forward bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	id := identifier(m.params.get("requestId"))
	r = g.open[key{s, id}]
	if r == nil {
		for _, other := range g.open {
			if other.clientID != id {
				continue
			}
			sessionless := s.exchange != 0 && other.exchange != 0
			if sessionless && other.waited && !other.sent {
				// Without a session we cannot tell whose request it is, so end only its
				// wait. If it is another client's, that client is told to repeat it.
				other.cancel()
			} else if other.scope == s {
				r = other
				params := m.params.with("requestId", []byte(r.id))
				m.raw = m.envelope.with("params", params.encode()).encode()
			}
		}
	}
	if r == nil {
		return nil, true
	}
	if r.sent && !r.cancelled {
		g.abandonAfterLocked(r, cancelGrace)
	}
	r.cancelled = true
	r.cancel()
	return r, r.sent
}

// abandonAfterLocked sets when to give up on a request for which no client is waiting.
func (g *Gateway) abandonAfterLocked(r *request, timeout time.Duration) {
	if g.open[r.key] != r {
		return
	}
	if r.deadline != nil {
		r.deadline.Reset(timeout)
		return
	}
	r.deadline = time.AfterFunc(timeout, func() { g.abandon(r, gate.Unknown, "") })
}

// unanswered returns the open requests that the server has been sent.
func (g *Gateway) unanswered() []*request {
	g.mu.Lock()
	defer g.mu.Unlock()
	var sent []*request
	for _, r := range g.open {
		if r.sent {
			sent = append(sent, r)
		}
	}
	return sent
}

// closedRequests remembers requests that have ended but that the server may
// still answer: at least the last maxOpen, and at most twice as many. Each has
// the reply that a resumed stream may repeat, or nil if it was abandoned.
type closedRequests struct{ newer, older map[key]*recordedReply }

func (c *closedRequests) put(k key, reply *recordedReply) {
	if c.newer == nil || len(c.newer) == maxOpen {
		c.older = c.newer
		c.newer = map[key]*recordedReply{}
	}
	c.newer[k] = reply
}

func (c *closedRequests) get(k key) (*recordedReply, bool) {
	if reply, ok := c.newer[k]; ok {
		return reply, true
	}
	reply, ok := c.older[k]
	return reply, ok
}
