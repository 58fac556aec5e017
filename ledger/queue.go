package ledger

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
)

// Errors of the queue. Test for them with [errors.Is].
var (
	ErrNoRequest = errors.New("no such request is waiting")
	ErrExpired   = errors.New("the request has expired")
	ErrAnswered  = errors.New("the request has already been answered")
	ErrChanged   = errors.New("the request is not the one that was shown")
	ErrQueueFull = errors.New("too many requests are waiting for approval")
)

// MaxRequests is the number of requests that the queue holds.
const MaxRequests = 10_000

const (
	// Requests above largeRequest share maxLargeBytes. MaxRequests bounds the rest.
	largeRequest  = 16 << 10
	maxLargeBytes = 256 << 20
	maxReason     = 4096
)

// A Request is a call that waits for a person's answer.
type Request struct {
	ID        string
	Server    string
	Tool      string // this, Impact and Preview are cut short for lists: show Call
	Impact    string
	Preview   string // the start of the arguments, as JSON
	CreatedAt int64
	ExpiresAt int64
	Call      evidence.Object // a call without its authorization
	Answer    jcs.Value       // the signed authorization, unverified; zero until there is one
	Reason    string          // the approver's words for the agent
}

// Digest identifies everything about the request that an approver is shown.
func (r *Request) Digest() jcs.Digest {
	return jcs.Sum(r.Call.AppendJSON(fmt.Appendf(nil, "%q %q %d ", r.ID, r.Server, r.ExpiresAt)))
}

// describe derives from the call what lists show of it.
func (r *Request) describe() {
	r.Tool, r.Impact = label(r.Call.Tool(), maxLabel), label(r.Call.Impact(), maxLabel)
	r.Preview = label(r.Call.ToolCall.Get("arguments").String(), maxLabel)
}

// Ask puts a call in the queue until expiresAt. If the same server, call and
// declaration are there already, it returns that request, which may have been
// answered. Callers that share a request race for its answer: see [Entry.Take].
func (w *Writer) Ask(ctx context.Context, server string, call evidence.Object, expiresAt int64) (r *Request, created bool, err error) {
	if !call.IsCall() {
		return nil, false, errors.New("only a call can wait for approval")
	}
	if err := checkReadable(call); err != nil {
		return nil, false, err
	}
	var id [6]byte
	_, _ = rand.Read(id[:]) // never fails
	r = &Request{ID: hex.EncodeToString(id[:]), Server: label(server, maxLabel), CreatedAt: time.Now().Unix(), ExpiresAt: expiresAt, Call: call}
	r.describe()
	key := jcs.Sum(fmt.Appendf(nil, "%q %s %s", server, call.ToolCall.Digest(), call.Declaration.Digest()))
	object := string(call.AppendJSON(nil))

	err = w.write(ctx, func(s *session, h *head) error {
		if purged, err := s.exec(ctx, `DELETE FROM tallystick_requests WHERE expires <= $1`, r.CreatedAt); err != nil {
			return err
		} else if purged {
			h.queue++
		}
		switch existing, err := readRequest(ctx, s, "key", key[:]); {
		case errors.Is(err, ErrCorrupt), errors.Is(err, ErrExpired): // it must not stand in the way of asking again
			h.answers++
			if _, err := s.exec(ctx, `DELETE FROM tallystick_requests WHERE key = $1`, key[:]); err != nil {
				return err
			}
		case !errors.Is(err, ErrNoRequest):
			r = existing
			return err
		}
		if err := checkRoom(ctx, s, len(object)); err != nil {
			return err
		}
		h.queue++
		created = true
		_, err := s.exec(ctx, `INSERT INTO tallystick_requests VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, '', '', $11)`,
			h.queue, r.ID, key[:], r.CreatedAt, r.ExpiresAt, len(object), r.Server, r.Tool, r.Impact, r.Preview, object)
		return err
	})
	if err != nil {
		return nil, false, err
	}
	return r, created, nil
}

func checkRoom(ctx context.Context, s *session, size int) error {
	var count, large int
	err := readOne(ctx, s, `SELECT (SELECT count(*) FROM tallystick_requests),
		(SELECT coalesce(sum(size), 0) FROM tallystick_requests WHERE size > $1)`, []any{largeRequest}, &count, &large)
	switch {
	case err != nil:
		return err
	case count >= MaxRequests:
		return fmt.Errorf("%w: the limit is %d", ErrQueueFull, MaxRequests)
	case size > largeRequest && large+size > maxLargeBytes:
		return fmt.Errorf("%w: the limit for large ones is %d MiB in all", ErrQueueFull, maxLargeBytes>>20)
	}
	return nil
}

