//go:build unix

package observer

import (
	"os/exec"
	"syscall"
)

// killWithChildren makes a timeout end the command's whole process group.
func killWithChildren(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
