//go:build unix

package gate_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/testkit"
)

func TestAProbeNeverOpensTheLedger(t *testing.T) {
	f := newFixture(t, gate.Config{})
	for _, suffix := range []string{"", "-wal", "-shm"} {
		symbolic := filepath.Join(t.TempDir(), "symbolic")
		hard := filepath.Join(t.TempDir(), "hard")
		testkit.Check(t, errors.Join(os.Symlink(f.location+suffix, symbolic), os.Link(f.location+suffix, hard)))
		for _, path := range []string{f.location + suffix, symbolic, hard} {
			verdict := f.finish(f.permitted(call("write", fmt.Sprintf(`{"path":%q,"content":""}`, path))))
			equal(t, verdict.Result().Verdict, evidence.VerdictNotEstablished)
			contains(t, verdict.Result().Message, "is a file of the ledger")
		}
	}
}

func TestNoCallRunsOnceTheLedgersFilesAreRemoved(t *testing.T) {
	for _, suffix := range []string{"", "-wal", "-shm"} {
		f := newFixture(t, gate.Config{OneShot: true})
		f.finish(f.permitted(call("read", `{}`)))
		testkit.Check(t, os.Remove(f.location+suffix))
		for range 2 {
			f.refused(call("read", `{}`), gate.Unavailable, "ledger.db"+suffix+" was removed or replaced")
		}
	}
}
