package mcp

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/door/listener"
)

// detachedTimeout is how long a reply is awaited while no client is connected to receive it.
const detachedTimeout = time.Hour

// alreadyAnswered is the status of an exchange whose response the listener has written.
const alreadyAnswered = 0

// Handler serves Streamable HTTP clients at /mcp and at the root. When ctx ends,
// so do waits for approval and streams that carry no call.
func (g *Gateway) Handler(ctx context.Context, upstream *Upstream) http.Handler {
	context.AfterFunc(ctx, g.stop)
	serve := func(w http.ResponseWriter, in *http.Request) { g.serveExchange(upstream, w, in) }
	mux := http.NewServeMux()
	for _, path := range []string{"/mcp", "/{$}"} {
		mux.HandleFunc("POST "+path, serve)
		mux.HandleFunc("GET "+path, serve)
		mux.HandleFunc("DELETE "+path, serve)
	}
	return mux
}

// An exchange is one HTTP request from a client, handled wholly on its own goroutine.
type exchange struct {
	*Gateway
	upstream *Upstream
	w        http.ResponseWriter
	in       *http.Request
	header   http.Header // for the upstream
	client   client

	// Once the response is a stream, each message is written as it comes.
	streaming bool
	event     event // the server's event, whose id the next message carries

	// Otherwise, these are written when the exchange ends.
	status   int
	messages [][]byte
}

func (g *Gateway) serveExchange(upstream *Upstream, w http.ResponseWriter, in *http.Request) {
	x := &exchange{Gateway: g, upstream: upstream, w: w, in: in, header: http.Header{}, status: http.StatusOK}
	copyHeaders(x.header, in.Header, "Accept", headerLastEventID, "Traceparent", "Tracestate")
	x.client = client{
		scope:    scope{session: in.Header.Get(headerSession)},
		send:     x.send,
		schedule: func(work func()) { work() },
	}
	if x.client.scope.session == "" {
		x.client.scope = g.newExchangeScope()
	}
	switch {
	case len(in.Header.Values(headerSession)) > 1 || len(in.Header.Values(headerVersion)) > 1:
		x.refuse(http.StatusBadRequest, errorReply("", codeHeaderMismatch, "A session or version header is repeated."))
	case in.Method == http.MethodPost:
		x.post()
	case in.Method == http.MethodDelete:
		x.delete()
	default:
		x.get()
	}

	if x.streaming || x.status == alreadyAnswered {
		return
	}
	body := bytes.Join(x.messages, []byte(","))
	if len(x.messages) > 1 {
		body = slices.Concat([]byte("["), body, []byte("]"))
	}
	if len(body) > 0 {
		w.Header().Set("Content-Type", typeJSON)
	}
	w.WriteHeader(x.status)
	_, _ = w.Write(body) // a client that has gone cannot be told
}

func (x *exchange) refuse(status int, reply []byte) {
	x.status = status
	x.send(reply)
}

func (x *exchange) send(message []byte) {
	if message == nil {
		return
	}
	if x.streaming {
		x.writeEvent(message)
		return
	}
	x.messages = append(x.messages, message)
}

func (x *exchange) startStream() {
	if x.streaming {
		return
	}
	x.streaming = true
	x.w.Header().Set("Content-Type", typeStream)
	x.w.Header().Set("Cache-Control", "no-cache, no-transform")
	x.w.Header().Set("X-Accel-Buffering", "no")
	_ = http.NewResponseController(x.w).Flush()
}

// writeEvent ignores errors, since a failed write ends the request's context.
func (x *exchange) writeEvent(message []byte) {
	_, _ = x.w.Write(x.event.encode(message))
	_ = http.NewResponseController(x.w).Flush()
	x.event = event{}
}

// post handles one message from the client.
func (x *exchange) post() {
	if mediaType(x.in.Header) != typeJSON {
		x.refuse(http.StatusUnsupportedMediaType, errorReply("", codeInvalidRequest, "Content-Type must be application/json."))
		return
	}
	body, ok := listener.ReadBody(x.w, x.in)
	if !ok {
		x.status = alreadyAnswered
		return
	}
	m, err := parseFromClient(body)
	if err != nil {
		x.refuse(http.StatusBadRequest, rejection(body, err))
		return
	}
	if err := x.checkHeaders(x.in.Header, m); err != nil {
		why := "Tallystick did not relay this message: " + err.Error()
		x.refuse(http.StatusBadRequest, errorReply(m.id, codeHeaderMismatch, why))
		return
	}
	if isModern(x.in.Header, m) && x.client.scope.session != "" {
		// A stateless message belongs to no session, whatever its headers say.
		x.header.Del(headerSession)
		x.client.scope = x.newExchangeScope()
	}
	if m.isRequest() {
		x.request(m)
		return
	}
	if m.method == methodCancelled {
		_, forward := x.cancel(x.client.scope, m)
		if !forward {
			x.status = http.StatusAccepted
			return
		}
	}
	x.forward(x.in.Context(), m.raw, nil)
}

