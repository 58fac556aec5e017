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

func startGroup(cmd *exec.Cmd, log *slog.Logger) (*group, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	g := &group{id: cmd.Process.Pid, watchdog: exec.Command("/bin/sh", "-c", watchdogScript)}
	g.watchdog.Env = []string{"PATH=/usr/bin:/bin"}
	g.watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	_, err := g.watchdog.StdinPipe() // the Cmd holds it open
	if err == nil {
		err = g.watchdog.Start()
	}
	if err != nil {
		log.Warn("if the gateway is killed, the server will only see its input end", "error", err)
	}
	return g, nil
}

// Signals fail only when nobody is left to get them.

func (g *group) terminate() { _ = syscall.Kill(-g.id, syscall.SIGTERM) }

func (g *group) kill() {
	_ = syscall.Kill(-g.id, syscall.SIGKILL)
	_ = g.watchdog.Wait()
}
