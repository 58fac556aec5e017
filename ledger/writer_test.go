package ledger

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trace"
	"github.com/tallystick-project/tallystick/trust"
)

func testOpenNeverCreates(t *testing.T, fresh place) {
	location := fresh(t)
	for range 2 {
		wantErr(t, errOf(Open(t.Context(), location)), ErrNoLedger)
	}
	newWriter(t, location)
	wantEqual(t, "size", testkit.Must(newReader(t, location).Head(t.Context())).Size, 0)
}

func testConcurrentFirstUse(t *testing.T, fresh place) {
	location := fresh(t)
	var group sync.WaitGroup
	for range 6 {
		group.Go(func() {
			w, err := OpenWriter(t.Context(), location, gateKey, trusted)
			for i := 0; i < 10 && err == nil; i++ {
				err = w.Append(t.Context(), allowed(newID()))
			}
			if err != nil || w.Close() != nil {
				t.Errorf("a writer failed: %v", err)
			}
		})
	}
	group.Wait()
	wantEqual(t, "calls", len(wantWhole(t, newReader(t, location))), 60)
}

func testNewerSchema(t *testing.T, fresh place) {
	location := fresh(t)
	w := newWriter(t, location)
	edit(t, w.Ledger, `UPDATE tallystick_head SET version = version + 1`)
	wantErr(t, errOf(Open(t.Context(), location)), ErrNewer)
	wantErr(t, errOf(OpenWriter(t.Context(), location, gateKey, trusted)), ErrNewer)
	wantErr(t, w.Append(t.Context(), allowed("a")), ErrNewer)
}

func testSpendOnce(t *testing.T, fresh place) {
	location, ctx := fresh(t), t.Context()
	w := newWriter(t, location)
	testkit.Check(t, w.Append(ctx, allowed("a")))
	wantErr(t, w.Append(ctx, allowed("a")), ErrSpent)
	wantErr(t, w.Append(ctx, allowed("b"), allowed("b")), ErrSpent)
	testkit.Check(t, w.Append(ctx, allowed("b"), observed("a"), observed("a")))
	testkit.Check(t, w.Close())
	wantErr(t, w.Append(ctx, allowed("c")), ErrClosed)

	w = newWriter(t, location)
	wantErr(t, w.Append(ctx, allowed("a")), ErrSpent)
	wantEqual(t, "calls", len(wantWhole(t, w.Ledger)), 2)
}

// holdLock keeps every other writer out until the function that it returns is called.
func holdLock(t *testing.T, l *Ledger) (release func()) {
	locked, released, done := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		done <- l.write(t.Context(), func(*session, *head) error {
			close(locked)
			<-released
			return nil
		})
	}()
	<-locked
	return func() {
		close(released)
		testkit.Check(t, <-done)
	}
}

func testBatchSurvivesRefusal(t *testing.T, fresh place) {
	location := fresh(t)
	w := newWriter(t, location)
	testkit.Check(t, w.Append(t.Context(), allowed("spent")))
	taker, forgetter := allowed("taker"), allowed("forgetter")
	taker.Take, forgetter.Forget = "absent", "absent"
	entries := []Entry{allowed("a"), allowed("spent"), allowed("b"), taker, allowed("twice"), allowed("twice"), forgetter, allowed("c")}
	want := []error{nil, ErrSpent, nil, ErrNoRequest, nil, ErrSpent, ErrNotFound, nil}

	release := holdLock(t, newReader(t, location))
	results := make([]chan error, len(entries))
	for i, e := range entries {
		results[i] = make(chan error, 1)
		go func() { results[i] <- w.Append(t.Context(), e) }()
		for waiting := 0; waiting <= i; time.Sleep(time.Millisecond) {
			w.mu.Lock()
			waiting = len(w.waiting)
			w.mu.Unlock()
		}
	}
	release()
	for i := range entries {
		wantErr(t, <-results[i], want[i])
	}
	wantEqual(t, "calls", len(wantWhole(t, w.Ledger)), 5)
}

