//go:build unix

package observer_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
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
