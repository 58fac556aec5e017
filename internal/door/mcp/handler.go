package mcp

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/door/listener"
)

// absentPatience is how long a reply is awaited once its client has gone, or must come back for it.
const absentPatience = time.Hour

// Handler serves Streamable HTTP clients at /mcp and at the root. When ctx ends,
// so do waits for approval and streams that carry no call.
func (g *Gateway) Handler(ctx context.Context, upstream *Upstream) http.Handler {
	context.AfterFunc(ctx, g.stop)
	mux := http.NewServeMux()
	for _, path := range []string{"/mcp", "/{$}"} {
		for method, serve := range map[string]func(*exchange){
			http.MethodPost: (*exchange).post, http.MethodGet: (*exchange).get, http.MethodDelete: (*exchange).delete,
		} {
			mux.HandleFunc(method+" "+path, func(w http.ResponseWriter, r *http.Request) { g.serveExchange(upstream, w, r, serve) })
		}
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

	streaming bool
	event     event    // whose id the next message carries
	status    int      // of a response that is no stream,
	body      [][]byte // and its messages
}

func (g *Gateway) serveExchange(upstream *Upstream, w http.ResponseWriter, in *http.Request, serve func(*exchange)) {
	x := &exchange{Gateway: g, upstream: upstream, w: w, in: in, header: http.Header{}, status: http.StatusOK}
	copyHeaders(x.header, in.Header, "Accept", headerLastEventID, "Traceparent", "Tracestate")
	x.client = client{scope: scope{session: in.Header.Get(headerSession)}, send: x.send, later: func(work func()) { work() }}
	if x.client.scope.session == "" {
		x.client.scope = g.newExchange()
	}
	if len(in.Header.Values(headerSession)) > 1 || len(in.Header.Values(headerVersion)) > 1 {
		x.refuse(http.StatusBadRequest, errorReply("", codeHeaderMismatch, "A session or version header is repeated."))
	} else {
		serve(x)
	}
	if x.streaming || x.status == 0 {
		return
	}
	body := bytes.Join(x.body, []byte(","))
	if len(x.body) > 1 {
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
	switch {
	case message == nil:
	case x.streaming:
		x.write(message)
	default:
		x.body = append(x.body, message)
	}
}

func (x *exchange) startStream() {
	if !x.streaming {
		x.streaming = true
		x.w.Header().Set("Content-Type", typeStream)
		x.w.Header().Set("Cache-Control", "no-cache, no-transform")
		x.w.Header().Set("X-Accel-Buffering", "no")
		_ = http.NewResponseController(x.w).Flush()
	}
}

// write ignores failure, which ends the request's context.
func (x *exchange) write(message []byte) {
	_, _ = x.w.Write(x.event.encode(message))
	_ = http.NewResponseController(x.w).Flush()
	x.event = event{}
}

func (x *exchange) post() {
	if mediaType(x.in.Header) != typeJSON {
		x.refuse(http.StatusUnsupportedMediaType, errorReply("", codeInvalidRequest, "Content-Type must be application/json."))
		return
	}
	body, ok := listener.ReadBody(x.w, x.in)
	if !ok {
		x.status = 0 // it has replied
		return
	}
	m, err := parseFromClient(body)
	if err != nil {
		x.refuse(http.StatusBadRequest, rejection(body, err))
		return
	}
	if err := x.checkHeaders(x.in.Header, m); err != nil {
		x.refuse(http.StatusBadRequest, errorReply(m.id, codeHeaderMismatch, "Tallystick did not relay this message: "+err.Error()))
		return
	}
	if isModern(x.in.Header, m) && x.client.scope.session != "" {
		x.header.Del(headerSession)
		x.client.scope = x.newExchange()
	}
	if m.isRequest() {
		x.request(m)
		return
	}
	if m.method == methodCancelled {
		if _, forward := x.cancel(x.client.scope, m); !forward {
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
	wire, reply := x.clear(r, m, func(progress []byte) {
		if progress != nil && strings.Contains(strings.ToLower(x.in.Header.Get("Accept")), typeStream) {
			x.startStream()
			x.send(progress)
		}
	})
	if wire == nil {
		listener.Outcome(x.in.Context(), "refused")
		if x.send(reply); reply == nil {
			x.startStream() // an empty stream is the one valid way to give no reply
		}
		return
	}
	if r.permit != nil {
		listener.Outcome(x.in.Context(), "allowed")
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(x.in.Context()))
	defer cancel()
	if r.method == methodListen {
		defer context.AfterFunc(x.stopping, cancel)()
	}
	defer context.AfterFunc(x.in.Context(), func() {
		defer cancel()
		select {
		case <-ctx.Done():
		case <-x.stopping.Done():
		case <-time.After(x.patienceFor(r)):
		}
	})()
	x.forward(ctx, wire, r)
}

// patienceFor says how long to keep reading from the server once the client has disconnected.
func (g *Gateway) patienceFor(r *request) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.open[r.key] != r:
		return cancelGrace // the stream is about to end, and its connection can be used again
	case r.modern || r.resumable || r.permit == nil:
		return 0 // the server should see that it was cancelled, or may be resumed
	default:
		return absentPatience // the call runs on, and its result belongs in the ledger
	}
}

func (x *exchange) get() {
	ctx, cancel := context.WithCancel(x.in.Context())
	defer cancel()
	defer context.AfterFunc(x.stopping, cancel)()
	x.forward(ctx, nil, nil)
}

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
		status, why := failure.describe()
		if r == nil {
			x.refuse(http.StatusBadGateway, errorReply("", codeInternal, why))
		} else {
			// With status 200, so that no client or proxy sends the call again.
			x.send(x.abandon(r, status, why))
		}
		return
	}
	defer response.Body.Close()
	copyHeaders(x.w.Header(), response.Header, "Allow", "Retry-After")
	if !isStream(response) {
		switch x.status = response.StatusCode; {
		case r != nil && (isSuccess(response) || r.permit != nil && x.status >= http.StatusInternalServerError):
			x.status = http.StatusOK
		case isOurTrouble(x.status):
			x.status = http.StatusBadGateway // a 401 would tell the client that its own token is wrong
		}
		x.fromBody(x.client, r, response)
		return
	}
	x.startStream()
	resumable := false
	closed := readEvents(response.Body, func(e event) {
		if r != nil && r.session != "" && e.id != "" && !resumable {
			x.mu.Lock()
			resumable, r.resumable = true, true
			x.mu.Unlock()
		}
		if x.event = e; len(e.data) > 0 {
			x.fromServer(x.client, e.data, e.fault)
		}
		if len(e.data) == 0 || x.event.id != "" {
			x.write(nil)
		}
	})
	switch {
	case r == nil:
	case resumable:
		x.mu.Lock()
		defer x.mu.Unlock()
		if !r.cancelled {
			x.abandonAfter(r, absentPatience)
		}
	case closed && r.session != "":
		// In a session a server may close a stream when it likes, and the client is to see just that.
		x.abandon(r, gate.Unknown, "")
	default:
		x.send(x.abandon(r, gate.Unknown, streamEnded))
	}
}
