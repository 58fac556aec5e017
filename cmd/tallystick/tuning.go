package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// ballast is never touched, and so takes no memory. It keeps the collector from
// running every few megabytes, as it would on a gateway's small heap.
var ballast []byte

func tuneForServing() {
	ballast = make([]byte, 16<<20)
	runtime.KeepAlive(ballast)
	// A sync and a read of standard input each keep one processor from doing work.
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
}

// tuneForVerifying favours speed, until the function that it returns is told of
// so many calls that their index must not be allowed to double.
func tuneForVerifying() func(calls int) {
	if os.Getenv("GOGC") != "" {
		return func(int) {}
	}
	debug.SetGCPercent(200)
	frugal := false
	return func(calls int) {
		if calls > 100_000 && !frugal {
			frugal = true
			debug.SetGCPercent(50)
		}
	}
}
