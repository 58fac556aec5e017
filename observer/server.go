package observer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trust"
)

const (
	beginPath  = "/v1/begin"
	endPath    = "/v1/end"
	cancelPath = "/v1/cancel"

	// MaxSkew is how far a gate's clock may be from an observer's.
	MaxSkew = 30 * time.Second

	maxOpen    = time.Hour // how long a call may run
	maxHeld    = 512 << 20 // bytes kept for all calls
	bytesPerID = 512       // of which one that has ended still takes this much
)

// A Server is an independent observer. A gate tells it only which authorized
// call is starting or has ended. It verifies the authorization, picks the probe
// from its own configuration, keeps `before` to itself, and signs once a call.
//
// It does not authenticate its callers: serve it on a private socket or behind a token.
// Set the fields before the first request.
type Server struct {
	Signer *trust.Signer
	// Trust gives the authorizers' keys. It is called for each call, so a revocation needs no restart.
	Trust func() (*trust.Store, error)
	// Probes comes from [policy.ParseProbes].
	Probes  *policy.Policy
	Watcher *Watcher
	Log     *slog.Logger // optional

	mu    sync.Mutex
	calls map[string]*sighting // by authorization id
	held  int
}

// A sighting outlives its call for as long as the authorization is valid, so
// that a gate cannot begin again and shop for a better `before` or `after`.
type sighting struct {
	open   *openCall // nil until the first look is done, and again once it has ended
	size   int
	forget *time.Timer
}

type openCall struct {
	call                    evidence.Object
	rule                    *policy.Rule
	watch                   Watch
	authorizedAt, expiresAt int64
}

// ErrNotIndependent means that no verifier would count what a [Server] signs.
var ErrNotIndependent = errors.New("not be independent")

// CheckIndependent refuses a Signer that has the key or the identity of a trusted executor.
func (w *Server) CheckIndependent() error {
	store, err := w.Trust()
	if err != nil {
		return err
	}
	for _, key := range store.Keys(trust.Executor) {
		if key.PublicKey().Equal(w.Signer.PublicKey()) || key.Identity() == w.Signer.Identity() {
			return fmt.Errorf("the observer would sign with the key or the name of the executor %q, and so %w", key.Identity(), ErrNotIndependent)
		}
	}
	return nil
}

// ServeHTTP answers a [Watcher]. docs/observers.md has the protocol.
func (w *Server) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	reply, status, err := w.serve(r)
	if err != nil {
		w.log().Warn("refused", "path", r.URL.Path, "cause", brief(err))
		http.Error(out, brief(err), status)
		return
	}
	out.Header().Set("Content-Type", "application/json")
	out.WriteHeader(status)
	_, _ = out.Write(reply) // a gate that has gone reports that itself
}

func (w *Server) log() *slog.Logger {
	if w.Log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return w.Log
}

func (w *Server) serve(r *http.Request) (reply []byte, status int, err error) {
	path := r.URL.Path
	if r.Method != http.MethodPost || path != beginPath && path != endPath && path != cancelPath {
		return nil, http.StatusNotFound, fmt.Errorf("this is a Tallystick observer; it takes POST at %s, %s and %s", beginPath, endPath, cancelPath)
	}
	r.Pattern = r.Method + " " + path // as a ServeMux would, for the server's log and metrics
	now, err := gateClock(r.Header.Get("Date"))
	if err != nil {
		return nil, http.StatusBadRequest, err
	}
	if path == beginPath {
		status, err = w.begin(r, now())
		return nil, status, err
	}
	id := r.URL.Query().Get("id")
	open := w.close(id)
	if open == nil {
		return nil, http.StatusConflict, errors.New("that call is not being watched: it never began, it has ended, or the observer was restarted")
	}
	if path == cancelPath {
		w.Watcher.Cancel(r.Context(), open.rule, open.call, open.watch)
		return nil, http.StatusNoContent, nil
	}
	report := w.Watcher.End(r.Context(), open.rule, open.call, open.watch, jcs.Object())
	signed, err := evidence.Observe(w.Signer, id, report.Own, max(now(), open.authorizedAt))
	if err != nil {
		return nil, http.StatusInternalServerError, err
	}
	if log := w.log().With("authorization_id", id, "tool", open.call.Call().Tool); report.Err != nil {
		log.Warn("probe failed", "cause", brief(report.Err))
	} else {
		log.Info("observed")
	}
	return signed.AppendJSON(nil), http.StatusOK, nil
}

