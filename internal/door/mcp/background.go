package mcp

import (
	"context"
	"sync/atomic"
	"time"
)

// goCounted runs work on a new goroutine, which counts in running until it returns.
// A WaitGroup would not do, since work may still be added while shutdown waits for it.
func goCounted(running *atomic.Int64, work func()) {
	running.Add(1)
	go func() {
		defer running.Add(-1)
		work()
	}()
}

// waitUntil returns when done reports true, ctx ends or the timeout passes.
// It polls, which is cheap enough because it runs only at shutdown.
func waitUntil(ctx context.Context, timeout time.Duration, done func() bool) {
	deadline := time.Now().Add(timeout)
	for !done() && ctx.Err() == nil && time.Now().Before(deadline) {
		time.Sleep(2 * time.Millisecond)
	}
}
