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

// startGroup starts the server, so that it and its descendants end with the gateway.
func startGroup(cmd *exec.Cmd, log *slog.Logger) (*group, error) {
	if err := joinJob(); err != nil {
		log.Warn("processes that the server starts may outlive the gateway", "error", err)
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &group{server: cmd.Process}, nil
}

// joinJob puts the gateway itself in a job, which its descendants inherit from
// their first instruction. The job's only handle closes however the gateway
// ends, and Windows then ends them all.
func joinJob() error {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	return windows.AssignProcessToJobObject(job, windows.CurrentProcess())
}

// Windows has no gentler signal for a process without a console of its own.
func (g *group) terminate() { g.kill() }

func (g *group) kill() { _ = g.server.Kill() } // it may have ended
