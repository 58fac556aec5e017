package ledger_test

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/ledgertest"
	"github.com/tallystick-project/tallystick/internal/testkit/pgtest"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
)

var largeLedger = flag.Int("calls", 20_000, "calls in the larger ledger of BenchmarkScale and BenchmarkVerify")

// unverifiable returns a source of calls with fresh ids but one signature. The
// ledger checks none, and signing would swamp what is being measured.
func unverifiable() func() ledger.Entry {
	model := ledgertest.Allowed(ledgertest.NewID())
	body := model.Object.Bridge.Get("authorization")
	return func() ledger.Entry {
		e := model
		e.Object.Bridge = e.Object.Bridge.With("authorization", body.With("authorization_id", jcs.String(ledgertest.NewID())))
		return e
	}
}

func generate(n int, next func() ledger.Entry) []ledger.Entry {
	entries := make([]ledger.Entry, n)
	for i := range entries {
		entries[i] = next()
	}
	return entries
}

func grow(b testing.TB, w *ledger.Writer, calls int, next func() ledger.Entry) {
	for ; calls > 0; calls -= 1000 {
		testkit.Check(b, w.Append(b.Context(), generate(min(calls, 1000), next)...))
	}
}

// appendFrom shares b.N appends among goroutines, which take turns over the writers.
func appendFrom(b *testing.B, goroutines int, writers ...*ledger.Writer) {
	entries := generate(b.N, unverifiable())
	var taken atomic.Int64
	var group sync.WaitGroup
	b.ResetTimer()
	for g := range goroutines {
		group.Go(func() {
			for i := taken.Add(1); i <= int64(b.N); i = taken.Add(1) {
				if err := writers[g%len(writers)].Append(b.Context(), entries[i-1]); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	b.StopTimer()
	testkit.ReportV(b)
	if goroutines == 1 {
		b.ReportMetric(float64(b.Elapsed()/time.Duration(b.N)-testkit.F(b))/float64(testkit.V()), "V-beyond-F/op")
	}
}

func benchmarkAppend(b *testing.B, fresh ledgertest.Place) {
	b.Run("writers=1", func(b *testing.B) { appendFrom(b, 1, ledgertest.NewWriter(b, fresh(b))) })
	b.Run("writers=64", func(b *testing.B) { appendFrom(b, 64, ledgertest.NewWriter(b, fresh(b))) })
	b.Run("writers=64/gateways=3", func(b *testing.B) {
		location := fresh(b)
		appendFrom(b, 64, ledgertest.NewWriter(b, location), ledgertest.NewWriter(b, location), ledgertest.NewWriter(b, location))
	})
}

func BenchmarkAppend(b *testing.B) { benchmarkAppend(b, ledgertest.NewFile) }

func BenchmarkAppendPostgres(b *testing.B) { benchmarkAppend(b, pgtest.Start(b).NewDatabase) }

// BenchmarkScale shows what does not grow with the ledger. Try -calls 1000000.
func BenchmarkScale(b *testing.B) { benchmarkScale(b, ledgertest.NewFile) }

func BenchmarkScalePostgres(b *testing.B) { benchmarkScale(b, pgtest.Start(b).NewDatabase) }

func benchmarkScale(b *testing.B, fresh ledgertest.Place) {
	for _, calls := range []int{1000, *largeLedger} {
		b.Run(fmt.Sprint("calls=", calls), func(b *testing.B) {
			path, ctx, next := fresh(b), b.Context(), unverifiable()
			w := ledgertest.NewWriter(b, path)
			grow(b, w, calls, next)
			id := testkit.Must(w.Calls(ctx, ledger.Filter{Before: int64(calls / 2)}))[0].ID
			ledgertest.Measure(b, "lookup", func() error { return ledgertest.ErrOf(w.Entries(ctx, id)) })
			ledgertest.Measure(b, "extract", func() error { return w.Extract(ctx, io.Discard, ledger.ExportOptions{}, id) })
			ledgertest.Measure(b, "page", func() error { return ledgertest.ErrOf(w.Calls(ctx, ledger.Filter{})) })
			ledgertest.Measure(b, "filter-without-match", func() error { return ledgertest.ErrOf(w.Calls(ctx, ledger.Filter{Tool: "absent*"})) })
			ledgertest.Measure(b, "search-without-match", func() error { return ledgertest.ErrOf(w.Calls(ctx, ledger.Filter{Search: "absent"})) })
			ledgertest.Measure(b, "export", func() error { return w.Export(ctx, io.Discard, ledger.ExportOptions{}) })
			b.Run("append", func(b *testing.B) { appendFrom(b, 1, w) })
			testkit.Check(b, w.Close())
			ledgertest.Measure(b, "open-append-close", func() error {
				w := testkit.Must(ledger.OpenWriter(ctx, path, ledgertest.GateKey, ledgertest.Trusted))
				defer w.Close()
				return w.Append(ctx, next())
			})
		})
	}
}

// BenchmarkVerify compares a ledger with the same calls as loose evidence.
func BenchmarkVerify(b *testing.B) {
	w, ctx := ledgertest.NewWriter(b, ledgertest.NewFile(b)), b.Context()
	loose := testkit.Must(os.Create(filepath.Join(b.TempDir(), "loose.jsonl")))
	defer loose.Close()
	grow(b, w, *largeLedger, func() ledger.Entry {
		e := ledgertest.Allowed(ledgertest.NewID())
		testkit.Must(loose.Write(append(e.Object.AppendJSON(nil), '\n')))
		return e
	})
	v := &evidence.Verifier{Trust: ledgertest.Trusted, At: time.Unix(ledgertest.Then, 0)}
	for _, kind := range []string{"loose", "ledger"} {
		b.Run(kind, func(b *testing.B) {
			runtime.GC()
			memory, peak := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}}, uint64(0)
			v.Progress = func(int, int) {
				metrics.Read(memory)
				peak = max(peak, memory[0].Value.Uint64())
			}
			discard := func(*evidence.Result) error { return nil }
			for b.Loop() {
				var s *evidence.Summary
				if kind == "ledger" {
					s = testkit.Must(w.Verify(ctx, v, discard))
				} else {
					testkit.Must(loose.Seek(0, io.SeekStart))
					s = testkit.Must(v.Verify(ctx, []evidence.Source{{Reader: loose}}, discard))
				}
				if s.Verified != *largeLedger {
					b.Fatalf("got %+v", s)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N**largeLedger)/float64(testkit.V()), "V/call")
			b.ReportMetric(float64(peak>>20), "peak-heap-MiB")
		})
	}
}

func BenchmarkLargeCall(b *testing.B) {
	for _, megabytes := range []int{1, 10} {
		w := ledgertest.NewWriter(b, ledgertest.NewFile(b))
		e := ledgertest.Decided(ledgertest.Unsigned("write_file", strings.Repeat("x", megabytes<<20)), "large", "allow", ledgertest.Then)
		next := unverifiable()
		ledgertest.Measure(b, fmt.Sprint("MiB=", megabytes), func() error {
			e.Object.Bridge = next().Object.Bridge
			return w.Append(b.Context(), e)
		})
	}
}
