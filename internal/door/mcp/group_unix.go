//go:build unix

package mcp

import (
	"log/slog"
	"os/exec"
	"syscall"
)

// A group is a server and whatever it starts, such as the real server behind npx.
type group struct {
	id       int
	watchdog *exec.Cmd
}

// watchdogScript stops its own process group once its input ends, which happens
// however the gateway dies. As a member, it also keeps the group's id from being reused.
const watchdogScript = `trap '' HUP INT TERM; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0`

// startGroup starts the server in a new process group, together with a watchdog.
func startGroup(cmd *exec.Cmd, log *slog.Logger) (*group, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	g := &group{id: cmd.Process.Pid, watchdog: exec.Command("/bin/sh", "-c", watchdogScript)}
	g.watchdog.Env = []string{"PATH=/usr/bin:/bin"}
	g.watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	// The server is usable without a watchdog, so a failure to start one is only logged.
	const noWatchdog = "if the gateway is killed, the server will only see its input end"
	// The Cmd holds the pipe open for as long as the gateway runs.
	if _, err := g.watchdog.StdinPipe(); err != nil {
		log.Warn(noWatchdog, "error", err)
		return g, nil
	}
	if err := g.watchdog.Start(); err != nil {
		log.Warn(noWatchdog, "error", err)
	}
	return g, nil
}

// Errors are ignored below, since a signal fails only when no process is left to get it.

func (g *group) terminate() { _ = syscall.Kill(-g.id, syscall.SIGTERM) }

func (g *group) kill() {
	_ = syscall.Kill(-g.id, syscall.SIGKILL)
	_ = g.watchdog.Wait()
}
