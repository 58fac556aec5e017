//go:build !linux

package pgtest

import "os/exec"

// confine leaves cmd to run as the test's own user.
func confine(*exec.Cmd) error { return nil }
