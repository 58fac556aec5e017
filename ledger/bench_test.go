package ledger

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
	"github.com/tallystick-project/tallystick/internal/testkit/pgtest"
	"github.com/tallystick-project/tallystick/jcs"
)

var largeLedger = flag.Int("calls", 20_000, "calls in the larger ledger of BenchmarkScale and BenchmarkVerify")

// unverifiable returns a source of calls with fresh ids but one signature. The
// ledger checks none, and signing would swamp what is being measured.
func unverifiable() func() Entry {
	model := allowed(newID())
	body := model.Object.Bridge.Get("authorization")
	return func() Entry {
		e := model
		e.Object.Bridge = e.Object.Bridge.With("authorization", body.With("authorization_id", jcs.String(newID())))
		return e
	}
}

func generate(n int, next func() Entry) []Entry {
	entries := make([]Entry, n)
	for i := range entries {
		entries[i] = next()
	}
	return entries
}

func grow(b testing.TB, w *Writer, calls int, next func() Entry) {
	for ; calls > 0; calls -= 1000 {
		testkit.Check(b, w.Append(b.Context(), generate(min(calls, 1000), next)...))
	}
}

// appendFrom shares b.N appends among goroutines, which take turns over the writers.
func appendFrom(b *testing.B, goroutines int, writers ...*Writer) {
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

func benchmarkAppend(b *testing.B, fresh place) {
	b.Run("writers=1", func(b *testing.B) { appendFrom(b, 1, newWriter(b, fresh(b))) })
	b.Run("writers=64", func(b *testing.B) { appendFrom(b, 64, newWriter(b, fresh(b))) })
	b.Run("writers=64/gateways=3", func(b *testing.B) {
		location := fresh(b)
		appendFrom(b, 64, newWriter(b, location), newWriter(b, location), newWriter(b, location))
	})
}

func BenchmarkAppend(b *testing.B) { benchmarkAppend(b, newFile) }

func BenchmarkAppendPostgres(b *testing.B) { benchmarkAppend(b, pgtest.Start(b).NewDatabase) }

func measure(b *testing.B, name string, operation func() error) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			testkit.Check(b, operation())
		}
		testkit.ReportV(b)
	})
}

// BenchmarkScale shows what does not grow with the ledger. Try -calls 1000000.
func BenchmarkScale(b *testing.B) { benchmarkScale(b, newFile) }

func BenchmarkScalePostgres(b *testing.B) { benchmarkScale(b, pgtest.Start(b).NewDatabase) }

func benchmarkScale(b *testing.B, fresh place) {
	for _, calls := range []int{1000, *largeLedger} {
		b.Run(fmt.Sprint("calls=", calls), func(b *testing.B) {
			path, ctx, next := fresh(b), b.Context(), unverifiable()
			w := newWriter(b, path)
			grow(b, w, calls, next)
			id := testkit.Must(w.Calls(ctx, Filter{Before: int64(calls / 2)}))[0].ID
			measure(b, "lookup", func() error { return errOf(w.Entries(ctx, id)) })
			measure(b, "extract", func() error { return w.Extract(ctx, io.Discard, ExportOptions{}, id) })
			measure(b, "page", func() error { return errOf(w.Calls(ctx, Filter{})) })
			measure(b, "filter-without-match", func() error { return errOf(w.Calls(ctx, Filter{Tool: "absent*"})) })
			measure(b, "search-without-match", func() error { return errOf(w.Calls(ctx, Filter{Search: "absent"})) })
			measure(b, "export", func() error { return w.Export(ctx, io.Discard, ExportOptions{}) })
			b.Run("append", func(b *testing.B) { appendFrom(b, 1, w) })
			testkit.Check(b, w.Close())
			measure(b, "open-append-close", func() error {
				w := testkit.Must(OpenWriter(ctx, path, gateKey, trusted))
				defer w.Close()
				return w.Append(ctx, next())
			})
		})
	}
}

// BenchmarkVerify compares a ledger with the same calls as loose evidence.
func BenchmarkVerify(b *testing.B) {
	w, ctx := newWriter(b, newFile(b)), b.Context()
	loose := testkit.Must(os.Create(filepath.Join(b.TempDir(), "loose.jsonl")))
	defer loose.Close()
	grow(b, w, *largeLedger, func() Entry {
		e := allowed(newID())
		testkit.Must(loose.Write(append(e.Object.AppendJSON(nil), '\n')))
		return e
	})
	v := &evidence.Verifier{Trust: trusted, At: time.Unix(then, 0)}
	for _, kind := range []string{"loose", "ledger"} {
		b.Run(kind, func(b *testing.B) {
			runtime.GC()
			memory, peak := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}}, uint64(0)
			v.Progress = func(evidence.Progress) {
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
		w := newWriter(b, newFile(b))
		e := decided(unsigned("write_file", strings.Repeat("x", megabytes<<20)), "large", "allow", then)
		next := unverifiable()
		measure(b, fmt.Sprint("MiB=", megabytes), func() error {
			e.Object.Bridge = next().Object.Bridge
			return w.Append(b.Context(), e)
		})
	}
}

func BenchmarkFullQueue(b *testing.B) {
	w, ctx := newWriter(b, newFile(b)), b.Context()
	ask(b, w, "files", unsigned("pay", "1"))
	crowd(b, w.Ledger, MaxRequests-2)
	measure(b, "list", func() error { return errOf(w.Pending(ctx)) })
	measure(b, "ask-and-drop", func() error { return w.Drop(ctx, ask(b, w, "files", unsigned("pay", "2")).ID) })
}
