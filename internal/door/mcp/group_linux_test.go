package mcp

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/mcptest"
)

func TestNoProcessIsLeftBehind(t *testing.T) {
	// Like a server behind npx, but deaf to both the end of its input and SIGTERM.
	const launcher = `trap '' TERM; sleep 100 & echo "{\"jsonrpc\":\"2.0\",\"method\":\"pid\",\"params\":$!}"; wait`
	type stopper func(gateway *exec.Cmd, stdin, stdout io.Closer) error
	signal := func(s syscall.Signal) stopper {
		return func(gateway *exec.Cmd, _, _ io.Closer) error { return gateway.Process.Signal(s) }
	}
	t.Parallel()
	for name, stop := range map[string]stopper{
		"input ends": func(_ *exec.Cmd, stdin, _ io.Closer) error { return stdin.Close() },
		"input ends behind a full pipe": func(_ *exec.Cmd, stdin, _ io.Closer) error {
			_, _ = fmt.Fprintf(stdin.(io.Writer), `{"jsonrpc":"2.0","method":"x","params":{"a":"%01000000d"}}`+"\n", 0)
			return stdin.Close()
		},
		"output is closed": func(_ *exec.Cmd, stdin, stdout io.Closer) error {
			stdout.Close()
			_, err := fmt.Fprintln(stdin.(io.Writer), "something to refuse")
			return err
		},
		"terminated": signal(syscall.SIGTERM),
		"killed":     signal(syscall.SIGKILL),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gateway := mcptest.NewState(t, testPolicy).Command("mcp", "--", "sh", "-c", launcher)
			stdin, err := gateway.StdinPipe()
			testkit.Check(t, err)
			stdout, err := gateway.StdoutPipe()
			testkit.Check(t, err)
			testkit.Check(t, gateway.Start())
			client := newPeer(t, stdin, stdout)
			stat := "/proc/" + at(client.hear("pid"), "params").String() + "/stat"
			contains(t, string(testkit.ReadFile(t, stat)), ") ")
			client.say("so that the gateway has finished starting")
			client.hear("error")

			testkit.Check(t, stop(gateway, stdin, stdout))
			equal(t, gateway.Wait() == nil, name != "killed")
			mcptest.Eventually(t, "the grandchild's end", func() bool {
				state, err := os.ReadFile(stat)
				return err != nil || strings.Contains(string(state), ") Z ")
			})
		})
	}
}
