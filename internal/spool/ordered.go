package spool

import (
	"context"
	"runtime"
	"sync"
)

// BatchSize is how many bytes of evidence a core takes at a time.
const BatchSize = 128 << 10

// A Batch is the items that one core works on together.
type Batch struct {
	Items  []Item
	memory []byte // holds the Data of items from a spool
}

// InOrder runs work on all cores, and gives its results to take in the order of
// the items. fill leaves a batch empty when there are no more. Only a few
// batches are under way at once. fill and take run one call at a time, take on
// the caller's goroutine.
func InOrder[R any](ctx context.Context, fill func(*Batch) error, work func(Item) R, take func(Item, R) error) error {
	type job struct {
		Batch
		results []R
		err     error
		done    chan struct{}
	}
	slots := 2 * runtime.GOMAXPROCS(0)
	free := make(chan *job, slots)
	started := make(chan *job, slots)
	for range slots {
		free <- &job{done: make(chan struct{}, 1)}
	}

	var filling sync.Mutex
	finished := false
	next := func() *job {
		filling.Lock()
		defer filling.Unlock()
		j := <-free
		if finished || j == nil {
			return nil
		}
		j.Items = j.Items[:0]
		j.results = j.results[:0]
		j.err = fill(&j.Batch)
		finished = j.err != nil || len(j.Items) == 0
		started <- j
		return j
	}

	// Workers are waited for, as they read spools that the caller will close.
	var workers sync.WaitGroup
	defer workers.Wait()
	defer close(free)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for j := next(); j != nil; j = next() {
				for _, item := range j.Items {
					j.results = append(j.results, work(item))
				}
				j.done <- struct{}{}
			}
		})
	}

	for {
		j := <-started
		<-j.done
		if j.err != nil || len(j.Items) == 0 {
			return j.err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		for i, item := range j.Items {
			if err := take(item, j.results[i]); err != nil {
				return err
			}
		}
		free <- j
	}
}
