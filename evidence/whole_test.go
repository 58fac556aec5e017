package evidence_test

import (
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/testkit/sample"
	"github.com/tallystick-project/tallystick/jcs"
)

func TestAnEmptyLogDoesNotVouchForCallsBesideIt(t *testing.T) {
	f := newFixture(t)
	empty := lines(f.export()...)
	f.verifier.At = time.Unix(sample.Time+2, 0)
	f.verifier.Executor = "gate"
	f.want("a established; !incomplete; exit 6", empty, lines(f.call("a"), f.paid("a")))
	f.wantCompleteness(evidence.Loose)
}

func TestABackdatedCallBesideAWholeLogIsNotWhole(t *testing.T) {
	f := newFixture(t)
	log := lines(f.export(f.deny("z"))...)
	keys := f.Entries()
	keys[0].NotAfter = sample.Time + 100
	f.verifier.Trust = sample.Store(t, keys)
	f.verifier.At = time.Unix(sample.Time+2, 0)
	f.verifier.Executor = "gate"
	f.want("z blocked/authorization-denied; a established; !incomplete; exit 6", log, lines(f.call("a"), f.paid("a")))
	f.wantCompleteness(evidence.Loose)
}

func TestCheckpointsThatCannotAllBeTrueAreAFork(t *testing.T) {
	f := newFixture(t)
	const blocked = " blocked/authorization-denied; "
	one := f.export(f.deny("x"))
	f.want("x"+blocked+"y"+blocked+"!log-forked; exit 1", lines(one...), lines(f.export(f.deny("y"))...))
	f.want("x"+blocked+"y"+blocked+"z"+blocked+"!log-forked; exit 1", lines(one...), lines(f.export(f.deny("y"), f.deny("z"))...))
	f.wantCompleteness(evidence.BrokenLog)
}

func TestAnObservationOfABlockedCallCounts(t *testing.T) {
	f := newFixture(t)
	f.want("z denied/authorization-denied; exit 4", lines(f.export(f.deny("z"), f.paid("z"))...))

	junk := f.paid("z")
	junk.Successor = junk.Successor.With("signature", f.paid("other").Successor.Get("signature"))
	f.want("z invalid/successor-signature-invalid; exit 1", lines(f.export(f.deny("z"), junk)...))
}

func TestHeaderAndLeafAreAsDocumented(t *testing.T) {
	salt := []byte("sixteen bytes...")
	entry := evidence.Object{Trace: jcs.Int(1), Log: &evidence.Log{
		Index: 9, Time: 7, Order: 8, Salt: salt, Labels: evidence.Labels{Kind: evidence.KindRecord},
	}}
	commitment := jcs.Sum([]byte(string(salt) + `{"trace":1}`))
	want := tlog.RecordHash([]byte(`{"content":"` + commitment.String() + `","dispatched":false,"format":2,"kind":"record","order":8,"time":7}`))
	if entry.Leaf() != want || entry.Withhold().Leaf() != want || entry.Withhold().Withhold().Leaf() != want {
		t.Error("the leaf is not the documented one")
	}
}

func TestAnEmptyCheckpointDoesNotShowAQuietPeriod(t *testing.T) {
	f := newFixture(t)
	empty := lines(f.export()...)
	f.verifier.Period = evidence.Period{From: time.Unix(sample.Time, 0), Until: time.Unix(sample.Time+100, 0)}
	f.want("!no-calls; exit 1", empty)
}
