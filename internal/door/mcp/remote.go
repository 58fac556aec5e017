package mcp

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/tallystick-project/tallystick/gate"
)

const (
	// orderPatience bounds what must be delivered before the client's next message is read.
	orderPatience = 30 * time.Second
	// A stream is given up after this many attempts in a row to resume it have brought nothing.
	resumeAttempts = 5
	resumeDelay    = time.Second
)

// A remote does for a stdio client what an HTTP client would do for itself: it
// keeps the session, writes the headers and resumes streams.
type remote struct {
	*Upstream
	gateway *Gateway
	client  client
	ctx     context.Context
	hangUp  context.CancelFunc
	busy    *crew

	mu        sync.Mutex
	session   session
	handshake []byte // the client's initialize request
	renewing  sync.Mutex
}

type session struct{ id, version string }

func (s session) header() http.Header {
	h := http.Header{"Accept": {typeJSON + ", " + typeStream}}
	if s.id != "" {
		h.Set(headerSession, s.id)
	}
	if s.version != "" {
		h.Set(headerVersion, s.version)
	}
	return h
}

func (u *Upstream) connect(g *Gateway, c client) (link, error) {
	l := &remote{Upstream: u, gateway: g, client: c, busy: newCrew()}
	l.ctx, l.hangUp = context.WithCancel(context.Background())
	return l, nil
}

func (l *remote) current() session {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.session
}

func (l *remote) send(m *message, wire []byte, r *request) {
	s := l.current()
	h := s.header()
	if m.version() != "" {
		s, h = session{}, session{}.header()
		for name, values := range l.gateway.mirrored(m) {
			for _, value := range values {
				h.Add(name, headerValue(value))
			}
		}
	}
	switch {
	case m.method == methodInitialize && m.isRequest():
		l.initialize(wire, r)
	case m.isRequest():
		l.busy.run(func() { l.request(s, h, wire, r) })
	case m.method == methodCancelled && (r == nil || r.modern): // closing the stream has said it
	case l.notify(h, wire) && m.method == methodInitialized:
		l.busy.run(func() { l.listen(s) })
	}
}

// notify delivers a notification or a response.
func (l *remote) notify(h http.Header, wire []byte) (accepted bool) {
	ctx, cancel := context.WithTimeout(l.ctx, orderPatience)
	defer cancel()
	response, failure := l.do(ctx, http.MethodPost, h, wire)
	if failure != nil {
		l.gateway.log.Warn("a message did not reach the server", "error", failure.err)
		return false
	}
	response.Body.Close()
	if !isSuccess(response) {
		l.gateway.log.Warn("the server turned a message away", "status", response.StatusCode)
	}
	return isSuccess(response)
}

