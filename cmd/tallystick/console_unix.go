//go:build unix

package main

import (
	"os/signal"
	"syscall"
)

// allowBackgroundRead keeps a background job running when it reads its terminal: the read fails instead.
func allowBackgroundRead() { signal.Ignore(syscall.SIGTTIN) }