// gateClock returns the gate's clock, once our own has vouched for it. The
// bridge allows no skew between authorized_at, observed_at and the time of
// logging, so all three must come from one clock. This one never runs ahead of it.
func gateClock(date string) (func() int64, error) {
	start := time.Now()
	stated, err := http.ParseTime(date)
	if err != nil {
		return nil, errors.New("the request needs a Date header")
	}
	if skew := start.Sub(stated).Abs().Truncate(time.Second); skew > MaxSkew {
		return nil, fmt.Errorf("the clocks of gate and observer are %v apart, and the limit is %v", skew, MaxSkew)
	}
	return func() int64 { return stated.Add(time.Since(start)).Unix() }, nil
}

func (w *Server) begin(r *http.Request, now int64) (int, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, jcs.MaxSize))
	if err != nil {
		return http.StatusBadRequest, fmt.Errorf("reading a call of at most %d MiB: %w", jcs.MaxSize>>20, err)
	}
	call, err := evidence.ParseObject(body)
	if err != nil {
		return http.StatusBadRequest, err
	}
	store, err := w.Trust()
	if err != nil {
		return http.StatusServiceUnavailable, fmt.Errorf("the observer's trust store is broken: %w", err)
	}
	authorization, err := (&evidence.Verifier{Trust: store}).Authorization(call, now)
	if err != nil {
		return http.StatusForbidden, fmt.Errorf("the authorization does not verify: %w", err)
	}
	rule, err := w.Probes.Match(call.Call().PolicyCall())
	if err == nil && rule.Observe == nil {
		err = fmt.Errorf("the observer has no probe for this call of %.100q", call.Call().Tool)
	}
	if err != nil {
		return http.StatusUnprocessableEntity, err
	}

	terms := authorization.Terms()
	id := strings.Clone(terms.ID) // lets go of the call's memory
	s, status, err := w.admit(id, len(body))
	if err != nil {
		return status, err
	}
	open := &openCall{call, rule, w.Watcher.Begin(r.Context(), rule, call), terms.AuthorizedAt, terms.ExpiresAt}
	w.mu.Lock()
	s.open = open
	w.resize(s, s.size+open.watch.Before.Len())
	s.forget = time.AfterFunc(maxOpen, func() { w.abandon(id) })
	w.mu.Unlock()
	if r.Context().Err() != nil { // the gate has stopped waiting, and will send no end
		w.abandon(id)
	}
	return http.StatusNoContent, nil
}

func (w *Server) admit(id string, size int) (*sighting, int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.calls[id] != nil {
		return nil, http.StatusConflict, errors.New("that authorization has already been watched")
	}
	if w.held+size > maxHeld {
		return nil, http.StatusServiceUnavailable, fmt.Errorf("the observer is at its limit of %d MiB of calls", maxHeld>>20)
	}
	if w.calls == nil {
		w.calls = map[string]*sighting{}
	}
	s := &sighting{}
	w.calls[id] = s
	w.resize(s, size)
	return s, 0, nil
}

func (w *Server) resize(s *sighting, size int) { w.held, s.size = w.held+size-s.size, size }

// close returns an open call to at most one caller.
func (w *Server) close(id string) *openCall {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.calls[id]
	if s == nil || s.open == nil {
		return nil
	}
	open := s.open
	s.open = nil
	s.forget.Stop()
	w.resize(s, bytesPerID)
	s.forget = time.AfterFunc(time.Until(time.Unix(open.expiresAt, 0).Add(2*MaxSkew)), func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.resize(s, 0)
		delete(w.calls, id)
	})
	return open
}

func (w *Server) abandon(id string) {
	if open := w.close(id); open != nil {
		w.Watcher.Cancel(context.Background(), open.rule, open.call, open.watch)
	}
}

// Close gives up the calls that are still open, so that their targets are free after a restart.
func (w *Server) Close() {
	w.mu.Lock()
	ids := slices.Collect(maps.Keys(w.calls))
	w.mu.Unlock()
	for _, id := range ids {
		w.abandon(id)
	}
}
