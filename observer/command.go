package observer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/tallystick-project/tallystick/jcs"
)

func (p *probe) runCommand(ctx context.Context) (jcs.Value, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Twice the limit leaves room for UTF-16, which readReply decodes.
	stdout, stderr := &capped{limit: 2*p.MaxSize + 2, full: stop}, &capped{limit: 300, full: func() {}}
	cmd := exec.CommandContext(ctx, p.Argv[0], p.Argv[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = p.Dir, strings.NewReader(p.toolCall.String()+"\n"), stdout, stderr
	// Our own variables can hold a ledger's password, a token or a passphrase.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "TALLYSTICK_") })
	cmd.WaitDelay = time.Second // for a child that it leaves holding the pipes
	killWithChildren(cmd)
	failure := cmd.Run()

	output, err := p.readReply(&stdout.kept)
	switch {
	case err != nil:
		return jcs.Value{}, fmt.Errorf("reading the output: %w", err)
	case failure != nil:
		complaint, _, _ := strings.Cut(strings.TrimSpace(stderr.kept.String()), "\n")
		return jcs.Value{}, errors.New(strings.TrimSuffix(fmt.Sprintf("%s: %v: %s", p.Argv[0], failure, complaint), ": "))
	}
	seen, err := jcs.Parse(output)
	if err != nil {
		return jcs.Value{}, fmt.Errorf("the output is not strict JSON: %w", err)
	}
	if seen.Kind() != jcs.KindObject {
		return jcs.Value{}, errors.New("the output is not a JSON object")
	}
	return seen, nil
}

// capped keeps the start of what is written to it.
type capped struct {
	kept  bytes.Buffer
	limit int64
	full  func()
}

func (c *capped) Write(data []byte) (int, error) {
	room := int(c.limit) - c.kept.Len()
	if len(data) > room {
		c.full()
	}
	c.kept.Write(data[:min(len(data), room)])
	return len(data), nil
}
