package mcp

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tallystick-project/tallystick/gate"
)

const (
	// drainPatience is how long requests in flight have once the client's input has ended.
	drainPatience = 10 * time.Second
	// Reading from the client pauses while this many bytes are yet to be sent. Each
	// message counts as at least leastWeight; a call that waits for a person, as none.
	maxUnsent, leastWeight = 2 * maxMessage, 512 << 10
	// Reading from the server pauses while this many results wait for the ledger, or for a slow client.
	maxSettling = 256
)

// A Server is what a stdio client can be connected to: a [Command] or an [Upstream].
type Server interface {
	// Name is what approvals are bound to, unless the operator chooses another.
	Name() string
	// connect hands the server's messages to [Gateway.fromServer] until the link is closed.
	connect(g *Gateway, c client) (link, error)
}

// A link is an open connection to a server.
type link interface {
	// send delivers a message at most once. For a request, r is its own; for a cancellation, its target's or nil.
	send(m *message, wire []byte, r *request)
	// ended is closed if the server goes away.
	ended() <-chan struct{}
	// close stops the server, in a hurry once ctx has ended. It returns when no
	// more messages will come, with an error if the server had failed by itself.
	close(ctx context.Context) error
}

// A stdioSession joins one client to one server.
type stdioSession struct {
	*Gateway
	client   client
	server   link
	unsent   *semaphore.Weighted
	sending  *crew         // what is not yet sent or refused
	turn     chan struct{} // closed once the latest message that is in turn has been sent
	settling *crew
	settlers chan struct{}
}

// ServeStdio relays between the server and a client on these streams, until
// either ends or ctx does. A gateway serves once.
func (g *Gateway) ServeStdio(ctx context.Context, server Server, in io.Reader, out io.Writer) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	output := &lineWriter{w: out}
	s := &stdioSession{
		Gateway: g, unsent: semaphore.NewWeighted(maxUnsent), sending: newCrew(), turn: make(chan struct{}),
		settling: newCrew(), settlers: make(chan struct{}, maxSettling),
	}
	close(s.turn)
	s.client = client{later: s.later, send: func(message []byte) {
		if message != nil && output.write(message) != nil {
			hangUp()
		}
	}}
	var err error
	if s.server, err = server.connect(g, s.client); err != nil {
		return err
	}
	admitting, stopAdmitting := context.WithCancel(ctx)
	go func() {
		select {
		case <-s.server.ended():
			stopAdmitting()
		case <-admitting.Done():
		}
	}()

	inputEnded := make(chan struct{})
	go func() {
		defer close(inputEnded)
		newLineReader(in).each(func(line []byte, fault error) { s.fromClient(admitting, line, fault) })
	}()
	select {
	case <-admitting.Done():
	case <-inputEnded:
		// A script that pipes its requests in still wants their replies.
		g.stop()
		waitUntil(admitting, drainPatience, s.idle)
	}
	stopAdmitting()
	err = s.server.close(ctx)
	waitUntil(context.Background(), drainPatience, s.sending.idle)
	for _, r := range g.unanswered() {
		s.settling.run(func() { s.client.send(g.abandon(r, gate.Unknown, "The server stopped before it answered.")) })
	}
	// A client that has stopped reading must not keep us alive.
	waitUntil(context.Background(), drainPatience, s.settling.idle)
	return err
}

func (s *stdioSession) later(work func()) {
	s.settlers <- struct{}{}
	s.settling.run(func() {
		work()
		<-s.settlers
	})
}

func (s *stdioSession) fromClient(ctx context.Context, line []byte, fault error) {
	var m *message
	if fault == nil {
		m, fault = parseFromClient(line)
	}
	switch {
	case fault != nil:
		s.log.Warn("refused a message from the client", "error", fault)
		s.client.send(rejection(line, fault))
	case m.isRequest():
		s.request(ctx, m)
	case m.method == methodCancelled:
		if r, forward := s.cancel(scope{}, m); forward {
			s.sendInTurn(ctx, m, m.raw, r)
		}
	default:
		s.sendInTurn(ctx, m, m.raw, nil)
	}
}

// request admits on the reader's goroutine, so that a cancellation finds what it follows.
func (s *stdioSession) request(ctx context.Context, m *message) {
	r, refusal := s.admit(ctx, scope{}, m)
	if r == nil {
		s.client.send(refusal)
		return
	}
	gated := isGated(m) && s.afterTurn(ctx, m, func(release func()) {
		wire, reply := s.clear(r, m, func(progress []byte) {
			release()
			s.client.send(progress)
		})
		if wire != nil {
			s.server.send(m, wire, r)
		}
		s.client.send(reply)
	})
	if gated {
		return
	}
	// A call comes here only once ctx has ended, and the gate then refuses it at once.
	wire, reply := s.clear(r, m, nil)
	if wire != nil {
		s.sendInTurn(ctx, m, wire, r)
	}
	s.client.send(reply)
}

// sendInTurn keeps messages in order without holding up the reader, which must
// see the client's input end even if the server has stopped reading its own.
func (s *stdioSession) sendInTurn(ctx context.Context, m *message, wire []byte, r *request) {
	sent := make(chan struct{})
	if s.afterTurn(ctx, m, func(func()) { s.server.send(m, wire, r); close(sent) }) {
		s.turn = sent
	}
}

// afterTurn runs work in the background, once all that is in turn has been sent,
// unless ctx ends before there is room for m. Work may give up that room early.
func (s *stdioSession) afterTurn(ctx context.Context, m *message, work func(release func())) bool {
	weight, turn := int64(max(len(m.raw), leastWeight)), s.turn
	if s.unsent.Acquire(ctx, weight) != nil {
		return false
	}
	s.sending.run(func() {
		release := sync.OnceFunc(func() { s.unsent.Release(weight) })
		defer release()
		<-turn
		work(release)
	})
	return true
}

// idle reports whether every request that will have an answer has had it.
func (s *stdioSession) idle() bool {
	return s.sending.idle() && !slices.ContainsFunc(s.unanswered(), func(r *request) bool {
		return r.ctx.Err() == nil && r.method != methodListen
	})
}
