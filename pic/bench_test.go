package pic_test

import (
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/pic"
)

func BenchmarkVerifyAttested(b *testing.B) {
	d := newDraft(b)
	d.attest("expires_at", j(`"2099-01-01T00:00:00Z"`))
	for b.Loop() {
		if _, err := pic.Verify(d.proposal, d.Options); err != nil {
			b.Fatal(err)
		}
	}
	testkit.ReportV(b)
}

func BenchmarkDeclared(b *testing.B) {
	d := newDraft(b)
	for b.Loop() {
		if _, _, err := pic.Declared(d.proposal); err != nil {
			b.Fatal(err)
		}
	}
	testkit.ReportV(b)
}
