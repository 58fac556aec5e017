package api

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/door/listener"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
)

// An operation gets the whole body. If it returns an error, it has not replied.
type operation func(w http.ResponseWriter, r *http.Request, body []byte) error

func (op operation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, ok := listener.ReadBody(w, r)
	if !ok {
		return
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff")) // as RFC 8259 allows
	if err := op(w, r, body); err != nil {
		p := classify(err)
		if p.status == http.StatusServiceUnavailable {
			w.Header().Set("Retry-After", "1")
		}
		listener.Outcome(r.Context(), p.reason)
		listener.Error(w, p.status, p.reason, p.message)
	}
}

// A problem is an error as the client gets it.
type problem struct {
	status          int
	reason, message string
}

func (p *problem) Error() string { return p.message }

func invalid(format string, args ...any) error {
	return &problem{http.StatusBadRequest, "invalid-request", fmt.Sprintf(format, args...)}
}

func classify(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	status, reason := http.StatusServiceUnavailable, "unavailable"
	switch refusal, refused := errors.AsType[*gate.Refusal](err); {
	case errors.Is(err, gate.ErrUnknownCall), errors.Is(err, ledger.ErrNotFound):
		status, reason = http.StatusNotFound, "unknown-call"
	case errors.Is(err, gate.ErrFinished):
		status, reason = http.StatusConflict, "already-reported"
	case errors.Is(err, gate.ErrKeyReused):
		status, reason = http.StatusUnprocessableEntity, "key-reused"
	case refused && refusal.Kind == gate.Invalid:
		status, reason = http.StatusBadRequest, "invalid-request"
	case refused && refusal.Kind == gate.Busy:
		reason = "busy"
	}
	return &problem{status, reason, err.Error()}
}

// eachMember visits the members of a request. Each stands or falls alone, so a result need not have a canonical form.
func eachMember(body []byte, visit func(jcs.Member) error) error {
	members, err := jcs.Split(body)
	if err != nil {
		return invalid("the body must be one JSON object: %v", err)
	}
	for _, m := range members {
		if err := visit(m); err != nil {
			return err
		}
	}
	return nil
}

func text(m jcs.Member, into *string) error {
	var ok bool
	if *into, ok = m.Value.Text(); !ok {
		return invalid("%s must be a string of valid Unicode", m.Name)
	}
	return nil
}

func unknown(m jcs.Member, known string) error {
	return invalid("unknown member %.40q: this request takes %s", m.Name, known)
}
