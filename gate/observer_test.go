package gate_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/keyfile"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/sample"
	"github.com/tallystick-project/tallystick/observer"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trust"
)

// serveObserver serves an independent observer of files, and has the policy ask it.
func (f *fixture) serveObserver(signer *trust.Signer) *httptest.Server {
	probes, err := policy.ParseProbes("probes.yaml", []byte(`probes: [{tool: write, observe: {file: args.path}}]`))
	testkit.Check(f.t, err)
	w := &observer.Server{Signer: signer, Trust: f.dir.Store, Probes: probes, Watcher: observer.NewWatcher(f.t.TempDir())}
	server := httptest.NewServer(w)
	f.t.Cleanup(w.Close)
	f.t.Cleanup(server.Close)
	token := filepath.Join(f.t.TempDir(), "token")
	testkit.Check(f.t, os.WriteFile(token, []byte("unchecked"), 0o600))
	f.setPolicy(fmt.Sprintf(`rules:
  - tool: write
    decision: allow
    observe: {remote: %q, token_file: %q}
    expect: observation.after.sha256 == sha256(args.content)`, server.URL, token))
	return server
}

func TestObserverDecidesAndItsAbsenceDoesNot(t *testing.T) {
	f := newFixture(t, gate.Config{})
	signer := sample.Signer(t, "probe")
	f.trustKey(sample.Entry(signer, trust.Observer))
	server := f.serveObserver(signer)
	run := func(written string) *gate.Verdict {
		c := writing(t, "hello")
		permit := f.permitted(c)
		write(t, c, written)
		return f.finish(permit)
	}
	equal(t, run("hello").Result().Observer, "probe")
	contains(t, run("other bytes").Notice, "what probe saw is not the expected effect")
	server.Close()
	down := run("hello").Result()
	equal(t, down.Outcome, bridge.NotEstablished)
	contains(t, down.Message, "the observer at")
	f.audit("predicate-satisfied", "predicate-contradicted", "observer-not-independent")
}

func TestObserverThatDoesNotVerifyIsKeptOutOfTheLog(t *testing.T) {
	f := newFixture(t, gate.Config{})
	f.trustKey(sample.Entry(sample.Signer(t, "probe"), trust.Observer))
	file, err := keyfile.Read(f.dir.KeyPath("gate"))
	testkit.Check(t, err)
	executorKey, err := file.Unlock(nil)
	testkit.Check(t, err)
	impostor, err := trust.NewSigner("probe-key", "probe", executorKey)
	testkit.Check(t, err)
	f.serveObserver(impostor)

	c := writing(t, "hello")
	permit := f.permitted(c)
	write(t, c, "hello")
	contains(t, f.finish(permit).Result().Message, "signature does not verify")
	f.audit("observer-not-independent")
}

func TestCallThatMayStillBeRunningIsNotContradicted(t *testing.T) {
	for _, independent := range []bool{false, true} {
		f := newFixture(t, gate.Config{})
		if independent {
			signer := sample.Signer(t, "probe")
			f.trustKey(sample.Entry(signer, trust.Observer))
			f.serveObserver(signer)
		}
		run := func(written string, answer []byte) *evidence.Result {
			c := writing(t, "hello")
			permit := f.permitted(c)
			write(t, c, written)
			verdict, err := permit.Finish(t.Context(), gate.Result{Status: gate.Unknown, Content: answer})
			testkit.Check(t, err)
			return verdict.Result()
		}
		early := run("hel", nil)
		equal(t, early.Outcome, bridge.NotEstablished)
		contains(t, early.Message, "yet to come")
		equal(t, run("hello", nil).Outcome, bridge.Established)
		equal(t, run("hel", []byte(`{"isError":"maybe"}`)).Outcome, bridge.Contradicted)
	}
}
