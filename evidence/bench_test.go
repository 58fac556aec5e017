package evidence_test

import (
	"bytes"
	"testing"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/sample"
)

// BenchmarkCall goes from one call's raw bytes to a bound successor, on one core.
func BenchmarkCall(b *testing.B) {
	f := newFixture(b)
	f.verifier.Expect = nil
	inputs := make([][]byte, 4096)
	for i := range inputs {
		inputs[i] = lines(sample.Joined(f.Varied(b, i)))
	}
	for i := 0; b.Loop(); i++ {
		call, err := evidence.ParseObject(inputs[i%len(inputs)])
		if result := f.verifier.Judge(call); err != nil || result.Successor != evidence.Bound {
			b.Fatal(result, err)
		}
	}
	testkit.ReportV(b)
	b.ReportMetric(float64(len(bytes.Join(inputs, nil))/len(inputs)), "bytes/call")
}
