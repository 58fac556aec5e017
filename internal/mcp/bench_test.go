package mcp

import (
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/mcptest"
)

// A caller makes one call and waits for its result.
type caller func() error

// doors give the same client and server, first joined directly and then through the built binary.
var doors = []struct {
	name string
	open func(*testing.B) (direct, gated caller)
}{
	{"stdio", func(b *testing.B) (direct, gated caller) {
		server := newJournal(b).command()
		return sdkCaller(b, &sdk.CommandTransport{Command: exec.Command(server[0], server[1:]...)}),
			sdkCaller(b, stdioTransport(b, mcptest.NewState(b, testPolicy), server...))
	}},
	{"http", func(b *testing.B) (direct, gated caller) {
		server := serveSDK(b, "", false)
		l := listen(b, mcptest.NewState(b, testPolicy), "--upstream", server)
		return sdkCaller(b, httpTransport(server, "none")), sdkCaller(b, httpTransport(l.url+"/mcp", l.token))
	}},
}

func sdkCaller(b *testing.B, transport sdk.Transport) caller {
	session := mcptest.Connect(b, transport, "2025-11-25", nil)
	return func() error {
		result, err := session.CallTool(b.Context(), mcptest.Params("echo", `{"text":"a line of ordinary length, such as a path"}`))
		if err == nil && result.IsError {
			b.Errorf("the call was refused: %v", result.Content[0])
		}
		return err
	}
}

// BenchmarkOneAtATime reports what the gateway adds to the median call, beside a budget of two syncs and eight signature checks.
func BenchmarkOneAtATime(b *testing.B) {
	for _, door := range doors {
		b.Run(door.name, func(b *testing.B) {
			direct, gated := door.open(b)
			var times [2][]time.Duration
			for b.Loop() {
				for i, call := range []caller{direct, gated} {
					start := time.Now()
					testkit.Check(b, call())
					times[i] = append(times[i], time.Since(start))
				}
			}
			median := func(d []time.Duration) time.Duration { return slices.Sorted(slices.Values(d))[len(d)/2] }
			b.ReportMetric(float64(median(times[1])), "ns/op")
			b.ReportMetric(float64(median(times[0]).Microseconds()), "direct-µs")
			b.ReportMetric(float64((median(times[1]) - median(times[0])).Microseconds()), "added-µs")
			b.ReportMetric(float64((2*testkit.F(b) + 8*testkit.V()).Microseconds()), "2F+8V-µs")
		})
	}
}

// Benchmark64InFlight reports the time that a call takes of the whole machine, client and server included.
func Benchmark64InFlight(b *testing.B) {
	for _, door := range doors {
		for i, name := range []string{"direct", "gated"} {
			b.Run(door.name+"/"+name, func(b *testing.B) {
				direct, gated := door.open(b)
				call := []caller{direct, gated}[i]
				var started atomic.Int64
				var callers sync.WaitGroup
				b.ResetTimer()
				for range 64 {
					callers.Go(func() {
						for started.Add(1) <= int64(b.N) {
							if err := call(); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				callers.Wait()
				b.StopTimer()
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "calls/s")
				testkit.ReportV(b)
			})
		}
	}
}
