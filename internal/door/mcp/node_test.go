package mcp

import (
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/mcptest"
)

const filesPolicy = `rules:
  - {tool: "read_*", impact: read, decision: allow}
  - {tool: move_file, decision: deny}
  - tool: write_file
    impact: write
    decision: ask
    observe: {file: args.path}
    expect: observation.after.sha256 == sha256(args.content)
    independent: false
`

func TestTypeScriptClients(t *testing.T) {
	modules := mcptest.NodeModules(t)
	t.Parallel()
	for name, c := range map[string]struct{ era, version string }{
		"legacy":              {"legacy", ""},
		"modern falling back": {"modern", "2025-11-25"},
		"modern":              {"modern", modernVersion},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := mcptest.NewState(t, filesPolicy)
			folder, err := filepath.EvalSymlinks(t.TempDir())
			testkit.Check(t, err)
			server := mcptest.Filesystem(t, folder)
			if c.version == modernVersion {
				server = []string{"node", "testdata/server.mjs", modules}
			}
			client := exec.Command("node", append([]string{"testdata/client.mjs", modules, c.era, folder, testkit.Binary(t)}, server...)...)
			client.Env, client.Stderr = s.Command().Env, mcptest.NewLog(t)
			version, err := client.Output()
			testkit.Check(t, err)
			equal(t, strings.TrimSpace(string(version)), c.version)
			wantLedger(t, s, "move_file:blocked write_file:succeeded read_text_file:succeeded write_file:succeeded")
			contains(t, s.Run("verify", "--format", "json"), `"established":2`)
		})
	}
}

func TestConformanceIsTheSameThroughTheGateway(t *testing.T) {
	suite := filepath.Join(mcptest.NodeModules(t), "@modelcontextprotocol", "conformance", "dist", "index.js")
	t.Parallel()
	s, upstream := mcptest.NewState(t, "default: allow\n"), conformanceServer(t)
	gateway := s.Listen("mcp", "--upstream", upstream)
	urls, folders := []string{upstream, withToken(t, gateway)}, []string{t.TempDir(), t.TempDir()}
	var running sync.WaitGroup
	for i := range urls {
		// It exits with 1 if the server fails any check, which is for the comparison to judge.
		running.Go(func() {
			_ = exec.Command("node", suite, "server", "--url", urls[i], "--suite", "all", "--output-dir", folders[i]).Run()
		})
	}
	running.Wait()
	direct, gated := conformanceChecks(t, folders[0]), conformanceChecks(t, folders[1])
	if passed := strings.Count(strings.Join(slices.Collect(maps.Values(direct)), " "), "SUCCESS"); passed < 30 {
		t.Fatalf("only %d checks pass without the gateway: %v", passed, direct)
	}
	equal(t, len(gated), len(direct))
	for scenario, want := range direct {
		if gated[scenario] != want {
			t.Errorf("%s\nthrough the gateway: %s\nstraight:            %s", scenario, gated[scenario], want)
		}
	}
	testkit.Check(t, gateway.Stop())
	s.Run("verify")
}

// conformanceChecks returns the outcome of every check, by scenario.
func conformanceChecks(t *testing.T, folder string) map[string]string {
	files, err := filepath.Glob(filepath.Join(folder, "*", "checks.json"))
	testkit.Check(t, err)
	outcomes, timestamp := map[string]string{}, regexp.MustCompile(`-\d{4}-\d\d-\d\dT.*`)
	for _, file := range files {
		var checks []struct {
			ID     string `json:"id"`
			Status string `json:"status"`
		}
		testkit.Check(t, json.Unmarshal(testkit.ReadFile(t, file), &checks))
		for _, check := range checks {
			if check.Status != "INFO" {
				outcomes[timestamp.ReplaceAllString(filepath.Base(filepath.Dir(file)), "")] += check.ID + "=" + check.Status + " "
			}
		}
	}
	return outcomes
}

// conformanceServer starts the server that the Go SDK keeps for the suite.
func conformanceServer(t *testing.T) string {
	bin := filepath.Join(testkit.Root(), ".cache", "bin")
	install := exec.Command("go", "install", "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	install.Env, install.Stderr = append(os.Environ(), "GOBIN="+bin), mcptest.NewLog(t)
	testkit.Check(t, install.Run())
	free, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	address := free.Addr().String()
	free.Close()
	server := exec.Command(filepath.Join(bin, "everything-server"), "-http", address, "-stateless=false")
	testkit.Check(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	mcptest.Eventually(t, "the server", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address + "/mcp"
}
