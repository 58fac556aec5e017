package testkit

import (
	"crypto/ed25519"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// V measures one crypto/ed25519.Verify, the unit of our speed figures.
func V() time.Duration {
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	public := private.Public().(ed25519.PublicKey)
	messages, signatures := make([][]byte, 64), make([][]byte, 64)
	for i := range messages {
		messages[i] = slices.Repeat([]byte{byte(i)}, 64)
		signatures[i] = ed25519.Sign(private, messages[i])
	}
	return median(1001, func(i int) { ed25519.Verify(public, messages[i%64], signatures[i%64]) })
}

// F measures one small append and fsync in the test's temporary directory.
func F(t testing.TB) time.Duration {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "sync"))
	Check(t, err)
	defer file.Close()
	page := make([]byte, 4096)
	return median(201, func(int) {
		_, err := file.Write(page)
		Check(t, err)
		Check(t, file.Sync())
	})
}

// ReportV adds the cost of one operation, in units of [V], to a benchmark whose loop has ended.
func ReportV(b *testing.B) {
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(V()), "V/op")
}

func median(runs int, operation func(i int)) time.Duration {
	times := make([]time.Duration, runs)
	for i := range times {
		start := time.Now()
		operation(i)
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[runs/2]
}
