package mcp

import (
	"log/slog"
	"os"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A group is a server and whatever it starts, such as the real server behind npx.
type group struct{ server *os.Process }

// startGroup puts the gateway itself in a job, which its descendants inherit
// from their first instruction. The job's only handle closes however the gateway
// ends, and Windows then ends them all.
func startGroup(cmd *exec.Cmd, log *slog.Logger) (*group, error) {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	job, err := windows.CreateJobObject(nil, nil)
	if err == nil {
		_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	}
	if err == nil {
		err = windows.AssignProcessToJobObject(job, windows.CurrentProcess())
	}
	if err != nil {
		log.Warn("processes that the server starts may outlive the gateway", "error", err)
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &group{cmd.Process}, nil
}

// Windows has no gentler signal for a process without a console of its own.
func (g *group) terminate() { g.kill() }

func (g *group) kill() { _ = g.server.Kill() } // it may have ended
