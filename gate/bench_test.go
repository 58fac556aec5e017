package gate_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/sample"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

func do(b *testing.B, g *gate.Gate, c gate.Call) {
	_, _, err := g.Do(b.Context(), c, func(context.Context, jcs.Value) ([]byte, error) {
		return []byte(`{"content":[{"type":"text","text":"done"}]}`), nil
	})
	if err != nil {
		b.Error(err)
	}
}

func benchmarkCalls(b *testing.B, f *fixture, c gate.Call, inFlight int) {
	do(b, f.Gate, c)
	var started atomic.Int64
	var group sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	for range inFlight {
		group.Go(func() {
			for started.Add(1) <= int64(b.N) {
				do(b, f.Gate, c)
			}
		})
	}
	group.Wait()
	b.StopTimer()
	testkit.ReportV(b)
	b.ReportMetric(float64(testkit.F(b))/float64(testkit.V()), "V/F")
}

// BenchmarkCall is the whole life of an allowed call, with both of its commits.
func BenchmarkCall(b *testing.B) {
	small := call("read", `{"path":"/srv/docs/report.md"}`)
	b.Run("one at a time", func(b *testing.B) { benchmarkCalls(b, newFixture(b, gate.Config{}), small, 1) })
	b.Run("64 in flight", func(b *testing.B) { benchmarkCalls(b, newFixture(b, gate.Config{}), small, 64) })
	b.Run("8 MB", func(b *testing.B) {
		benchmarkCalls(b, newFixture(b, gate.Config{}), call("read", `{"text":"`+strings.Repeat("x", 8e6)+`"}`), 1)
	})
	b.Run("1000 rules and keys", func(b *testing.B) {
		f := newFixture(b, gate.Config{})
		var more strings.Builder
		testkit.Check(b, f.dir.EditStore(func(entries []trust.Entry) ([]trust.Entry, error) {
			for i := range 1000 {
				entries = append(entries, sample.Entry(sample.Signer(b, fmt.Sprint("person", i)), trust.Authorizer))
				fmt.Fprintf(&more, "  - {tool: tool_%d_*, impact: write, decision: ask}\n", i)
			}
			return entries, nil
		}))
		f.setPolicy(strings.Replace(rules, "rules:\n", "rules:\n"+more.String(), 1))
		benchmarkCalls(b, f, small, 1)
	})
}

// BenchmarkOneShot is what a hook does for one decision, short of starting a process.
func BenchmarkOneShot(b *testing.B) {
	f := newFixture(b, gate.Config{})
	testkit.Check(b, f.Close())
	testkit.Check(b, f.person.Ledger.Close())
	for i := 0; b.Loop(); i++ {
		f.Gate = f.open(gate.Config{OneShot: true})
		f.permitted(keyed(call("read", `{}`), fmt.Sprint(i)))
		testkit.Check(b, f.Close())
	}
	testkit.ReportV(b)
}
