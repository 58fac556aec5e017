package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/trust"
)

const (
	maxWaiting    = 1 << 14  // appends that may wait for a commit
	maxBatch      = 512      // entries in a commit, give or take one append
	maxBatchBytes = 16 << 20 // likewise
)

// A Writer is a Ledger that can also append, signing each new head with the
// executor's key. It is safe for concurrent use.
type Writer struct {
	*Ledger
	keys atomic.Pointer[keys]

	mu      sync.Mutex
	waiting []*job
	work    chan struct{} // tells the committer to look at waiting

	// The committer's own.
	tree   tree
	purged time.Time // when expired memos were last removed
}

// errSealed refuses a job of Seal's.
var errSealed = errors.New("another writer sealed these calls first")

// A job is one call of Append.
type job struct {
	entries []Entry
	drafts  []draft
	first   func(context.Context, *session, *head) error // what Seal or Remember does in the commit
	done    chan error
}

// OpenWriter opens the ledger at location as [Open] does, but creates it if it
// is missing. The stored tree must match a checkpoint that store trusts.
func OpenWriter(ctx context.Context, location string, executor *trust.Signer, store *trust.Store) (*Writer, error) {
	l, err := connect(location)
	if err != nil {
		return nil, err
	}
	return startWriter(ctx, l, executor, store)
}

func startWriter(ctx context.Context, l *Ledger, executor *trust.Signer, store *trust.Store) (*Writer, error) {
	w := &Writer{Ledger: l, work: make(chan struct{}, 1)}
	w.SetKeys(executor, store)
	if err := w.load(ctx); err != nil {
		return nil, l.abandon(err)
	}
	l.workers.Go(w.run)
	return w, nil
}

func (w *Writer) load(ctx context.Context) error {
	k := w.keys.Load()
	if err := k.checkExecutor(); err != nil {
		return err
	}
	err := w.checkVersion(ctx)
	if errors.Is(err, ErrNoLedger) {
		err = w.create(ctx, func(s *session) error {
			t := tree{Checkpoint: evidence.Checkpoint{Origin: "tallystick/" + strings.ToLower(rand.Text())}}
			if err := t.sign(k.executor); err != nil {
				return err
			}
			return s.insertHead(ctx, t.note)
		})
	} else if err == nil {
		err = w.store.prepare(ctx, w.db)
	}
	if err != nil {
		return err
	}
	h, end, err := w.snapshot(ctx)
	switch {
	case err != nil:
		return err
	case h.moved != "":
		return h.inService()
	case end > h.size:
		return errPastCheckpoint
	}
	w.tree, err = w.tree.advance(h, k.store, storedHashes(ctx, w))
	return err
}

// SetKeys replaces the key that signs checkpoints, and the store by which
// those of other writers are checked.
func (w *Writer) SetKeys(executor *trust.Signer, store *trust.Store) {
	w.keys.Store(&keys{executor, store})
}

type keys struct {
	executor *trust.Signer
	store    *trust.Store
}

// checkExecutor refuses to sign a head that nobody would accept: it would take
// the place of the last good one.
func (k *keys) checkExecutor() error {
	key, err := k.store.KeyFor(k.executor.PublicKey(), trust.Executor)
	if err == nil {
		err = key.InService(time.Now().Unix())
	}
	if err != nil {
		return fmt.Errorf("the executor's key cannot sign checkpoints: %w", err)
	}
	return nil
}

// Append logs all of the entries or none, and returns once they are durable.
// Logging a call spends its authorization id: a second try gets ErrSpent.
//
// Dispatch a call only if the error is nil. After ErrUncertain the entries may
// be in the log all the same; after any other error they are not.
func (w *Writer) Append(ctx context.Context, entries ...Entry) error {
	return w.submit(ctx, &job{entries: entries})
}

func (w *Writer) submit(ctx context.Context, j *job) error {
	for _, e := range j.entries {
		e.Object.Log = &evidence.Log{Time: e.Time, Dispatched: e.Dispatched}
		d, err := newDraft(e.Object, e.Policy[:])
		if err != nil {
			return err
		}
		j.drafts = append(j.drafts, d)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	j.done = make(chan error, 1)
	if err := w.enqueue(j); err != nil {
		return err
	}
	select {
	case err := <-j.done:
		return err
	case <-ctx.Done():
	}
	if w.withdraw(j) {
		return ctx.Err()
	}
	return <-j.done // its commit has begun, and the caller must learn the outcome
}

func (w *Writer) enqueue(j *job) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.life.Err() != nil:
		return ErrClosed
	case len(w.waiting) >= maxWaiting:
		return fmt.Errorf("%w: %d appends are waiting", ErrBusy, maxWaiting)
	}
	w.waiting = append(w.waiting, j)
	signal(w.work)
	return nil
}

