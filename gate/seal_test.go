package gate_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
)

func TestCallsAreSealedRegularlyAndAtExit(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f *fixture) {
		testkit.Check(t, f.Close())
		f.Gate = f.open(gate.Config{Model: "acme/m1"})
		f.finish(f.permitted(call("read", `{}`)))
		time.Sleep(time.Minute + time.Second)
		f.setPolicy(rules + "# edited")
		f.finish(f.permitted(call("read", `{}`)))
		results := f.audit(ran, ran)
		equal(t, [2]bool{results[0].Recorded, results[1].Recorded}, [2]bool{true, false})

		f.setPolicy(rules)
		testkit.Check(t, f.Close())
		equal(t, f.audit(ran, ran)[1].Recorded, true)
		var export strings.Builder
		testkit.Check(t, f.person.Ledger.Export(t.Context(), &export, ledger.ExportOptions{}))
		contains(t, export.String(), `"model":{"model_id":"m1","provider":"acme"}`)
		contains(t, export.String(), jcs.Sum([]byte(rules+"# edited")).String()) // the policy that decided
	})
}

func TestCallThatACrashLeftIsSealedButNotObserved(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f *fixture) {
		synctest.Wait()
		f.permitted(call("read", `{}`))
		testkit.Check(t, f.Ledger().Close()) // the gate writes nothing more
		equal(t, f.audit(unobserved)[0].Recorded, false)
		f.open(gate.Config{})
		synctest.Wait()
		equal(t, f.audit(unobserved)[0].Recorded, true)
	})
}

func TestOneShotGatesSealOnlyNowAndThen(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f *fixture) {
		testkit.Check(t, f.Close())
		var verdicts []string
		decide := func(key string) (sealed bool) {
			f.Gate = f.open(gate.Config{OneShot: true})
			f.permitted(keyed(call("read", `{}`), key))
			testkit.Check(t, f.Close())
			verdicts = append(verdicts, unobserved)
			return f.audit(verdicts...)[len(verdicts)-1].Recorded
		}
		equal(t, decide("first"), true)
		equal(t, decide("second"), false)
		time.Sleep(time.Minute)
		equal(t, decide("third"), true)
		equal(t, f.audit(verdicts...)[1].Recorded, true)
	})
}
