package main

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/mcptest"
	"github.com/tallystick-project/tallystick/jcs"
)

func TestCallIsShownWhereTheQuestionIsAsked(t *testing.T) {
	state := mcptest.NewState(t, "default: ask")
	g, err := gate.Open(t.Context(), gate.Config{Dir: state.Dir})
	testkit.Check(t, err)
	defer g.Close()
	if _, err := g.Authorize(t.Context(), gate.Call{Tool: "pay", Arguments: jcs.Object(jcs.M("to", jcs.String("acme")))}); err == nil {
		t.Fatal("the call did not wait")
	}
	keyboard, terminal, err := pty.Open()
	testkit.Check(t, err)
	defer keyboard.Close()
	cmd := state.Command("approve", state.AwaitRequest())
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("y\n"), io.Discard, terminal
	testkit.Check(t, cmd.Run())
	terminal.Close()
	screen, _ := io.ReadAll(keyboard) // which ends in EIO
	if before, _, asked := strings.Cut(string(screen), "[y/N]"); !asked || !strings.Contains(before, `"to": "acme"`) {
		t.Errorf("the screen shows:\n%s", screen)
	}
}
