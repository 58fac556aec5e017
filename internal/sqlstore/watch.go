package sqlstore

import (
	"context"
	"sync"
	"time"
)

// A watcher reads the head on behalf of everyone in the process who waits for
// it to change, so that a thousand waiters cost the database what one does.
type watcher struct {
	interval time.Duration // between two reads, while anyone waits
	wake     chan struct{} // asks for a read now
	workers  sync.WaitGroup

	mu      sync.Mutex
	waiters int
	head    Head          // the last one seen
	changed chan struct{} // closed when head changes; nil until the first wait
}

func (w *watcher) poke() {
	select {
	case w.wake <- struct{}{}:
	default: // a read is due already
	}
}

// Await blocks until the head satisfies done, which may first be shown a head
// older than the caller's. It waits through a database's absence.
func (db *DB) Await(ctx context.Context, done func(Head) bool) (Head, error) {
	w := &db.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed == nil && db.life.Err() == nil {
		w.changed = make(chan struct{})
		w.workers.Go(db.poll)
		w.workers.Go(func() { db.dialect.listen(db.life, w.poke) })
	}
	if w.waiters == 0 { // nobody has kept the head fresh
		w.head = Head{}
		w.poke()
	}
	w.waiters++
	defer func() { w.waiters-- }()
	for !done(w.head) {
		if err := w.head.CheckInService(); err != nil {
			return Head{}, err
		}
		var err error
		changed := w.changed
		w.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			err = ctx.Err()
		case <-db.life.Done():
			err = ErrClosed
		}
		w.mu.Lock()
		if err != nil {
			return Head{}, err
		}
	}
	return w.head, nil
}

func (db *DB) poll() {
	w := &db.watch
	var tick <-chan time.Time
	for {
		select {
		case <-w.wake:
		case <-tick:
		case <-db.life.Done():
			return
		}
		h, err := db.Head(db.life)
		w.mu.Lock()
		if err == nil && h != w.head {
			close(w.changed)
			w.changed = make(chan struct{})
			w.head = h
		}
		tick = nil
		if w.waiters > 0 {
			tick = time.After(w.interval)
		}
		w.mu.Unlock()
	}
}
