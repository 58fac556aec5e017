package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/tallystick-project/tallystick/internal/keyfile"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/internal/testkit"
)

func TestInitOnATerminal(t *testing.T) {
	for _, c := range []struct {
		name, typed, want string
		piped             bool
	}{
		{"typed twice", "sesame\nsesame\n", "encrypted with your passphrase", false},
		{"input is a pipe", "sesame\nsesame\n", "encrypted with your passphrase", true},
		{"mistyped", "sesame\nsesamy\n", "differ", false},
		{"empty", "\n", "the passphrase is empty", false},
		{"Ctrl-C", "ses\x03", "interrupted", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			binary, dir := testkit.Binary(t), statedir.Dir(filepath.Join(t.TempDir(), "state"))
			keyboard, terminal, err := pty.Open()
			testkit.Check(t, err)
			defer keyboard.Close()
			echoes := func() bool {
				state, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
				testkit.Check(t, err)
				return state.Lflag&unix.ECHO != 0
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			cmd := exec.CommandContext(ctx, binary, "init", "--dir", string(dir))
			cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
			if c.piped {
				cmd.Stdin = strings.NewReader("data\n")
			}
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 1}
			testkit.Check(t, cmd.Start())
			for echoes() && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			_, err = keyboard.WriteString(c.typed)
			testkit.Check(t, err)
			failure := cmd.Wait()
			if !echoes() {
				t.Error("the terminal was left without its echo")
			}
			terminal.Close()
			screen, _ := io.ReadAll(keyboard) // which ends in EIO
			if !strings.Contains(string(screen), c.want) || strings.Contains(string(screen), "sesame") {
				t.Fatalf("the screen shows:\n%s", screen)
			}

			if failure != nil {
				if _, err := os.Stat(string(dir)); !errors.Is(err, os.ErrNotExist) {
					t.Errorf("a failed init left a directory: %v", err)
				}
				return
			}
			file, err := keyfile.Read(dir.KeyPath(statedir.PersonKey))
			testkit.Check(t, err)
			if _, err := file.Unlock([]byte("sesame")); err != nil || !file.Encrypted {
				t.Errorf("the key is not encrypted with the passphrase: %v", err)
			}
		})
	}
}

func TestMistypedPassphraseIsAskedForAgain(t *testing.T) {
	dir := statedir.Dir(filepath.Join(t.TempDir(), "state"))
	testkit.Check(t, dir.Create(statedir.Setup{Policy: []byte("default: ask"), Person: "ops", Passphrase: []byte("sesame")}))
	call := filepath.Join(t.TempDir(), "call.json")
	testkit.Check(t, os.WriteFile(call, []byte(`{"name":"pay"}`), 0o600))
	for typed, want := range map[string]string{"a\nb\nsesame\n": `"authorizer":"ops"`, "a\nb\nc\n": "wrong passphrase"} {
		keyboard, terminal, err := pty.Open()
		testkit.Check(t, err)
		defer keyboard.Close()
		defer terminal.Close()
		_, err = keyboard.WriteString(typed)
		testkit.Check(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		cmd := exec.CommandContext(ctx, testkit.Binary(t), "authorize", "--dir", string(dir), "--impact", "money", call)
		cmd.Stdin = terminal
		if shown, _ := cmd.CombinedOutput(); !strings.Contains(string(shown), want) || strings.Count(string(shown), "Try again") != 2 {
			t.Errorf("typing %q shows:\n%s", typed, shown)
		}
	}
}