func testUnloggableEntries(t *testing.T, fresh place) {
	w := newWriter(t, fresh(t))
	for want, spoil := range map[string]func(*Entry){
		"must be a call":      func(e *Entry) { e.Object = evidence.Object{} },
		"1 to 256 bytes":      func(e *Entry) { *e = allowed(strings.Repeat("x", 257)) },
		"no NUL":              func(e *Entry) { *e = allowed("a\x00") },
		"has no time":         func(e *Entry) { e.Time = 0 },
		"only a call":         func(e *Entry) { e.Object = observed("a").Object },
		"logged: declaration": func(e *Entry) { e.Object.Declaration = jcs.Int(1 << 60) },
	} {
		e := allowed("a")
		spoil(&e)
		if err := w.Append(t.Context(), e); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	wantEqual(t, "size", testkit.Must(w.Head(t.Context())).Size, 0)
}

func testCancelWhileLocked(t *testing.T, fresh place) {
	location := fresh(t)
	w := newWriter(t, location)
	release := holdLock(t, newReader(t, location))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	wantErr(t, w.Append(ctx, allowed("a")), context.DeadlineExceeded)
	testkit.Check(t, w.Close()) // does not wait for the lock
	release()
	testkit.Check(t, newWriter(t, location).Append(t.Context(), allowed("a")))
}

func testMemos(t *testing.T, fresh place) {
	location, ctx := fresh(t), t.Context()
	w, key := newWriter(t, location), "\x00\xff"+strings.Repeat("k", 10_000)
	first, second, result := allowed("a"), allowed("b"), observed("a")
	first.Remember = []Memo{{key, []byte("a"), time.Now().Unix() + 3600}, {"old", nil, then}}
	second.Remember, result.Forget = first.Remember[:1], key

	testkit.Check(t, w.Append(ctx, first))
	wantErr(t, w.Append(ctx, second), ErrRepeat)
	wantErr(t, errOf(w.Entries(ctx, "b")), ErrNotFound)

	w = newWriter(t, location)
	testkit.Check(t, w.Append(ctx, allowed("c")))
	wantErr(t, errOf(w.Memo(ctx, "old")), ErrNotFound)
	wantEqual(t, "memo", string(testkit.Must(w.Memo(ctx, key))), "a")
	testkit.Check(t, w.Remember(ctx, Memo{key, []byte("b"), first.Remember[0].ExpiresAt}))
	wantEqual(t, "memo", string(testkit.Must(w.Memo(ctx, key))), "b")
	testkit.Check(t, w.Append(ctx, result))
	wantErr(t, w.Append(ctx, result), ErrNotFound)
	wantEqual(t, "entries", len(testkit.Must(w.Entries(ctx, "a"))), 2)
}

func testKeyRotation(t *testing.T, fresh place) {
	location, ctx := fresh(t), t.Context()
	old := newWriter(t, location)
	fill(t, old, 2)

	revoked := trusting(func(gate *trust.Entry) { gate.Revoked = true })
	wantErr(t, errOf(OpenWriter(ctx, location, nextKey, revoked)), ErrUntrusted)
	old.SetKeys(gateKey, revoked)
	wantErr(t, old.Append(ctx, allowed("a")), trust.ErrRevoked)
	retired := trusting(func(gate *trust.Entry) { gate.NotAfter = then + 100 })
	old.SetKeys(gateKey, retired)
	wantErr(t, old.Append(ctx, allowed("a")), trust.ErrRetired)

	stale := newWriter(t, location) // on a host that has yet to hear of the next key
	stale.SetKeys(gateKey, testkit.Must(trust.NewStore(trusted.Entries()[0])))
	testkit.Check(t, stale.Ping(ctx))

	old.SetKeys(nextKey, retired)
	testkit.Check(t, old.Append(ctx, allowed("a")))
	wantErr(t, stale.Ping(ctx), ErrUntrusted)
	results, summary := verify(t, &evidence.Verifier{Trust: retired}, exported(t, old.Ledger, ExportOptions{}))
	wantEqual(t, "calls", len(results), 3)
	wantEqual(t, "exit", summary.Exit, 0)
}

func testEditedHead(t *testing.T, fresh place) {
	for statement, want := range map[string]error{
		`DELETE FROM tallystick_head`:                                                                                ErrCorrupt,
		`UPDATE tallystick_head SET size = size + 1`:                                                                 ErrCorrupt,
		`UPDATE tallystick_head SET checkpoint = replace(checkpoint, 'tally', 'sally')`:                              ErrUntrusted,
		`DELETE FROM tallystick_entries WHERE idx = 5`:                                                               ErrCorrupt,
		`UPDATE tallystick_entries SET hashes = (SELECT hashes FROM tallystick_entries WHERE idx = 1) WHERE idx = 5`: ErrCorrupt,
		`INSERT INTO tallystick_entries SELECT 6, 'x', 1, time, dispatched, '', '', '', policy, hashes, object FROM tallystick_entries WHERE idx = 0`: ErrCorrupt,
	} {
		location := fresh(t)
		w := newWriter(t, location)
		fill(t, w, 3)
		edit(t, w.Ledger, statement)
		wantErr(t, errOf(OpenWriter(t.Context(), location, gateKey, trusted)), want)
		testkit.Check(t, w.Close())
	}
}

// An edit away from the tree's edge does not stop a writer, but is never signed over.
func testEditedEntries(t *testing.T, fresh place) {
	for _, statement := range []string{
		`UPDATE tallystick_entries SET object = replace(object, '"dispatched":true', '"dispatched":false') WHERE idx = 2`,
		`DELETE FROM tallystick_entries WHERE idx = 2`,
		`UPDATE tallystick_entries SET id = 'other' WHERE id = 'call-1'`, // unspends it
	} {
		location := fresh(t)
		fill(t, newWriter(t, location), 3)
		w := newWriter(t, location)
		edit(t, w.Ledger, statement)
		if w.Append(t.Context(), allowed("call-1")) != nil {
			testkit.Check(t, w.Append(t.Context(), allowed("another")))
		}
		if _, summary := verify(t, &evidence.Verifier{Trust: trusted}, exported(t, w.Ledger, ExportOptions{})); summary.Exit == 0 {
			t.Errorf("the log verifies after %s", statement)
		}
	}
}

func testRollbackUnderWriter(t *testing.T, fresh place) {
	location, ctx := fresh(t), t.Context()
	w := newWriter(t, location)
	fill(t, w, 2)
	earlier := testkit.Must(w.Head(ctx))
	testkit.Check(t, w.Append(ctx, allowed("a")))
	edit(t, w.Ledger, `DELETE FROM tallystick_entries WHERE idx >= $1`, earlier.Size)
	edit(t, w.Ledger, `UPDATE tallystick_head SET size = $1, checkpoint = $2`, earlier.Size, earlier.Checkpoint)
	wantErr(t, w.Append(ctx, allowed("a")), ErrCorrupt)

	// A writer that never saw the lost entry forks the log.
	other := newWriter(t, location)
	for _, id := range []string{"b", "c"} {
		testkit.Check(t, other.Append(ctx, allowed(id)))
		wantErr(t, w.Append(ctx, allowed("a")), ErrCorrupt)
	}
}

func testSealOnce(t *testing.T, fresh place) {
	location, ctx := fresh(t), t.Context()
	crashed := newWriter(t, location)
	policies := map[string]jcs.Digest{}
	var entries []Entry
	for i := range maxSealed + 10 {
		e := allowed(fmt.Sprint(i))
		e.Policy = jcs.Digest{byte(i % 2)}
		policies[fmt.Sprint(i)], entries = e.Policy, append(entries, e)
	}
	entries = append(entries, observed("0"), decided(unsigned("rm", "/"), "blocked", "deny", then))
	testkit.Check(t, crashed.Append(ctx, entries...))

	var group sync.WaitGroup
	for range 3 {
		w := newWriter(t, location)
		group.Go(func() {
			if err := w.Seal(ctx, signRecord); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	testkit.Check(t, crashed.Seal(ctx, func(jcs.Digest, []trace.Call) (evidence.Object, error) {
		return evidence.Object{}, fmt.Errorf("nothing should be left to seal")
	}))

	for _, o := range objects(t, exported(t, crashed.Ledger, ExportOptions{})) {
		if !o.IsRecord() {
			continue
		}
		record := testkit.Must(trace.Verify(trusted, o.Trace, trace.Options{Now: o.Log.Time}))
		for _, cited := range testkit.Must(record.Citations(o.ToolTranscript)) {
			policy, unsealed := policies[cited.AuthorizationID]
			if !unsealed || !strings.Contains(o.Trace.Get("policy").String(), policy.Hex()) {
				t.Fatalf("%s is cited twice, wrongly, or under another policy", cited.AuthorizationID)
			}
			delete(policies, cited.AuthorizationID)
		}
	}
	wantEqual(t, "unsealed calls", len(policies), 0)
	wantWhole(t, crashed.Ledger)
}

func testSealRefusesEdits(t *testing.T, fresh place) {
	w := newWriter(t, fresh(t))
	fill(t, w, 3)
	edit(t, w.Ledger, `UPDATE tallystick_entries SET object = replace(object, 'secret', 'public') WHERE idx = 2`)
	wantErr(t, w.Seal(t.Context(), signRecord), ErrCorrupt)
}
