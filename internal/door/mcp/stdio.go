package mcp

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tallystick-project/tallystick/gate"
)

const (
	// drainTimeout is how long requests in flight have once the client's input has ended.
	drainTimeout = 10 * time.Second
	// Reading from the client pauses while this many bytes are yet to be sent.
	// A call that waits for a person does not count.
	maxUnsent = 2 * maxMessage
	// Each unsent message counts as at least this many bytes, which bounds their number too.
	minWeight = 512 << 10
	// Reading from the server pauses while this many results wait for the ledger, or for a slow client.
	maxRecording = 256
)

// A Server is what a stdio client can be connected to: a [Command] or an [Upstream].
type Server interface {
	// Name is what approvals are bound to, unless the operator chooses another.
	Name() string
	// connect hands the server's messages to [Gateway.fromServer] until the connection is closed.
	connect(g *Gateway, c client) (connection, error)
}

// A connection carries messages to a server.
type connection interface {
	// send delivers m, as the bytes in wire, at most once. If m is a request, r is
	// that request. If m is a cancellation, r is the request that it cancels, or nil.
	send(m *message, wire []byte, r *request)
	// ended is closed if the server goes away.
	ended() <-chan struct{}
	// close stops the server, and gives it less time once ctx has ended. It returns when
	// no more messages will come, with an error if the server had failed by itself.
	close(ctx context.Context) error
}

// A stdioSession joins one client to one server.
type stdioSession struct {
	*Gateway
	client client
	server connection

	// From the client to the server.
	unsent   *semaphore.Weighted // limits the messages in sending to maxUnsent bytes
	sending  atomic.Int64        // messages that are not yet sent or refused
	lastSent chan struct{}       // closed once the latest message given to sendInOrder has been sent

	// From the server to the client.
	recording      atomic.Int64  // replies that are not yet recorded and written
	recordingSlots chan struct{} // limits those to maxRecording
}

// ServeStdio relays between the server and a client on these streams, until
// either ends or ctx does. A gateway serves once.
func (g *Gateway) ServeStdio(ctx context.Context, server Server, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &stdioSession{
		Gateway:        g,
		unsent:         semaphore.NewWeighted(maxUnsent),
		lastSent:       make(chan struct{}),
		recordingSlots: make(chan struct{}, maxRecording),
	}
	close(s.lastSent) // the first message waits for no other
	output := &lineWriter{w: out}
	s.client = client{
		// Results are recorded in the background, so that several can share a commit.
		schedule: func(work func()) {
			s.recordingSlots <- struct{}{}
			goCounted(&s.recording, func() {
				work()
				<-s.recordingSlots
			})
		},
		send: func(message []byte) {
			if message == nil {
				return
			}
			if err := output.write(message); err != nil {
				cancel() // the client has gone
			}
		},
	}
	conn, err := server.connect(g, s.client)
	if err != nil {
		return err
	}
	s.server = conn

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
		eachLine(in, func(line []byte, readErr error) { s.fromClient(admitting, line, readErr) })
	}()
	select {
	case <-admitting.Done():
	case <-inputEnded:
		// A script that pipes its requests in still wants their replies.
		g.stop()
		waitUntil(admitting, drainTimeout, s.idle)
	}

	stopAdmitting()
	err = s.server.close(ctx)
	waitUntil(context.Background(), drainTimeout, func() bool { return s.sending.Load() == 0 })
	for _, r := range g.unanswered() {
		goCounted(&s.recording, func() {
			s.client.send(g.abandon(r, gate.Unknown, "The server stopped before it answered."))
		})
	}
	// The timeout lets the gateway exit even if the client has stopped reading.
	waitUntil(context.Background(), drainTimeout, func() bool { return s.recording.Load() == 0 })
	return err
}

// fromClient handles one line of the client's input, on the goroutine that reads it.
func (s *stdioSession) fromClient(ctx context.Context, line []byte, readErr error) {
	reject := func(why error) {
		s.log.Warn("refused a message from the client", "error", why)
		s.client.send(rejection(line, why))
	}
	if readErr != nil {
		reject(readErr)
		return
	}
	m, err := parseFromClient(line)
	if err != nil {
		reject(err)
		return
	}
	switch {
	case m.isRequest():
		s.request(ctx, m)
	case m.method == methodCancelled:
		r, forward := s.cancel(scope{}, m)
		if forward {
			s.sendInOrder(ctx, m, m.raw, r)
		}
	default:
		s.sendInOrder(ctx, m, m.raw, nil)
	}
}

// request admits a request before the next line is read, so that a cancellation
// always finds it. A gated one is then authorized and sent in the background.
func (s *stdioSession) request(ctx context.Context, m *message) {
	r, refusal := s.admit(ctx, scope{}, m)
	if r == nil {
		s.client.send(refusal)
		return
	}
	if isGated(m) {
		queued := s.enqueue(ctx, m, func(release func()) {
			wire, reply := s.prepare(r, m, func(progress []byte) {
				release() // a call that waits for a person must not stop others from being read
				s.client.send(progress)
			})
			if wire == nil {
				s.client.send(reply)
				return
			}
			s.server.send(m, wire, r)
		})
		if queued {
			return
		}
		// ctx has ended, so the gate refuses the call below without waiting.
	}
	wire, reply := s.prepare(r, m, nil)
	if wire == nil {
		s.client.send(reply)
		return
	}
	s.sendInOrder(ctx, m, wire, r)
}

// sendInOrder sends a message before any that the client wrote after it. It does
// not hold up the reader, which must see the client's input end even if the
// server has stopped reading its own.
func (s *stdioSession) sendInOrder(ctx context.Context, m *message, wire []byte, r *request) {
	sent := make(chan struct{})
	queued := s.enqueue(ctx, m, func(func()) {
		s.server.send(m, wire, r)
		close(sent)
	})
	if queued {
		s.lastSent = sent
	}
}

// enqueue waits for room for m among the unsent messages, and reports false if ctx
// ends first. It then runs work in the background, after every earlier sendInOrder.
// The room is freed when work returns or calls release.
func (s *stdioSession) enqueue(ctx context.Context, m *message, work func(release func())) bool {
	weight := int64(max(len(m.raw), minWeight))
	if err := s.unsent.Acquire(ctx, weight); err != nil {
		return false
	}
	previousSent := s.lastSent
	goCounted(&s.sending, func() {
		release := sync.OnceFunc(func() { s.unsent.Release(weight) })
		defer release()
		<-previousSent
		work(release)
	})
	return true
}

// idle reports whether every request that will have an answer has had it.
func (s *stdioSession) idle() bool {
	if s.sending.Load() > 0 {
		return false
	}
	return !slices.ContainsFunc(s.unanswered(), func(r *request) bool {
		return r.ctx.Err() == nil && r.method != methodListen
	})
}
