package observer_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/observer"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trust"
)

// TestMain lets the test binary stand as a command probe: `probe ACTION [TEXT]`.
func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "probe" {
		os.Exit(m.Run())
	}
	switch os.Args[2] {
	case "echo":
		_, _ = io.Copy(os.Stdout, os.Stdin)
	case "print":
		fmt.Print(os.Args[3])
	case "getenv":
		fmt.Printf(`{"value":%q}`, os.Getenv(os.Args[3]))
	case "fail":
		fmt.Println("{}")
		fmt.Fprintln(os.Stderr, "no such table")
		os.Exit(3)
	case "hang":
		time.Sleep(time.Minute)
	case "flood":
		for range 1 << 20 {
			fmt.Print(strings.Repeat(" ", 1<<10))
		}
	}
}

// A world is the keys of an authorizer, a gate and an observer, and a folder to work in.
type world struct {
	testing.TB
	dir                        string
	store                      *trust.Store
	authorizer, gate, observer *trust.Signer
	gateKey                    ed25519.PrivateKey
	watcher                    *observer.Watcher
}

func newWorld(t testing.TB) *world {
	w := &world{TB: t, dir: t.TempDir()}
	var entries []trust.Entry
	signer := func(name string, roles ...trust.Role) (*trust.Signer, ed25519.PrivateKey) {
		public, private, err := ed25519.GenerateKey(nil)
		testkit.Check(t, err)
		entries = append(entries, trust.Entry{ID: name, Identity: name, PublicKey: public, Roles: roles})
		s, err := trust.NewSigner(name, name, private)
		testkit.Check(t, err)
		return s, private
	}
	w.authorizer, _ = signer("authorizer", trust.Authorizer)
	w.gate, w.gateKey = signer("gate", trust.Executor, trust.Observer)
	w.observer, _ = signer("probe", trust.Observer)
	var err error
	w.store, err = trust.NewStore(entries...)
	testkit.Check(t, err)
	w.watcher = observer.NewWatcher(w.path("watches"))
	return w
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) write(name, content string) {
	testkit.Check(w, os.WriteFile(w.path(name), []byte(content), 0o600))
}

const sameContent = `observation.after.sha256 == sha256(args.content)`

// policy has one rule. Only a local probe gets `independent: false`.
func (w *world) policy(observe, expect string) (*policy.Policy, *policy.Rule) {
	w.Helper()
	p, err := policy.Parse(w.path("policy.yaml"), fmt.Appendf(nil,
		"rules: [{tool: '*', decision: allow, observe: {%s}, expect: '%s', independent: %v}]", observe, expect, strings.HasPrefix(observe, "remote")))
	testkit.Check(w, err)
	return p, p.Rules()[0]
}

func (w *world) call(path, content string) evidence.Object {
	return w.callAt(time.Now(), "write", path, content)
}

func (w *world) callAt(at time.Time, tool, path, content string) evidence.Object {
	args := jcs.Object(jcs.M("path", jcs.String(path)), jcs.M("content", jcs.String(content)))
	call, err := evidence.NewCall(jcs.Object(jcs.M("impact", jcs.String("write"))), jcs.Object(jcs.M("name", jcs.String(tool)), jcs.M("arguments", args)))
	testkit.Check(w, err)
	call, err = call.Authorize(w.authorizer, bridge.Terms{ID: rand.Text(), Decision: bridge.Allow, AuthorizedAt: at.Unix(), ExpiresAt: at.Unix() + 300})
	testkit.Check(w, err)
	return call
}

// watch runs a tool between Begin and End.
func (w *world) watch(rule *policy.Rule, call evidence.Object, tool func()) observer.Report {
	watch := w.watcher.Begin(w.Context(), rule, call)
	tool()
	return w.watcher.End(w.Context(), rule, call, watch, jcs.Value{})
}

// judge signs a report as a gate does, and verifies it as an auditor does.
func (w *world) judge(p *policy.Policy, call evidence.Object, report observer.Report) *evidence.Result {
	own, err := evidence.Observe(w.gate, call.AuthorizationID(), report.Own, time.Now().Unix())
	testkit.Check(w, err)
	observations := []evidence.Object{own}
	if report.Remote != nil {
		observations = append(observations, *report.Remote)
	}
	return (&evidence.Verifier{Trust: w.store, Policy: p, Executor: "gate"}).Judge(call, observations...)
}

func (w *world) want(r *evidence.Result, outcome bridge.Outcome, cause string) {
	w.Helper()
	if r.Outcome != outcome || !strings.Contains(r.Message, cause) {
		w.Errorf("got %s (%s), want %s and %q", r.Outcome, r.Message, outcome, cause)
	}
}

// wantAfter looks twice with nothing in between. want is `after`, or part of the cause of failure.
func (w *world) wantAfter(observe string, call evidence.Object, want string) {
	w.Helper()
	p, rule := w.policy(observe, "true")
	report := w.watch(rule, call, func() {})
	if !strings.HasPrefix(want, "{") {
		w.want(w.judge(p, call, report), bridge.NotEstablished, want)
	} else if report.Own.String() != `{"after":`+want+`,"before":`+want+`}` {
		w.Errorf("%s: got %s, want %s", observe, report.Own, want)
	}
}
