//go:build unix

package main

import (
	"os/signal"
	"syscall"
)

// allowBackgroundRead makes a background job's read of its terminal fail, where it would stop the process.
func allowBackgroundRead() { signal.Ignore(syscall.SIGTTIN) }
