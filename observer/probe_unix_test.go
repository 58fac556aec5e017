//go:build unix

package observer_test

import (
	"context"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/observer"
)

func TestFileProbeReadsNoPipeOrDevice(t *testing.T) {
	w := newWorld(t)
	testkit.Check(t, syscall.Mkfifo(w.path("pipe"), 0o600))
	for _, path := range []string{w.path("pipe"), os.DevNull} {
		w.wantAfter("file: args.path", w.call(path, ""), "pipe, socket or device")
	}
}

func TestLinksLeadToOneTarget(t *testing.T) {
	w := newWorld(t)
	testkit.Check(t, os.Symlink(w.dir, w.path("link")))
	p, rule := w.policy("file: args.path", sameContent)
	_, impatient := w.policy("file: args.path, timeout: 20ms", sameContent)
	call := w.call(w.path("new"), "a")
	watch := w.watcher.Begin(t.Context(), rule, call)
	w.watch(impatient, w.call(w.path("link/new"), "b"), func() { w.write("new", "b") })
	w.want(w.judge(p, call, w.watcher.End(t.Context(), rule, call, watch, jcs.Value{})), bridge.NotEstablished, "same target")
}

func TestGivingUpEndsTheCommandsChildren(t *testing.T) {
	w := newWorld(t)
	testkit.Check(t, syscall.Mkfifo(w.path("pipe"), 0o600))
	_, rule := w.policy("command: [sh, -c, 'sleep 30 >pipe & wait'], timeout: 1m", "true")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	begun := make(chan observer.Watch)
	go func() { begun <- w.watcher.Begin(ctx, rule, w.call("", "")) }()

	pipe, err := os.Open(w.path("pipe")) // returns once the child holds the other end
	testkit.Check(t, err)
	defer pipe.Close()
	cancel()
	<-begun
	start := time.Now()
	if _, err := io.ReadAll(pipe); err != nil || time.Since(start) > 20*time.Second {
		t.Errorf("the child outlived the probe: %v", err)
	}
}