func (x *exchange) request(m *message) {
	r, refusal := x.admit(x.in.Context(), x.client.scope, m)
	if r == nil {
		x.refuse(http.StatusServiceUnavailable, refusal)
		return
	}
	wire, reply := x.prepare(r, m, func(progress []byte) {
		if progress != nil && strings.Contains(strings.ToLower(x.in.Header.Get("Accept")), typeStream) {
			x.startStream()
			x.send(progress)
		}
	})
	if wire == nil {
		listener.Outcome(x.in.Context(), "refused")
		if reply == nil {
			x.startStream() // an empty stream is the one valid way to give no reply
			return
		}
		x.send(reply)
		return
	}
	if r.permit != nil {
		listener.Outcome(x.in.Context(), "allowed")
	}

	// The upstream's request may outlast the client's, so that its result still reaches the ledger.
	ctx, cancel := context.WithCancel(context.WithoutCancel(x.in.Context()))
	defer cancel()
	if r.method == methodListen {
		unwatchGateway := context.AfterFunc(x.stopping, cancel)
		defer unwatchGateway()
	}
	unwatchClient := context.AfterFunc(x.in.Context(), func() {
		defer cancel()
		select {
		case <-ctx.Done():
		case <-x.stopping.Done():
		case <-time.After(x.timeoutAfterDisconnect(r)):
		}
	})
	defer unwatchClient()
	x.forward(ctx, wire, r)
}

// timeoutAfterDisconnect says how long to keep reading from the server once the client has disconnected.
func (g *Gateway) timeoutAfterDisconnect(r *request) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.open[r.key] != r:
		return cancelGrace // the stream is about to end, and its connection can be used again
	case r.modern || r.resumable || r.permit == nil:
		return 0 // the server should see that it was cancelled, or may be resumed
	default:
		return detachedTimeout // the call runs on, and its result belongs in the ledger
	}
}

// get relays the server's own stream, or one that the client resumes.
func (x *exchange) get() {
	ctx, cancel := context.WithCancel(x.in.Context())
	defer cancel()
	unwatch := context.AfterFunc(x.stopping, cancel)
	defer unwatch()
	x.forward(ctx, nil, nil)
}

// delete ends a session, and cancels those of its requests that have not been sent.
func (x *exchange) delete() {
	x.mu.Lock()
	for _, r := range x.open {
		if r.scope == x.client.scope && !r.sent {
			r.cancel()
		}
	}
	x.mu.Unlock()
	x.forward(x.in.Context(), nil, nil)
}

// forward makes the same request of the upstream, and relays the response. r is nil unless wire is a request.
func (x *exchange) forward(ctx context.Context, wire []byte, r *request) {
	response, failure := x.upstream.do(ctx, x.in.Method, x.header, wire)
	if failure != nil {
		if r == nil {
			x.refuse(http.StatusBadGateway, errorReply("", codeInternal, failure.why))
			return
		}
		// The status stays 200, so that no client or proxy sends the call again.
		x.send(x.abandon(r, failure.status, failure.why))
		return
	}
	defer response.Body.Close()
	copyHeaders(x.w.Header(), response.Header, "Allow", "Retry-After")
	if isStream(response) {
		x.relayStream(response.Body, r)
		return
	}
	switch {
	case r != nil && isSuccess(response):
		x.status = http.StatusOK
	case r != nil && r.permit != nil && response.StatusCode >= http.StatusInternalServerError:
		x.status = http.StatusOK // the call may have run, and must not be sent again
	case needsOperator(response.StatusCode):
		x.status = http.StatusBadGateway // a 401 would tell the client that its own token is wrong
	default:
		x.status = response.StatusCode
	}
	x.fromBody(x.client, r, response)
}

// relayStream relays the server's events until they end. If r is not nil and is
// still unanswered then, it is abandoned, unless the client can resume the stream.
func (x *exchange) relayStream(stream io.Reader, r *request) {
	x.startStream()
	resumable := false
	closed := readEvents(stream, func(e event) {
		if r != nil && r.session != "" && e.id != "" && !resumable {
			resumable = true
			x.mu.Lock()
			r.resumable = true
			x.mu.Unlock()
		}
		x.event = e
		if len(e.data) > 0 {
			x.fromServer(x.client, e.data, e.readErr)
		}
		// Pass on an event that has no message, and the id of one whose message was dropped.
		if len(e.data) == 0 || x.event.id != "" {
			x.writeEvent(nil)
		}
	})
	if r == nil {
		return
	}
	switch {
	case resumable:
		x.mu.Lock()
		if !r.cancelled {
			x.abandonAfterLocked(r, detachedTimeout)
		}
		x.mu.Unlock()
	case closed && r.session != "":
		// In a session a server may close a stream at any time, so the client gets no error of ours.
		x.abandon(r, gate.Unknown, "")
	default:
		x.send(x.abandon(r, gate.Unknown, streamEnded))
	}
}