func (w *Writer) withdraw(j *job) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.Index(w.waiting, j)
	if i >= 0 {
		w.waiting = slices.Delete(w.waiting, i, i+1)
	}
	return i >= 0
}

// takeBatch claims the oldest jobs, and has the committer come back for the rest.
func (w *Writer) takeBatch() []*job {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := 0
	for entries, bytes := 0, 0; n < len(w.waiting) && entries < maxBatch && bytes < maxBatchBytes; n++ {
		for _, d := range w.waiting[n].drafts {
			entries++
			bytes += size(d.object)
		}
	}
	batch := slices.Clone(w.waiting[:n])
	w.waiting = slices.Delete(w.waiting, 0, n)
	select {
	case <-w.work:
	default:
	}
	if len(w.waiting) > 0 {
		signal(w.work)
	}
	return batch
}

// run is the committer. It waits for no timer: a batch is whatever arrived
// during the last commit and the wait for the lock.
func (w *Writer) run() {
	for {
		select {
		case <-w.work:
			w.commit(sync.OnceValue(w.takeBatch))
		case <-w.life.Done():
			for batch := w.takeBatch(); len(batch) > 0; batch = w.takeBatch() {
				finish(batch, ErrClosed)
			}
			return
		}
	}
}

// commit stores a batch, which it claims only once it holds the lock. A batch
// that one job spoils is halved and tried again, so a job is refused only when
// it stands alone against what is durable.
func (w *Writer) commit(claim func() []*job) {
	var next tree
	err := w.write(w.life, func(s *session, h *head) (err error) {
		next, err = w.extend(w.life, s, h, claim())
		return err
	})
	batch := claim()
	switch {
	case err == nil:
		w.tree = next
	case errors.Is(err, context.Canceled):
		err = ErrClosed
	case len(batch) > 1 && isRefusal(err):
		w.commit(func() []*job { return batch[:len(batch)/2] })
		w.commit(func() []*job { return batch[len(batch)/2:] })
		return
	}
	finish(batch, err)
}

func isRefusal(err error) bool {
	return slices.Contains([]error{ErrSpent, ErrRepeat, ErrNoRequest, ErrNotFound, errSealed}, err)
}

func finish(batch []*job, err error) {
	for _, j := range batch {
		j.done <- err
	}
}

// extend adds a batch to the stored log, which other processes may have
// extended, and returns the tree that will hold if the transaction commits.
func (w *Writer) extend(ctx context.Context, s *session, h *head, batch []*job) (tree, error) {
	k := w.keys.Load()
	if err := k.checkExecutor(); err != nil {
		return tree{}, err
	}
	t, err := w.tree.advance(*h, k.store, storedHashes(ctx, s))
	if err != nil {
		return tree{}, err
	}
	w.tree = t
	rows := make([]row, 0, len(batch))
	for _, j := range batch {
		if j.first != nil {
			if err := j.first(ctx, s, h); err != nil {
				return tree{}, err
			}
		}
		for i := range j.entries {
			if err := j.entries[i].apply(ctx, s, h); err != nil {
				return tree{}, err
			}
			rows = append(rows, j.drafts[i].place(&t))
		}
	}
	if len(rows) == 0 {
		return t, nil
	}
	if err := w.purge(ctx, s); err != nil {
		return tree{}, err
	}
	if err := w.store.insert(ctx, s, rows); err != nil {
		return tree{}, err
	}
	err = t.sign(k.executor)
	h.size, h.checkpoint = t.Size, t.note
	return t, err
}

// purge removes expired memos, about once a second.
func (w *Writer) purge(ctx context.Context, s *session) error {
	if time.Since(w.purged) < time.Second {
		return nil
	}
	w.purged = time.Now()
	_, err := s.exec(ctx, `DELETE FROM tallystick_memos WHERE key IN
		(SELECT key FROM tallystick_memos WHERE expires < $1 LIMIT 20000)`, w.purged.Unix())
	return err
}