// Request returns one request, whole.
func (l *Ledger) Request(ctx context.Context, id string) (*Request, error) {
	return readRequest(ctx, l, "id", label(id, maxLabel))
}

func readRequest[K string | []byte](ctx context.Context, from reader, column string, key K) (*Request, error) {
	var r Request
	var object, answer []byte
	err := readOne(ctx, from, `SELECT id, server, created, expires, answer, reason, object FROM tallystick_requests WHERE `+column+` = $1`,
		[]any{key}, &r.ID, &r.Server, &r.CreatedAt, &r.ExpiresAt, &answer, &r.Reason, &object)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, ErrNoRequest
	case err != nil:
		return nil, err
	case r.ExpiresAt <= time.Now().Unix():
		return nil, ErrExpired
	}
	if r.Call, err = evidence.ParseObject(object); err == nil && len(answer) > 0 {
		r.Answer, err = jcs.Parse(answer)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: request %s: %w", ErrCorrupt, r.ID, err)
	}
	r.describe()
	return &r, nil
}

// Pending lists the requests that wait for an answer, oldest first and without
// their Call.
func (l *Ledger) Pending(ctx context.Context) ([]Request, error) {
	var list []Request
	err := l.read(ctx, `SELECT id, server, tool, impact, preview, created, expires FROM tallystick_requests
		WHERE answer = '' AND expires + 0 > $1 ORDER BY seq`, []any{time.Now().Unix()}, func(rows *sql.Rows) error {
		var r Request
		err := rows.Scan(&r.ID, &r.Server, &r.Tool, &r.Impact, &r.Preview, &r.CreatedAt, &r.ExpiresAt)
		list = append(list, r)
		return err
	})
	return list, err
}

// Answer stores a signed authorization for a request, if that still waits and
// its [Request.Digest] is the one shown. The request then lasts as long as the
// authorization. Whoever takes the answer must verify it.
func (l *Ledger) Answer(ctx context.Context, id string, shown jcs.Digest, artifact jcs.Value, reason string) error {
	expires, ok := artifact.Get("authorization").Get("expires_at").Int()
	if !ok {
		return errors.New("the answer is not a signed authorization")
	}
	return l.write(ctx, func(s *session, h *head) error {
		r, err := readRequest(ctx, s, "id", label(id, maxLabel))
		switch {
		case err != nil:
			return err
		case !r.Answer.IsZero():
			return ErrAnswered
		case r.Digest() != shown:
			return ErrChanged
		}
		h.queue++
		h.answers++
		_, err = s.exec(ctx, `UPDATE tallystick_requests SET answer = $1, reason = $2, expires = $3 WHERE id = $4`,
			artifact.String(), label(reason, maxReason), expires, id)
		return err
	})
}

// Drop removes a request, answered or not.
func (l *Ledger) Drop(ctx context.Context, id string) error {
	return l.write(ctx, func(s *session, h *head) error {
		h.queue++
		h.answers++
		return s.change(ctx, ErrNoRequest, `DELETE FROM tallystick_requests WHERE id = $1`, label(id, maxLabel))
	})
}

// Wait returns the request once it has an answer. It returns ErrNoRequest if
// another caller took the answer first, and ErrExpired if none came in time.
func (l *Ledger) Wait(ctx context.Context, r *Request) (*Request, error) {
	deadline := time.Unix(r.ExpiresAt, 0)
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for h, err := readHead(ctx, l, ""); ; {
		// Look before reading it whole: the call may be megabytes long.
		var waiting bool
		if err == nil {
			err = readOne(ctx, l, `SELECT EXISTS (SELECT 1 FROM tallystick_requests WHERE id = $1 AND answer = '')`, []any{r.ID}, &waiting)
		}
		expired := !time.Now().Before(deadline)
		switch {
		case err != nil:
			return nil, err
		case waiting && expired:
			return nil, ErrExpired
		case !waiting:
			answered, err := l.Request(ctx, r.ID)
			if expired && errors.Is(err, ErrNoRequest) {
				err = ErrExpired // and purged since
			}
			return answered, err
		}
		seen := h.answers
		if h, err = l.await(limited, func(h head) bool { return h.answers > seen }); errors.Is(err, context.DeadlineExceeded) {
			h.answers, err = seen, ctx.Err()
		}
	}
}

// QueueChanged returns the queue's revision as soon as it differs from since.
// Start with -1. A request's expiry is not a change.
func (l *Ledger) QueueChanged(ctx context.Context, since int64) (revision int64, err error) {
	h, err := readHead(ctx, l, "")
	if err == nil && h.queue == since {
		h, err = l.await(ctx, func(h head) bool { return h.queue > since })
	}
	return h.queue, err
}
