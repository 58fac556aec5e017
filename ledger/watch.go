package ledger

import (
	"context"
	"sync"
	"time"
)

// A watcher reads the head on behalf of everyone in the process who waits for
// it to change, so that a thousand waiters cost the database what one does.
type watcher struct {
	wake chan struct{} // asks for a look now

	mu      sync.Mutex
	waiters int
	head    head          // the last one seen
	changed chan struct{} // closed when head changes; nil until the first wait
}

func (w *watcher) poke() { signal(w.wake) }

// signal leaves a token in a channel that has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// await blocks until the head satisfies done, which may first be shown a head
// older than the caller's. It waits through a database's absence.
func (l *Ledger) await(ctx context.Context, done func(head) bool) (head, error) {
	w := &l.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed == nil && l.life.Err() == nil {
		w.changed = make(chan struct{})
		l.workers.Go(l.poll)
		l.workers.Go(func() { l.store.listen(l.life, w.poke) })
	}
	if w.waiters++; w.waiters == 1 {
		w.head = head{}
		w.poke()
	}
	defer func() { w.waiters-- }()
	for !done(w.head) {
		if err := w.head.inService(); err != nil {
			return head{}, err
		}
		var err error
		changed := w.changed
		w.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			err = ctx.Err()
		case <-l.life.Done():
			err = ErrClosed
		}
		w.mu.Lock()
		if err != nil {
			return head{}, err
		}
	}
	return w.head, nil
}

func (l *Ledger) poll() {
	w := &l.watch
	var tick <-chan time.Time
	for {
		select {
		case <-w.wake:
		case <-tick:
		case <-l.life.Done():
			return
		}
		h, err := readHead(l.life, l, "")
		w.mu.Lock()
		if err == nil && h != w.head {
			close(w.changed)
			w.head, w.changed = h, make(chan struct{})
		}
		if tick = nil; w.waiters > 0 {
			tick = time.After(l.store.dialect().poll)
		}
		w.mu.Unlock()
	}
}
