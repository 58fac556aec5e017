package mcp

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tallystick-project/tallystick/gate"
)

// stopStep is how long a server has for each step of stopping. Clients give us two seconds for each of theirs.
const stopStep = 1500 * time.Millisecond

// A Command is a server that runs as a child process and speaks over stdio.
type Command struct {
	Args   []string
	Stderr io.Writer
}

type process struct {
	gateway *Gateway
	client  client
	group   *group
	stdin   io.Closer
	stdout  io.Closer
	input   lineWriter

	leaving context.Context // ends when the server has exited or its output has ended
	gone    chan struct{}   // closed after both; the output lasts while any process behind npx does
	failure error           // set by then
}

func (c Command) connect(g *Gateway, to client) (link, error) {
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	// Our own variables can hold a database password or a token, which are not for the server.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TALLYSTICK_") })
	cmd.Stderr, cmd.WaitDelay = c.Stderr, stopStep
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	// Wait would close a StdoutPipe, and lose the server's last words.
	stdout, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Stdout = theirs
	p := &process{
		gateway: g, client: to, stdin: stdin, stdout: stdout, input: lineWriter{w: stdin},
		gone: make(chan struct{}),
	}
	if p.group, err = startGroup(cmd, g.log); err != nil {
		stdout.Close()
		return nil, fmt.Errorf("cannot start the server: %w", err)
	}
	var leave context.CancelFunc
	p.leaving, leave = context.WithCancel(context.Background())
	var exit sync.WaitGroup
	exit.Go(func() {
		p.failure = cmd.Wait()
		leave()
	})
	go func() {
		newLineReader(stdout).each(func(line []byte, fault error) { g.fromServer(to, line, fault) })
		leave()
		exit.Wait()
		close(p.gone)
	}()
	return p, nil
}

func (p *process) send(m *message, wire []byte, r *request) {
	if err := p.input.write(wire); err != nil && m.isRequest() {
		p.client.send(p.gateway.abandon(r, gate.Unknown, "The server has stopped reading its input."))
	}
}

func (p *process) ended() <-chan struct{} { return p.leaving.Done() }

func (p *process) close(ctx context.Context) error {
	byItself := p.leaving.Err() != nil
	p.stdin.Close()
	if !await(p.gone, ctx.Done()) {
		p.group.terminate()
		await(p.gone, nil)
	}
	p.group.kill()
	defer p.stdout.Close()
	// The wait is in vain if a daemon has left the group with the pipe.
	if await(p.gone, nil) && byItself && p.failure != nil {
		return fmt.Errorf("the server ended: %w", p.failure)
	}
	return nil
}

// await reports whether event happens within one [stopStep], and before hurry.
func await(event, hurry <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-hurry:
	case <-time.After(stopStep):
	}
	return false
}
