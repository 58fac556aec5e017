package mcp

import (
	"context"
	"sync/atomic"
	"time"
)

// A crew runs work in the background. Unlike a WaitGroup, it may grow while it is watched.
type crew struct {
	busy atomic.Int64
	next chan func()
}

func newCrew() *crew { return &crew{next: make(chan func())} }

// run never waits. It prefers an idle goroutine, whose stack has grown to what signing needs.
func (c *crew) run(work func()) {
	c.busy.Add(1)
	select {
	case c.next <- work:
	default:
		go c.serve(work)
	}
}

func (c *crew) serve(work func()) {
	for linger := time.NewTimer(0); ; {
		work()
		c.busy.Add(-1)
		linger.Reset(time.Second)
		select {
		case work = <-c.next:
		case <-linger.C:
			return
		}
	}
}

func (c *crew) idle() bool { return c.busy.Load() == 0 }

// waitUntil polls, which is plain and costs nothing: it runs only at shutdown.
func waitUntil(ctx context.Context, patience time.Duration, done func() bool) {
	for deadline := time.Now().Add(patience); !done() && ctx.Err() == nil && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
}
