package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/mcptest"
)

func TestServeOutlivesItsLogAndItsKey(t *testing.T) {
	state := mcptest.NewState(t, "rules: [{tool: read, impact: read, decision: allow}]")
	serve := state.Command("serve", "--listen", "0")
	log := testkit.Must(serve.StderrPipe())
	testkit.Check(t, serve.Start())
	t.Cleanup(func() { _ = serve.Process.Kill() }) // it may have stopped already
	url := regexp.MustCompile(`http://\S+`).FindString(testkit.Must(bufio.NewReader(log).ReadString('\n')))
	testkit.Check(t, log.Close())

	token := bytes.TrimSpace(testkit.ReadFile(t, filepath.Join(state.Dir, "serve.token")))
	for range 2 {
		request := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/v1/calls", strings.NewReader(`{"tool": "read"}`)))
		request.Header.Set("Authorization", fmt.Sprintf("Bearer %s", token))
		response, err := http.DefaultClient.Do(request)
		testkit.Check(t, err)
		testkit.Check(t, response.Body.Close())
		if response.StatusCode != http.StatusOK {
			t.Fatalf("got %s", response.Status)
		}
		state.Run("key", "rotate", "gate")
	}
	testkit.Check(t, serve.Process.Signal(syscall.SIGTERM))
	testkit.Check(t, serve.Wait())
	if report := state.Run("verify", "--format", "json"); strings.Count(report, `"recorded":true`) != 2 {
		t.Errorf("want two sealed calls:\n%s", report)
	}
}

func TestFullOutputIsAnError(t *testing.T) {
	l := newLiveLedger(t)
	l.call("first", "look")
	full := testkit.Must(os.OpenFile("/dev/full", os.O_WRONLY, 0))
	defer full.Close()
	for _, command := range []string{"log", "log --follow", "export", "export --id first", "checkpoint", "key list", "key export gate", "hook --print-settings"} {
		var said bytes.Buffer
		cmd := l.command(strings.Fields(command)...)
		cmd.Stdout, cmd.Stderr = full, &said
		if _ = cmd.Run(); cmd.ProcessState.ExitCode() != exitTrouble || said.String() != "error: write /dev/stdout: no space left on device\n" {
			t.Errorf("%s: %v\n%s", command, cmd.ProcessState, &said)
		}
	}
}

func TestServeDoesNotStartOnAReadOnlyLedger(t *testing.T) {
	l := newLiveLedger(t)
	// A file format that SQLite may read but not write stands in for permissions, which do not bind root.
	testkit.Check(t, l.writer.Close())
	database := testkit.ReadFile(t, l.dir.LedgerPath())
	database[18] = 3
	testkit.Check(t, os.WriteFile(l.dir.LedgerPath(), database, 0o600))
	serve := l.command("serve", "--listen", "unix:"+filepath.Join(t.TempDir(), "missing", "socket"))
	serve.Stderr = nil
	if said, _ := serve.CombinedOutput(); !bytes.Contains(said, []byte("every call would be refused: attempt to write a readonly database")) {
		t.Errorf("got %s", said)
	}
}

func TestInterruptedKeyNewFinishes(t *testing.T) {
	state := mcptest.NewState(t, "default: ask")
	lock := flock.New(filepath.Join(state.Dir, "trust.json.lock"))
	testkit.Check(t, lock.Lock())
	cmd := state.Command("key", "new", "probe", "--role", "observer")
	testkit.Check(t, cmd.Start())
	mcptest.Eventually(t, "the private key", func() bool {
		_, err := os.Stat(filepath.Join(state.Dir, "keys", "probe.key"))
		return err == nil
	})
	testkit.Check(t, cmd.Process.Signal(os.Interrupt))
	testkit.Check(t, lock.Close())
	testkit.Check(t, cmd.Wait())
	state.Run("key", "export", "probe")
}
