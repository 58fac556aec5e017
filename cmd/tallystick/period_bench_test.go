package main

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/sqlstore"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/ledgertest"
	"github.com/tallystick-project/tallystick/internal/testkit/pgtest"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trace"
)

var largeLedgerDays = flag.Int("days", 1000, "days of 1,000 calls in the larger ledger of BenchmarkPeriod and BenchmarkMigrate")

const (
	callsPerDay    = 1000
	callsPerRecord = 50
	secondsPerDay  = 24 * 60 * 60
)

var paymentPolicy = testkit.Must(policy.Parse("policy",
	[]byte(`rules: [{tool: pay, impact: write, decision: allow, expect: observation.result.status == "succeeded", independent: false}]`)))

// dayOfCalls returns a day's calls as a gate would log them, each with an observation and a share of a record.
func dayOfCalls(b *testing.B, origin string, day int) (entries []ledger.Entry) {
	var run trace.Run
	for n := range int64(callsPerDay) {
		at := ledgertest.Then + int64(day)*secondsPerDay + n*(secondsPerDay/callsPerDay)
		context := evidence.Context{Server: "bank", Impact: "write", Rule: 1, Origin: origin, AskedUnder: paymentPolicy.Hash().String()}
		arguments := jcs.Object(jcs.M("amount", jcs.Int(n)), jcs.M("memo", jcs.String(fmt.Sprintf("Invoice %d, for hosting in the north region", n))))
		unsigned := testkit.Must(evidence.NewCall(context.Declare(jcs.Object(jcs.M("name", jcs.String("pay")), jcs.M("arguments", arguments)))))
		id := ledgertest.NewID()
		call := ledgertest.Decided(unsigned, id, bridge.Allow, at)
		call.Policy = paymentPolicy
		result := jcs.Object(jcs.M("status", jcs.String("succeeded")), jcs.M("digest", jcs.String(arguments.Digest().String())))
		observation := testkit.Must(evidence.Observe(ledgertest.GateKey, id, jcs.Object(jcs.M("result", result)), at))
		entries = append(entries, call, ledger.Entry{Object: observation, Time: at})

		run.Calls = append(run.Calls, call.Object.Call().Citation())
		if len(run.Calls) == callsPerRecord {
			record, transcript, err := trace.Sign(ledgertest.GateKey, trace.Run{IssuedAt: at, PolicyHash: paymentPolicy.Hash(), Calls: run.Calls})
			testkit.Check(b, err)
			entries = append(entries, ledger.Entry{Object: evidence.Object{Trace: record, ToolTranscript: transcript}, Time: at})
			run.Calls = nil
		}
	}
	return entries
}

// forEachSize runs a benchmark on each kind of database, for a small ledger and for a large one.
func forEachSize(b *testing.B, benchmark func(b *testing.B, location string, days int)) {
	run := func(b *testing.B, fresh ledgertest.Place) {
		for _, days := range []int{3, *largeLedgerDays} {
			b.Run(fmt.Sprint(days*callsPerDay, " calls"), func(b *testing.B) {
				if days > 10 && testing.Short() {
					b.Skip("a million calls take 4 GB")
				}
				benchmark(b, fresh(b), days)
			})
		}
	}
	b.Run("SQLite", func(b *testing.B) { run(b, ledgertest.NewFile) })
	b.Run("Postgres", func(b *testing.B) { run(b, pgtest.Start(b).NewDatabase) })
}

// BenchmarkPeriod times whole runs of the commands on the middle day of a ledger.
func BenchmarkPeriod(b *testing.B) {
	forEachSize(b, func(b *testing.B, location string, days int) {
		w := ledgertest.NewWriter(b, location)
		for day := range days {
			testkit.Check(b, w.Append(b.Context(), dayOfCalls(b, w.Origin(), day)...))
		}
		testkit.Check(b, w.Close())
		dir := b.TempDir()
		testkit.Check(b, os.WriteFile(filepath.Join(dir, "trust.json"), testkit.Must(json.Marshal(ledgertest.Trusted)), 0o600))

		// The day starts between two records, so that its first cites calls of the day before.
		from := ledgertest.Then + days/2*secondsPerDay + 40*60
		run := func(args ...string) []byte {
			cmd := exec.Command(testkit.Binary(b), append(args, "--from", fmt.Sprint(from), "--until", fmt.Sprint(from+secondsPerDay-1))...)
			cmd.Dir = dir
			cmd.Env = append(os.Environ(), "TALLYSTICK_LEDGER="+location)
			return testkit.Must(cmd.Output())
		}
		verify := func(files ...string) error {
			out := run(slices.Concat([]string{"verify", "--trust", "trust.json", "--format", "json"}, files)...)
			if !bytes.Contains(out, []byte(`"established":1000,`)) || !bytes.Contains(out, []byte(`"completeness":"period"`)) {
				return fmt.Errorf("got %s", out[bytes.LastIndex(out, []byte(`{"summary"`)):])
			}
			return nil
		}
		testkit.Binary(b) // so that building it is not timed
		ledgertest.Measure(b, "export", func() error { return os.WriteFile(filepath.Join(dir, "day.jsonl"), run("export"), 0o600) })
		ledgertest.Measure(b, "verify the export", func() error { return verify("day.jsonl") })
		ledgertest.Measure(b, "verify the ledger", func() error { return verify() })
		b.Logf("%d bytes on disk for each call", bytesOnDisk(b, location)/int64(days*callsPerDay))
	})
}

func bytesOnDisk(b *testing.B, location string) (size int64) {
	if !sqlstore.IsPostgres(location) {
		return testkit.Must(os.Stat(location)).Size()
	}
	testkit.Check(b, ledgertest.ConnectTo(b, location).QueryRow(`SELECT pg_total_relation_size('tallystick_entries')`).Scan(&size))
	return size
}

// BenchmarkMigrate times the opening and migration of a ledger of format 1, which can be done only once.
func BenchmarkMigrate(b *testing.B) {
	forEachSize(b, func(b *testing.B, location string, days int) {
		ledgertest.WriteFormat1(b, location, func(yield func(ledger.Entry) bool) {
			for day := range days {
				for _, e := range dayOfCalls(b, "", day) {
					yield(e) // it takes them all
				}
			}
		})
		start := time.Now()
		testkit.Check(b, ledgertest.NewWriter(b, location).Migrate(b.Context(), paymentPolicy))
		b.ReportMetric(float64(time.Since(start)), "ns/op")
		b.ReportMetric(float64(bytesOnDisk(b, location))/float64(days*callsPerDay), "disk-bytes/call")
	})
}
