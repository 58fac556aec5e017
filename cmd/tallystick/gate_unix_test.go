//go:build unix

package main

import (
	"cmp"
	"path/filepath"
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/mcptest"
	"github.com/tallystick-project/tallystick/internal/testkit/pgtest"
)

func TestAServerDoesNotGetTheLedgersCredentials(t *testing.T) {
	server := pgtest.Start(t)
	for _, c := range []struct{ ledger, theirs, want string }{
		{ledger: server.NewDatabase(t), want: "unset"},
		{ledger: server.NewDatabase(t), theirs: "TALLYSTICK_CHILD_PGPASSWORD=theirs", want: "theirs"},
		{want: "ours"}, // with a local ledger, the password can only be meant for the server
	} {
		state := mcptest.NewState(t, "default: deny")
		state.Env = []string{"TALLYSTICK_LEDGER=" + c.ledger, "PGPASSWORD=ours", cmp.Or(c.theirs, "UNUSED=")}
		seen := filepath.Join(t.TempDir(), "seen")
		state.Run("mcp", "--", "sh", "-c", `printf %s "${PGPASSWORD-unset}" > "$0"; cat`, seen)
		if got := string(testkit.ReadFile(t, seen)); got != c.want {
			t.Errorf("with the ledger %q, the server got %q, want %q", c.ledger, got, c.want)
		}
	}
}
