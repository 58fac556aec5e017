package evidence_test

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/sample"
	"github.com/tallystick-project/tallystick/policy"
)

// A fixture verifies sample calls at their own time, and expects observation.paid.
type fixture struct {
	t testing.TB
	sample.Parties
	verifier evidence.Verifier
	results  []*evidence.Result
	summary  *evidence.Summary
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, Parties: sample.NewParties(t)}
	expect, err := policy.CompilePredicate("observation.paid")
	testkit.Check(t, err)
	f.verifier = evidence.Verifier{Trust: sample.Store(t, f.Entries()), Expect: expect, At: time.Unix(sample.Time+2, 0), Executor: "gate"}
	return f
}

func (f *fixture) call(id string) evidence.Object {
	return f.Call(f.t, id, bridge.Allow, sample.JSON(f.t, `{"amount":100,"to":"café"}`))
}

func (f *fixture) deny(id string) evidence.Object {
	return f.Call(f.t, id, bridge.Deny, sample.JSON(f.t, `{}`))
}

func (f *fixture) seen(id, observation string) evidence.Object {
	return f.Observation(f.t, id, sample.JSON(f.t, observation))
}

func (f *fixture) paid(id string) evidence.Object { return f.seen(id, `{"paid":true}`) }

// verify returns a line such as "a established; b invalid/key-revoked; !no-calls; exit 1".
func (f *fixture) verify(files ...[]byte) string {
	f.t.Helper()
	var sources []evidence.Source
	for i, file := range files {
		sources = append(sources, evidence.Source{Name: fmt.Sprint("file", i), Reader: bytes.NewReader(file)})
	}
	var err error
	var parts []string
	f.results = nil
	f.summary, err = f.verifier.Verify(f.t.Context(), sources, func(r *evidence.Result) error {
		verdict := r.Verdict.String()
		if r.Verdict == evidence.VerdictUnchecked {
			verdict = string(r.Outcome)
		}
		if r.Outcome != bridge.Established && r.Outcome != bridge.Contradicted {
			verdict += "/" + string(r.Reason)
		}
		f.results, parts = append(f.results, r), append(parts, cmp.Or(r.ID, "?")+" "+verdict)
		return nil
	})
	testkit.Check(f.t, err)
	for _, problem := range f.summary.Problems {
		parts = append(parts, "!"+string(problem.Reason))
	}
	return strings.Join(append(parts, fmt.Sprint("exit ", f.summary.Exit)), "; ")
}

func (f *fixture) want(want string, files ...[]byte) {
	f.t.Helper()
	if got := f.verify(files...); got != want {
		f.t.Errorf("\n got %s\nwant %s", got, want)
	}
}

var lines = sample.Lines

func replaced(data []byte, old, replacement string) []byte {
	if !bytes.Contains(data, []byte(old)) {
		panic("nothing to replace: " + old)
	}
	return bytes.Replace(data, []byte(old), []byte(replacement), 1)
}
