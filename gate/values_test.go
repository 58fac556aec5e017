package gate_test

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/ledgertest"
	"github.com/tallystick-project/tallystick/internal/testkit/sample"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trust"
)

// A remoteKey signs without giving out its private half, as a KMS client does.
type remoteKey struct{ crypto.Signer }

func remoteSigner(t *testing.T, name string) *trust.Signer {
	_, private, err := ed25519.GenerateKey(nil)
	testkit.Check(t, err)
	return testkit.Must(trust.NewSigner(name+"-1", name, remoteKey{private}))
}

func settingsFromValues(t *testing.T) gate.Settings {
	s := gate.Settings{Executor: remoteSigner(t, "gate"), Authorizer: remoteSigner(t, "policy")}
	s.Policy = testkit.Must(policy.Parse("policy.yaml", []byte(rules)))
	s.Trust = sample.Store(t, []trust.Entry{
		sample.Entry(s.Executor, trust.Executor, trust.Observer),
		sample.Entry(s.Authorizer, trust.Authorizer),
	})
	return s
}

func newWriter(t *testing.T, s gate.Settings) *ledger.Writer {
	w, err := ledger.OpenWriter(t.Context(), filepath.Join(t.TempDir(), "ledger.db"), s.Executor, s.Trust)
	testkit.Check(t, err)
	t.Cleanup(func() { w.Close() })
	return w
}

func TestGateFromValuesNeedsNoDirectory(t *testing.T) {
	t.Setenv("TALLYSTICK_DIR", filepath.Join(t.TempDir(), "absent"))
	settings := settingsFromValues(t)
	w := newWriter(t, settings)
	g, err := gate.New(t.Context(), w, settings, gate.Config{})
	testkit.Check(t, err)
	_, verdict, err := g.Do(t.Context(), call("read", `{}`), func(context.Context, jcs.Value) ([]byte, error) { return nil, nil })
	testkit.Check(t, err)
	equal(t, verdict.Result().Reported, "succeeded")
	testkit.Check(t, g.Close())

	var recorded []bool
	summary, err := ledgertest.NewReader(t, w.String()).Verify(t.Context(), &evidence.Verifier{Trust: settings.Trust},
		func(r *evidence.Result) error {
			recorded = append(recorded, r.Recorded)
			return nil
		})
	testkit.Check(t, err)
	equal(t, fmt.Sprint(summary.Exit, recorded), "0 [true]")
}

func TestGateFromValuesRefusesSignersThatWouldSpoilTheLog(t *testing.T) {
	for want, spoil := range map[string]func(*gate.Settings){
		"needs a policy":         func(s *gate.Settings) { s.Policy = nil },
		"it is not an observer":  func(s *gate.Settings) { s.Observer = s.Authorizer },
		"has another key":        func(s *gate.Settings) { s.Authorizer = remoteSigner(t, "policy") },
		"not in the trust store": func(s *gate.Settings) { s.Authorizer = remoteSigner(t, "stranger") },
	} {
		settings := settingsFromValues(t)
		w := newWriter(t, settings)
		spoil(&settings)
		_, err := gate.New(t.Context(), w, settings, gate.Config{})
		contains(t, fmt.Sprint(err), want)
	}
}
