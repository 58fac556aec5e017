//go:build !unix

package observer

import "os/exec"

// killWithChildren has no process groups to use here: a timeout ends only the command itself.
func killWithChildren(*exec.Cmd) {}
