package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
)

// An Entry is an object to log, and what else must happen in the same commit.
type Entry struct {
	Object     evidence.Object // a call, an observation or a record
	Time       int64           // when the caller verified it, which is when an auditor will
	Dispatched bool            // whether the call is to run
	Policy     jcs.Digest      // the policy that decided the call, which Seal hands back

	Take     string // an answered request to remove, or else ErrNoRequest
	Remember []Memo // memos to store, or else ErrRepeat
	Forget   string // the key of a memo to remove, or else ErrNotFound
}

// A Memo is a note about a call in flight, for another process or a repeated
// request to find. It is not part of the log.
type Memo struct {
	Key       string
	Value     []byte
	ExpiresAt int64 // it is kept at least this long
}

// Memo returns the value stored under key, or ErrNotFound.
func (l *Ledger) Memo(ctx context.Context, key string) (value []byte, err error) {
	err = readOne(ctx, l, `SELECT value FROM tallystick_memos WHERE key = $1`, []any{memoKey(key)}, &value)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, ErrNotFound
	}
	return value, err
}

// Remember stores a memo by itself, in place of any with the same key.
func (w *Writer) Remember(ctx context.Context, m Memo) error {
	return w.submit(ctx, &job{first: func(ctx context.Context, s *session, _ *head) error {
		_, err := s.exec(ctx, `INSERT INTO tallystick_memos VALUES ($1, $2, $3)
			ON CONFLICT (key) DO UPDATE SET expires = excluded.expires, value = excluded.value`, memoKey(m.Key), m.ExpiresAt, m.Value)
		return err
	}})
}

// memoKey gives every key the same length, whatever a client chose.
func memoKey(key string) []byte {
	digest := jcs.Sum([]byte(key))
	return digest[:]
}

// apply makes the entry's changes outside the log.
func (e *Entry) apply(ctx context.Context, s *session, h *head) error {
	if e.Forget != "" {
		if err := s.change(ctx, ErrNotFound, `DELETE FROM tallystick_memos WHERE key = $1`, memoKey(e.Forget)); err != nil {
			return err
		}
	}
	for _, m := range e.Remember {
		if err := s.change(ctx, ErrRepeat, `INSERT INTO tallystick_memos VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, memoKey(m.Key), m.ExpiresAt, m.Value); err != nil {
			return err
		}
	}
	if e.Take == "" {
		return nil
	}
	h.queue++
	h.answers++
	return s.change(ctx, ErrNoRequest, `DELETE FROM tallystick_requests WHERE id = $1 AND answer <> ''`, label(e.Take, maxLabel))
}

// A row is an entry as it is stored. Only object is evidence: the rest is
// derived from it for lookups, but for policy.
type row struct {
	index      int64
	id         string // the authorization of a call or an observation
	spends     int64  // 1 for a call; 0 is stored as NULL, which is never a duplicate
	time       int64
	dispatched bool
	decision   string
	tool       string
	server     string
	policy     []byte
	hashes     []byte
	object     string
}

// A draft is an entry that lacks only its place in the log.
type draft struct {
	object evidence.Object
	leaf   tlog.Hash
	row    row
}

// newDraft does all that can be done before the ledger is locked.
func newDraft(o evidence.Object, policy []byte) (draft, error) {
	if err := checkLoggable(o); err != nil {
		return draft{}, fmt.Errorf("the entry cannot be logged: %w", err)
	}
	r := row{id: o.AuthorizationID(), time: o.Log.Time, dispatched: o.Log.Dispatched}
	if o.IsCall() {
		r.spends, r.policy = 1, policy
		r.decision, r.tool, r.server = label(string(o.Decision()), maxLabel), label(o.Tool(), maxLabel), label(o.Server(), maxLabel)
	}
	return draft{o, o.Leaf(), r}, nil
}

// checkLoggable refuses what could never be read back, since no entry can be removed.
func checkLoggable(o evidence.Object) error {
	belongs := o.IsCall() || o.IsObservation()
	switch {
	case o.Log == nil || o.Checkpoint != "" || belongs == o.IsRecord():
		return errors.New("it must be a call, an observation or a record")
	case belongs && !storable(o.AuthorizationID()):
		return fmt.Errorf("its authorization_id must have 1 to %d bytes, and no NUL", maxLabel)
	case o.Log.Time <= 0 || o.Log.Time > jcs.MaxInteger:
		return errors.New("it has no time")
	case o.Log.Dispatched && !o.IsCall():
		return errors.New("only a call can be dispatched")
	}
	return checkReadable(o)
}

func checkReadable(o evidence.Object) error {
	const room = 64 << 10 // for the members' names, the position and a proof
	if size(o) > jcs.MaxSize-room {
		return fmt.Errorf("it is past the limit of %d MiB", jcs.MaxSize>>20)
	}
	return o.Check()
}

func size(o evidence.Object) (bytes int) {
	for _, member := range []jcs.Value{
		o.Bridge, o.Declaration, o.ToolCall, o.IntentDigest, o.ArgsDigest, o.Transcript, o.Successor, o.After, o.Trace, o.ToolTranscript,
	} {
		bytes += member.Len()
	}
	return bytes
}

// place appends the entry to t, and returns its row.
func (d *draft) place(t *tree) row {
	r := d.row
	t.add(d.leaf, &r)
	d.object.Log.Index = r.index
	r.object = string(d.object.AppendJSON(make([]byte, 0, size(d.object)+256)))
	return r
}
