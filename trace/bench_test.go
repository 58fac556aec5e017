package trace_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/sample"
	"github.com/tallystick-project/tallystick/trace"
)

func BenchmarkRecord(b *testing.B) {
	for _, size := range []int{1, 500, 5000} {
		r, calls := newRun(b), make([]trace.Call, size)
		for i := range calls {
			calls[i] = trace.Call{AuthorizationID: fmt.Sprintf("%036d", i), ToolCallDigest: digest, BridgeDigest: digest}
		}
		sign := func(b *testing.B) {
			var err error
			if r.record, r.transcript, err = trace.Sign(r.parties.Executor, trace.Run{IssuedAt: r.Now, Calls: calls}); err != nil {
				b.Fatal(err)
			}
		}
		sign(b)
		b.Run(fmt.Sprint("sign/calls=", size), func(b *testing.B) {
			for b.Loop() {
				sign(b)
			}
			testkit.ReportV(b)
		})
		b.Run(fmt.Sprint("verify/calls=", size), r.benchmark)
	}
}

// The key's free-form members are checked before the signature, so depth must cost nothing.
func BenchmarkMegabyteInTheKey(b *testing.B) {
	for _, depth := range []int{1, 250} {
		r := newRun(b)
		r.set("cnf", `{"jwk":%s}`, r.jwkWith(strings.Repeat("[", depth)+strings.Repeat("1,", 1<<19)+"1"+strings.Repeat("]", depth)))
		b.Run(fmt.Sprint("depth=", depth), r.benchmark)
	}
}

func (r *run) benchmark(b *testing.B) {
	store := sample.Store(b, r.keys)
	for b.Loop() {
		record, err := trace.Verify(store, r.record, r.Options)
		if err == nil {
			_, err = record.Citations(r.transcript)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	testkit.ReportV(b)
}
