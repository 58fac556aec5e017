package fleet_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/mcptest"
	"github.com/tallystick-project/tallystick/internal/testkit/pgtest"
	"github.com/tallystick-project/tallystick/jcs"
)

// The clients and the server here do as little as they can, so that the rates are the gateways' own.

const (
	inFlight  = 64 // at each process
	arguments = `{"text":"a line of ordinary length, such as a path"}`
	echoFlag  = "--be-an-mcp-server"
)

func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != echoFlag {
		os.Exit(m.Run())
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if request, _ := jcs.Parse(lines.Bytes()); !request.Get("id").IsZero() {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"done"}]}}`+"\n", request.Get("id"))
		}
	}
}

// A worker makes calls, each from request to logged result, for as long as it can take one from the count.
type worker func(remaining *atomic.Int64) error

func stdioGateway(b *testing.B, state *mcptest.State) worker {
	self, err := os.Executable()
	testkit.Check(b, err)
	cmd := state.Command("mcp", "--server", "echo", "--", self, echoFlag)
	cmd.Stderr = mcptest.NewLog(b)
	stdin, err := cmd.StdinPipe()
	testkit.Check(b, err)
	stdout, err := cmd.StdoutPipe()
	testkit.Check(b, err)
	testkit.Check(b, cmd.Start())
	b.Cleanup(func() { stdin.Close(); testkit.Check(b, cmd.Wait()) })
	replies, id := bufio.NewScanner(stdout), 0
	return func(remaining *atomic.Int64) error {
		for open := 0; ; open-- {
			for ; open < inFlight && remaining.Add(-1) >= 0; open++ {
				id++
				fmt.Fprintf(stdin, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"work","arguments":%s}}`+"\n", id, arguments)
			}
			if open == 0 {
				return nil
			}
			if !replies.Scan() || !bytes.Contains(replies.Bytes(), []byte(`"done"`)) {
				return fmt.Errorf("the call did not run: %s", replies.Bytes())
			}
		}
	}
}

func apiClients(b *testing.B, state *mcptest.State) (clients []worker) {
	service := state.Listen("serve")
	transport := &http.Transport{MaxIdleConnsPerHost: inFlight}
	post := func(path, body string) ([]byte, error) {
		request, _ := http.NewRequest("POST", service.URL+path, strings.NewReader(body))
		request.Header.Set("Authorization", "Bearer "+service.Token)
		response, err := transport.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s: %s", response.Status, reply)
		}
		return reply, err
	}
	for range inFlight {
		clients = append(clients, func(remaining *atomic.Int64) error {
			for remaining.Add(-1) >= 0 {
				reply, err := post("/v1/calls", `{"tool":"work","arguments":`+arguments+`}`)
				if err != nil {
					return err
				}
				grant, _ := jcs.Parse(reply)
				id, _ := grant.Get("authorization_id").Text()
				if _, err := post("/v1/calls/"+id+"/result", `{"status":"succeeded","result":"done"}`); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return clients
}

func drive(b *testing.B, calls int, workers ...worker) time.Duration {
	var remaining atomic.Int64
	remaining.Store(int64(calls))
	var working errgroup.Group
	started := time.Now()
	for _, work := range workers {
		working.Go(func() error { return work(&remaining) })
	}
	testkit.Check(b, working.Wait())
	return time.Since(started)
}

// compareWithStdio takes turns with one stdio gateway on SQLite, so that both meet the same noise.
func compareWithStdio(b *testing.B, workers ...worker) {
	const turn = 2000
	baseline := stdioGateway(b, mcptest.NewState(b, rules))
	drive(b, turn/4, baseline)
	drive(b, turn/4, workers...)
	var ours, theirs time.Duration
	for b.Loop() {
		theirs += drive(b, turn, baseline)
		ours += drive(b, turn, workers...)
	}
	calls := float64(turn * b.N)
	b.ReportMetric(float64(ours)/calls, "ns/op")
	b.ReportMetric(calls/ours.Seconds(), "calls/s")
	b.ReportMetric(calls/theirs.Seconds(), "stdio-calls/s")
	b.ReportMetric(float64(theirs)/float64(ours), "of-stdio")
}

func BenchmarkThreeGatewaysOnPostgreSQL(b *testing.B) {
	cluster := pgtest.Start(b)
	state := mcptest.NewState(b, rules)
	state.Env = []string{"TALLYSTICK_LEDGER=" + cluster.NewDatabase(b)}
	compareWithStdio(b, stdioGateway(b, state), stdioGateway(b, state), stdioGateway(b, state))
}

func BenchmarkAPI(b *testing.B) {
	compareWithStdio(b, apiClients(b, mcptest.NewState(b, rules))...)
}

// BenchmarkHook is one allowed call's decision, from starting the process to its exit.
func BenchmarkHook(b *testing.B) {
	state := mcptest.NewState(b, rules)
	id := 0
	decide := func() {
		id++
		cmd := state.Command("hook")
		cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"hook_event_name":"PreToolUse","tool_use_id":"%d","tool_name":"work","tool_input":%s}`, id, arguments))
		if output, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
	}
	decide() // it makes the ledger
	for b.Loop() {
		decide()
	}
	testkit.ReportV(b)
	b.ReportMetric(float64(testkit.F(b).Microseconds()), "F-µs")
}