func (l *remote) request(s session, h http.Header, wire []byte, r *request) {
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	// Once nobody wants an answer, closing the stream is how a stateless call is cancelled.
	// The delay lets a stream that was answered end by itself, which keeps its connection.
	defer context.AfterFunc(r.ctx, func() {
		if r.modern && l.gateway.isOpen(r) {
			cancel()
		} else {
			time.AfterFunc(cancelGrace, cancel)
		}
	})()
	response, failure := l.do(ctx, http.MethodPost, h, wire)
	if failure != nil {
		status, why := failure.describe()
		l.client.send(l.gateway.abandon(r, status, why))
		return
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound && s.id != "" {
		l.renew(s)
		l.client.send(l.gateway.abandon(r, gate.Failed, "The server had ended the session, so the gateway has asked for a new one. Repeat the request."))
		return
	}
	l.receive(ctx, l.client, s, r, response)
}

// receive relays the response to a request, and resumes its stream if that ends too soon.
func (l *remote) receive(ctx context.Context, c client, s session, r *request, response *http.Response) {
	if !isStream(response) {
		l.gateway.fromBody(c, r, response)
		return
	}
	at := position{delay: resumeDelay}
	l.read(c, response.Body, &at)
	if at.lastID != "" && !r.modern {
		l.resume(ctx, c, s, at, func() bool { return l.gateway.isOpen(r) })
	}
	c.send(l.gateway.abandon(r, gate.Unknown, streamEnded))
}

// A position is where to take up a stream, and when.
type position struct {
	lastID string
	delay  time.Duration
}

func (l *remote) read(c client, stream io.Reader, at *position) (events int) {
	readEvents(stream, func(e event) {
		events++
		at.lastID, at.delay = cmp.Or(e.id, at.lastID), cmp.Or(e.retry, at.delay)
		if len(e.data) > 0 {
			l.gateway.fromServer(c, e.data, e.fault)
		}
	})
	return events
}

// resume asks for the rest of a stream for as long as it is wanted. It never sends a request again.
func (l *remote) resume(ctx context.Context, c client, s session, at position, wanted func() bool) {
	for failures := 0; failures < resumeAttempts && wanted(); failures++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(at.delay):
		}
		at.delay = cmp.Or(at.delay, resumeDelay)
		h := s.header()
		if at.lastID != "" {
			h.Set(headerLastEventID, at.lastID)
		}
		opened := time.Now()
		response, failure := l.do(ctx, http.MethodGet, h, nil)
		if failure != nil {
			continue
		}
		if isStream(response) && (l.read(c, response.Body, &at) > 0 || time.Since(opened) > resumeDelay) {
			failures = -1
		}
		response.Body.Close()
		if response.StatusCode == http.StatusMethodNotAllowed || response.StatusCode == http.StatusNotFound {
			return
		}
	}
}

// listen keeps open the stream on which the server speaks first.
func (l *remote) listen(s session) {
	l.resume(l.ctx, l.client, s, position{}, func() bool { return l.current() == s })
}

// initialize returns once the session is known, since the client's next message needs it.
func (l *remote) initialize(wire []byte, r *request) {
	l.mu.Lock()
	l.handshake = wire
	l.mu.Unlock()
	l.open(wire, r, l.client.send)
}

func (l *remote) open(handshake []byte, r *request, send func([]byte)) {
	ctx, cancel := context.WithTimeout(l.ctx, orderPatience)
	defer cancel()
	response, failure := l.do(ctx, http.MethodPost, session{}.header(), handshake)
	if failure != nil {
		status, why := failure.describe()
		send(l.gateway.abandon(r, status, why))
		return
	}
	defer response.Body.Close()
	s := session{id: response.Header.Get(headerSession)}
	c := client{scope: r.scope, later: func(work func()) { work() }, send: func(message []byte) {
		if m, err := parse(message); err == nil && m.envelope.has("result") && m.id == r.clientID {
			l.mu.Lock()
			l.session = session{s.id, m.result().text("protocolVersion")}
			l.mu.Unlock()
			cancel() // some servers leave the stream open
		}
		send(message)
	}}
	l.receive(ctx, c, s, r, response)
}

// renew repeats the handshake, which a stdio client has no reason to do.
func (l *remote) renew(lost session) {
	l.renewing.Lock()
	defer l.renewing.Unlock()
	l.mu.Lock()
	stale, handshake := l.session == lost, l.handshake
	l.mu.Unlock()
	m, err := parseFromClient(handshake)
	if !stale || err != nil {
		return
	}
	r, _ := l.gateway.admit(l.ctx, l.gateway.newExchange(), m)
	if r == nil {
		return
	}
	if wire, _ := l.gateway.clear(r, m, nil); wire != nil {
		l.open(wire, r, func([]byte) {})
	}
	if s := l.current(); s != lost && l.notify(s.header(), []byte(initialized)) {
		l.busy.run(func() { l.listen(s) })
	}
}

func (l *remote) ended() <-chan struct{} { return nil }

func (l *remote) close(context.Context) error {
	l.hangUp()
	waitUntil(context.Background(), stopStep, l.busy.idle)
	if s := l.current(); s.id != "" {
		ctx, cancel := context.WithTimeout(context.Background(), stopStep)
		defer cancel()
		if response, failure := l.do(ctx, http.MethodDelete, s.header(), nil); failure == nil {
			response.Body.Close()
		}
	}
	return nil
}
