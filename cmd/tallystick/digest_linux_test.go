package main

import (
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/tallystick-project/tallystick/internal/testkit"
)

func TestDigestOnATerminal(t *testing.T) {
	terminal, err := pty.Start(exec.CommandContext(t.Context(), testkit.Binary(t), "digest", "--canonical"))
	testkit.Check(t, err)
	defer terminal.Close()
	_, err = terminal.WriteString(`[1e2, "\u009b2J\u202e"]` + "\n\x04")
	testkit.Check(t, err)
	screen, _ := io.ReadAll(terminal) // which ends in EIO
	for _, want := range []string{"Ctrl-D", `[100,"\u009b2J\u202e"]`} {
		if !strings.Contains(string(screen), want) {
			t.Errorf("the screen shows %q, without %s", screen, want)
		}
	}
}
