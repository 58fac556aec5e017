package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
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

var errBusy = errors.New("the server holds too many large requests")

// A meteredBody counts what is read against the listener's limit for all requests together.
type meteredBody struct {
	io.ReadCloser
	exchange *exchange
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	l := b.exchange.listener
	b.exchange.bodyBytes.Add(int64(n))
	if l.bodyBytes.Add(int64(n)) > l.limits.bodyBytes {
		return n, errBusy
	}
	return n, err
}

// ReadBody returns a request's whole body. If it cannot, it has sent the refusal.
func ReadBody(w http.ResponseWriter, r *http.Request) (body []byte, ok bool) {
	body, err := io.ReadAll(r.Body)
	switch large, isLarge := errors.AsType[*http.MaxBytesError](err); {
	case err == nil:
		return body, true
	case isLarge:
		refuseLarge(w, r, large.Limit)
	case errors.Is(err, errBusy):
		refuseBusy(w, r)
	case errors.Is(err, os.ErrDeadlineExceeded):
		refuse(w, r, http.StatusRequestTimeout, "too-slow", "the body did not arrive in time")
	default:
		refuse(w, r, http.StatusBadRequest, "incomplete-body", "the body was cut short")
	}
	return nil, false
}

func refuseLarge(w http.ResponseWriter, r *http.Request, limit int64) {
	refuse(w, r, http.StatusRequestEntityTooLarge, "too-large", fmt.Sprintf("the body is larger than the limit of %d bytes", limit))
}

func refuseBusy(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Retry-After", "1")
	refuse(w, r, http.StatusServiceUnavailable, "busy", "the server has reached its limit of requests in flight: try again shortly")
}

func refuse(w http.ResponseWriter, r *http.Request, status int, reason, message string) {
	if r.ProtoMajor == 1 && r.ContentLength != 0 {
		w.Header().Set("Connection", "close") // or net/http would wait for the body before it replies
	}
	Outcome(r.Context(), reason)
	Error(w, status, reason, message)
}

// Error replies with {"error": {"reason", "message"}}. The reason is a stable kebab-case code.
func Error(w http.ResponseWriter, status int, reason, message string) {
	type detail struct {
		Reason  string `json:"reason"`
		Message string `json:"message"`
	}
	JSON(w, status, map[string]detail{"error": {reason, message}})
}

// JSON replies with a value.
func JSON[T any](w http.ResponseWriter, status int, value T) {
	body, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		Error(w, http.StatusInternalServerError, "internal-error", "the reply could not be encoded")
		return
	}
	body = append(body, '\n')
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has gone cannot be told
}
