package listener

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"
)

// An exchange is one request's ResponseWriter, and what will be logged about it.
type exchange struct {
	http.ResponseWriter
	listener   *Listener
	started    time.Time
	status     int
	outcome    atomic.Pointer[string]
	bodyBytes  atomic.Int64
	unrecorded bool
}

type exchangeKey struct{}

// Draining returns a channel that closes when the request's listener starts to
// shut down. Idle streams and long polls should end then.
func Draining(ctx context.Context) <-chan struct{} {
	if e, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		return e.listener.draining
	}
	return nil
}

// Outcome labels the request in the log and the metrics. The word must come from a small, fixed set.
func Outcome(ctx context.Context, word string) {
	if e, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		e.outcome.Store(&word)
	}
}

func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }

func (e *exchange) WriteHeader(status int) {
	if e.status < http.StatusOK {
		e.status = status
	}
	e.ResponseWriter.WriteHeader(status)
}

func (e *exchange) Write(p []byte) (int, error) {
	defer e.limitWrite()()
	return e.ResponseWriter.Write(p)
}

// FlushError is what http.ResponseController calls.
func (e *exchange) FlushError() error {
	defer e.limitWrite()()
	return http.NewResponseController(e.ResponseWriter).Flush()
}

// limitWrite drops a client that stops reading. The limit must be lifted between writes, or it would end a quiet stream.
func (e *exchange) limitWrite() (lift func()) {
	control := http.NewResponseController(e.ResponseWriter)
	// Setting a deadline fails only on a dead connection, which the write reports.
	_ = control.SetWriteDeadline(time.Now().Add(e.listener.limits.write))
	return func() { _ = control.SetWriteDeadline(time.Time{}) }
}

// finish records the route's pattern and never the path, the query or the body, which are the client's text.
func (e *exchange) finish(r *http.Request) {
	e.limitWrite() // net/http has yet to send what is buffered
	e.listener.bodyBytes.Add(-e.bodyBytes.Load())
	if e.unrecorded {
		return
	}
	labels := labels{route: r.Pattern, status: cmp.Or(e.status, http.StatusOK)}
	if word := e.outcome.Load(); word != nil {
		labels.outcome = *word
	}
	elapsed := time.Since(e.started)
	e.listener.metrics.record(labels, elapsed)
	e.listener.config.Log.LogAttrs(r.Context(), slog.LevelInfo, "request",
		slog.String("route", labels.route), slog.Int("status", labels.status), slog.String("outcome", labels.outcome),
		slog.Int64("microseconds", elapsed.Microseconds()), slog.String("client", r.RemoteAddr))
}
