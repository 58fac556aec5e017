package api_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/mcptest"
)

// TestPythonExample runs the example as its README does, against the built command.
func TestPythonExample(t *testing.T) {
	python := testkit.Need(t, "TALLYSTICK_TEST_PYTHON", "a Python 3 interpreter")
	example := filepath.Join(testkit.Root(), "examples", "python")
	state := mcptest.NewState(t, string(testkit.ReadFile(t, filepath.Join(example, "policy.yaml"))))
	service := state.Listen("serve")

	agent := exec.Command(python, "-B", "-S", filepath.Join(example, "agent.py"), service.TokenFile, service.URL)
	agent.Dir = t.TempDir()
	output, err := agent.CombinedOutput()
	const want = "write_note: ran, established\nwrite_note: did not run, repeated\ndelete_note: did not run, denied\n"
	if err != nil || string(output) != want {
		t.Fatalf("%v\n%s", err, output)
	}
	if readme := testkit.ReadFile(t, filepath.Join(example, "README.md")); !strings.Contains(string(readme), want) {
		t.Error("the README shows other output")
	}

	testkit.Check(t, service.Stop())
	if summary := state.Run("verify", "--format", "json"); !strings.Contains(summary, `"outcome":"established"`) || !strings.Contains(summary, `"recorded":true`) {
		t.Errorf("verify printed %s", summary)
	}
	if log := service.Log.String(); strings.Contains(log, "milk") || strings.Contains(log, "note.txt") || strings.Contains(log, service.Token) {
		t.Error("the log holds arguments or the token")
	}
}

func TestPythonClientReportsAResultThatIsNotJSON(t *testing.T) {
	python := testkit.Need(t, "TALLYSTICK_TEST_PYTHON", "a Python 3 interpreter")
	service := mcptest.NewState(t, rules).Listen("serve")
	agent := exec.Command(python, "-B", "-S", "-c", `import sys, tallystick_client
def read(): return float("nan")
print(tallystick_client.Gate(*sys.argv[1:]).run(read, {"__pic_request_id": "1"})[1]["successor"])`, service.Token, service.URL)
	agent.Dir = filepath.Join(testkit.Root(), "examples", "python")
	if output, err := agent.CombinedOutput(); err != nil || string(output) != "bound\n" {
		t.Fatalf("%v\n%s", err, output)
	}
}
