package ledger

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/testkit"
)

func ask(t testing.TB, w *Writer, server string, call evidence.Object) *Request {
	t.Helper()
	r, _, err := w.Ask(t.Context(), server, call, time.Now().Unix()+3600)
	testkit.Check(t, err)
	return r
}

// approval returns the entry that spends a person's approval of r.
func approval(r *Request) Entry {
	e := decided(r.Call, newID(), bridge.Allow, time.Now().Unix())
	e.Take = r.ID
	return e
}

func testApproval(t *testing.T, fresh place) {
	location, ctx := fresh(t), t.Context()
	w, approver := newWriter(t, location), newReader(t, location)
	revision := testkit.Must(approver.QueueChanged(ctx, -1))
	changed := make(chan error)
	go func() { changed <- errOf(approver.QueueChanged(ctx, revision)) }()

	r := ask(t, w, "files", unsigned("pay\x00", "100"))
	testkit.Check(t, <-changed)
	again, created, err := w.Ask(ctx, "files", unsigned("pay\x00", "100"), r.ExpiresAt+1)
	if err != nil || created || again.Digest() != r.Digest() {
		t.Fatalf("asking again gave %v, %v, %v", again, created, err)
	}
	ask(t, w, "files", unsigned("pay\x00", "50"))
	other := ask(t, w, "bank", r.Call)
	pending := testkit.Must(approver.Pending(ctx))
	wantEqual(t, "pending", len(pending), 3)
	wantEqual(t, "first", pending[0].ID+pending[0].Impact+pending[0].Preview, r.ID+`write{"path":"100"}`)

	e := approval(r)
	wantErr(t, w.Append(ctx, e), ErrNoRequest) // not answered yet
	brief, cancel := context.WithTimeout(ctx, 30*time.Millisecond)
	defer cancel()
	wantErr(t, errOf(w.Wait(brief, r)), context.DeadlineExceeded)

	woken := make(chan *Request)
	go func() { woken <- testkit.Must(w.Wait(ctx, r)) }()
	shown := testkit.Must(approver.Request(ctx, r.ID)).Digest()
	testkit.Check(t, approver.Answer(ctx, r.ID, shown, e.Object.Bridge, "fine"))
	wantErr(t, approver.Answer(ctx, r.ID, shown, e.Object.Bridge, ""), ErrAnswered)
	answered := <-woken
	wantEqual(t, "answer", answered.Answer.String()+answered.Reason, e.Object.Bridge.String()+"fine")
	wantEqual(t, "expiry", answered.ExpiresAt, e.Time+60)
	wantEqual(t, "pending", len(testkit.Must(approver.Pending(ctx))), 2)

	wantErr(t, w.Append(ctx, e, e), ErrNoRequest) // and the failed commit leaves it there
	testkit.Check(t, w.Append(ctx, e))
	wantErr(t, w.Append(ctx, approval(r)), ErrNoRequest)
	wantErr(t, errOf(w.Wait(ctx, r)), ErrNoRequest)

	go func() { changed <- errOf(w.Wait(ctx, other)) }()
	testkit.Check(t, approver.Drop(ctx, other.ID))
	wantErr(t, <-changed, ErrNoRequest)
}

func testChangedRequest(t *testing.T, fresh place) {
	w := newWriter(t, fresh(t))
	for i, change := range []string{`object = replace(object, 'amount', 'amOunt')`, `server = 'bank'`, `expires = expires + 1`} {
		r := ask(t, w, "files", unsigned("pay", "amount"+strings.Repeat("0", i)))
		edit(t, w.Ledger, `UPDATE tallystick_requests SET `+change)
		wantErr(t, w.Answer(t.Context(), r.ID, r.Digest(), approval(r).Object.Bridge, ""), ErrChanged)
	}
	r := ask(t, w, "files", unsigned("pay", "1"))
	edit(t, w.Ledger, `UPDATE tallystick_requests SET answer = '{'`)
	wantErr(t, errOf(w.Request(t.Context(), r.ID)), ErrCorrupt)
	wantEqual(t, "asking again starts afresh", ask(t, w, "files", r.Call).ID != r.ID, true)
}

func testExpiry(t *testing.T, fresh place) {
	w, ctx := newWriter(t, fresh(t)), t.Context()
	r, _, err := w.Ask(ctx, "files", unsigned("pay", "1"), time.Now().Unix()+1)
	testkit.Check(t, err)
	wantErr(t, errOf(w.Wait(ctx, r)), ErrExpired)
	wantErr(t, w.Answer(ctx, r.ID, r.Digest(), approval(r).Object.Bridge, ""), ErrExpired)
	wantEqual(t, "pending", len(testkit.Must(w.Pending(ctx))), 0)
	if ask(t, w, "files", r.Call).ID == r.ID {
		t.Fatal("asking again gave the expired request")
	}
	wantErr(t, errOf(w.Wait(ctx, r)), ErrExpired)
}

// crowd adds n copies of the queue's first request, under other keys.
func crowd(t testing.TB, l *Ledger, n int) {
	key := "CAST(CAST(i AS TEXT) AS " + strings.NewReplacer(l.store.dialect().types...).Replace("BLOB") + ")"
	edit(t, l, `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
		INSERT INTO tallystick_requests SELECT -i, CAST(i AS TEXT), `+key+`, created, expires, size, server, tool, impact, preview, answer, reason, object
		FROM n, (SELECT * FROM tallystick_requests LIMIT 1) AS first`, n)
}

func testQueueBounds(t *testing.T, fresh place) {
	w, ctx := newWriter(t, fresh(t)), t.Context()
	first := ask(t, w, "files", unsigned("pay", "1"))
	full := func(path string) bool {
		_, _, err := w.Ask(ctx, "files", unsigned("pay", path), first.ExpiresAt)
		if !errors.Is(err, ErrQueueFull) {
			testkit.Check(t, err)
		}
		return err != nil
	}
	crowd(t, w.Ledger, MaxRequests-2)
	edit(t, w.Ledger, `UPDATE tallystick_requests SET size = $1 WHERE id = $2`, maxLargeBytes, first.ID)
	wantEqual(t, "full for a large request", full(strings.Repeat("x", largeRequest)), true)
	wantEqual(t, "full for the last request", full("2"), false)
	wantEqual(t, "full for one more", full("3"), true)
	wantEqual(t, "full for one that is there", full("1"), false)
	wantEqual(t, "pending", len(testkit.Must(w.Pending(ctx))), MaxRequests)
}
