package evidence

import (
	"context"
	"runtime"
	"sync"
)

// batchSize is how many bytes of evidence a core takes at a time.
const batchSize = 128 << 10

type batch struct {
	items  []item
	memory []byte // holds the data of items from a spool
}

// inOrder runs work on all cores, and gives its results to take in the order of
// the items. fill leaves a batch empty when there are no more. Only a few
// batches are under way at once. fill and take run one call at a time, take on
// the caller's goroutine.
func inOrder[R any](ctx context.Context, fill func(*batch) error, work func(item) R, take func(item, R) error) error {
	type job struct {
		batch
		results []R
		err     error
		done    chan struct{}
	}
	slots := 2 * runtime.GOMAXPROCS(0)
	free, started := make(chan *job, slots), make(chan *job, slots)
	for range slots {
		free <- &job{done: make(chan struct{}, 1)}
	}

	// Workers are waited for, as they read spools that the caller will close.
	var workers sync.WaitGroup
	var filling sync.Mutex
	finished := false
	next := func() *job {
		filling.Lock()
		defer filling.Unlock()
		j := <-free
		if finished || j == nil {
			return nil
		}
		j.items, j.results = j.items[:0], j.results[:0]
		j.err = fill(&j.batch)
		finished = j.err != nil || len(j.items) == 0
		started <- j
		return j
	}
	defer workers.Wait()
	defer close(free)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for j := next(); j != nil; j = next() {
				for _, it := range j.items {
					j.results = append(j.results, work(it))
				}
				j.done <- struct{}{}
			}
		})
	}

	for {
		j := <-started
		<-j.done
		if j.err != nil || len(j.items) == 0 {
			return j.err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		for i, it := range j.items {
			if err := take(it, j.results[i]); err != nil {
				return err
			}
		}
		free <- j
	}
}
