package gate_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/trust"
)

func TestCallIsLoggedBeforeItsPermitExists(t *testing.T) {
	f := newFixture(t, gate.Config{})
	permit := f.permitted(call("read", `{"b":1.0, "a":"é"}`))
	f.audit(unobserved)
	equal(t, permit.Arguments().String(), `{"a":"é","b":1}`)
	origin, _, _ := strings.Cut(testkit.Must(f.Ledger().Head(t.Context())).Checkpoint, "\n")
	equal(t, permit.Evidence().Declaration.String(),
		fmt.Sprintf(`{"impact":"read","log":%q,"policy":"%v","rule":3,"server":"bank"}`, origin, jcs.Sum([]byte(rules))))

	verdict := f.finish(permit)
	equal(t, verdict.Notice, "")
	equal(t, verdict.Result().Reason, f.audit(ran)[0].Reason)
	_, err := permit.Finish(t.Context(), gate.Result{Status: gate.Failed})
	is(t, err, gate.ErrFinished)
	_, err = new(gate.Permit).Finish(t.Context(), gate.Result{Status: gate.Failed})
	is(t, err, gate.ErrUnknownCall)
}

func TestDenialsAreSignedAndLogged(t *testing.T) {
	f := newFixture(t, gate.Config{})
	byRule := f.refused(call("purge", `{"secret":"hunter2"}`), gate.Denied, "the rule at line 4")
	f.setPolicy(strings.Replace(rules, "default: ask", "default: allow", 1))
	f.refused(call("small", `{"n":"hunter2"}`), gate.Denied, "cannot be decided")
	equal(t, f.audit(blocked, blocked)[0].ID, byRule.AuthorizationID)
	contains(t, f.logs.String(), byRule.AuthorizationID)
	equal(t, strings.Contains(f.logs.String(), "hunter2"), false)
}

func TestCallsThatCannotBeSigned(t *testing.T) {
	f := newFixture(t, gate.Config{})
	for words, c := range map[string]gate.Call{
		`"/arguments/id"`:       call("read", `{"id":9007199254740993}`),
		"duplicate":             call("read", `{"to":"a","to":"b"}`),
		"must be a JSON object": call("read", `[1]`),
		"names no tool":         call("", `{}`),
		"UTF-8":                 call("read\xff", `{}`),
		"256":                   call("read", strings.Repeat(`{"a":`, 256)+"1"+strings.Repeat("}", 256)),
		"limit of 16 MiB":       {Tool: "read", Arguments: jcs.Object(jcs.M("a", jcs.String(strings.Repeat("x", gate.MaxArguments))))},
		"limit of 1024 bytes":   call(strings.Repeat("x", 2000), `{}`),
		"limit of 64 KiB":       {Tool: "read", Intent: strings.Repeat("x", 1<<17)},
	} {
		f.refused(c, gate.Invalid, words)
	}
	f.audit()
	equal(t, f.permitted(gate.Call{Tool: "read"}).Arguments().String(), "{}")
}

func TestResultIsKeptOnlyAsADigest(t *testing.T) {
	f := newFixture(t, gate.Config{})
	for content, digested := range map[string]string{
		`{"b": 2, "a": 1}`:        `{"a":1,"b":2}`,
		`{"id":9007199254740993}`: `{"id":9007199254740993}`,
		"\xff":                    "\xff",
	} {
		permit := f.permitted(call("read", `{}`))
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := permit.Finish(gone, gate.Result{Status: gate.Failed, Content: []byte(content)})
		testkit.Check(t, err)
		equal(t, f.observation(permit.ID()).String(), fmt.Sprintf(`{"result":{"digest":"%v","status":"failed"}}`, jcs.Sum([]byte(digested))))
	}
}

func TestDoReportsWhatCameOfTheTool(t *testing.T) {
	f := newFixture(t, gate.Config{})
	for status, failure := range map[gate.Status]error{gate.Succeeded: nil, gate.Failed: errors.New("no"), gate.Unknown: context.DeadlineExceeded} {
		content, verdict, err := f.Do(t.Context(), call("read", `{"a":1}`), func(_ context.Context, arguments jcs.Value) ([]byte, error) {
			return arguments.AppendTo(nil), failure
		})
		is(t, err, failure)
		equal(t, string(content), `{"a":1}`)
		contains(t, f.observation(verdict.Result().ID).String(), string(status))
	}
	_, _, err := f.Do(t.Context(), call("purge", `{}`), func(context.Context, jcs.Value) ([]byte, error) { panic("a denied call ran") })
	outcome{err: err}.refused(t, gate.Denied, "line 4")
}

func TestEditThatKeepsSizeAndTimeIsSeen(t *testing.T) {
	f := newFixture(t, gate.Config{})
	f.setPolicy("default: allow")
	before, err := os.Stat(f.dir.PolicyPath())
	testkit.Check(t, err)
	f.permitted(payment())
	f.setPolicy("default: deny ")
	testkit.Check(t, os.Chtimes(f.dir.PolicyPath(), before.ModTime(), before.ModTime()))
	f.refused(payment(), gate.Denied, "default")
}

func TestBrokenFilesRefuseCallsButNotResults(t *testing.T) {
	for _, name := range []string{"policy.yaml", "trust.json"} {
		f := newFixture(t, gate.Config{})
		path := filepath.Join(string(f.dir), name)
		good, running := testkit.ReadFile(t, path), f.permitted(call("read", `{}`))
		testkit.Check(t, os.WriteFile(path, []byte("{{"), 0o600))
		f.refused(call("read", `{}`), gate.Unavailable, name)
		contains(t, f.Ready(t.Context()).Error(), name)
		f.finish(running)
		testkit.Check(t, os.Remove(path))
		f.refused(call("read", `{}`), gate.Unavailable, name)

		testkit.Check(t, os.WriteFile(path, append([]byte("\ufeff"), good...), 0o600))
		testkit.Check(t, f.Ready(t.Context()))
		f.permitted(call("read", `{}`))
		f.audit(ran, unobserved)
	}
}

func TestKeysChangeWithoutARestart(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f *fixture) {
		running := f.permitted(call("read", `{}`))
		for _, name := range []string{statedir.GateKey, statedir.PolicyKey} {
			_, _, err := f.dir.Rotate(name, nil, time.Now().Unix())
			testkit.Check(t, err)
		}
		time.Sleep(time.Minute)
		f.finish(running)
		f.finish(f.permitted(call("read", `{}`)))
		f.audit(ran, ran)
	})
}

func TestPolicyKeyIsHeldToTheTrustStore(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f *fixture) {
		f.editKey("policy", func(e *trust.Entry) { e.Impacts = []string{"write"} })
		f.refused(call("read", `{}`), gate.Unavailable, "outside its bounds")
		f.editKey("policy", func(e *trust.Entry) { e.Impacts, e.NotAfter = nil, time.Now().Unix()+5 })
		testkit.Check(t, f.Ready(t.Context()))
		time.Sleep(6 * time.Second)
		f.refused(call("read", `{}`), gate.Unavailable, "retired")
		is(t, f.Ready(t.Context()), trust.ErrRetired)
		f.editKey("policy", func(e *trust.Entry) { e.Revoked = true })
		f.refused(call("read", `{}`), gate.Unavailable, "revoked")
		f.audit()
	})
}

func TestNoPermitUnlessTheCallIsLogged(t *testing.T) {
	f := newFixture(t, gate.Config{})
	f.tamper(`UPDATE tallystick_head SET size = size + 1`)
	f.refused(call("read", `{}`), gate.Unavailable, "ledger")
	f.refused(call("purge", `{}`), gate.Unavailable, "ledger")
}

func TestCloseLogsOpenCallsAsUnknown(t *testing.T) {
	f := newFixture(t, gate.Config{})
	permit := f.permitted(call("read", `{}`))
	f.permitted(writing(t, "never written"))
	testkit.Check(t, f.Close())
	equal(t, f.observation(permit.ID()).String(), `{"result":{"status":"unknown"}}`)
	f.audit(ran, "predicate-undecidable")
	_, err := permit.Finish(t.Context(), gate.Result{Status: gate.Succeeded})
	is(t, err, gate.ErrClosed)
}

func TestCloseUnderLoadLeavesNoCallWithoutAResult(t *testing.T) {
	f := newFixture(t, gate.Config{})
	var group, started sync.WaitGroup
	for range 16 {
		started.Add(1)
		group.Go(func() {
			ready := sync.OnceFunc(started.Done)
			for err := error(nil); err == nil; ready() {
				_, _, err = f.Do(t.Context(), call("read", `{}`), func(context.Context, jcs.Value) ([]byte, error) { return nil, nil })
			}
		})
	}
	started.Wait()
	testkit.Check(t, f.Close())
	group.Wait()
	calls, err := f.person.Ledger.Calls(t.Context(), ledger.Filter{Limit: 1 << 20})
	testkit.Check(t, err)
	for _, c := range calls {
		f.observation(c.ID)
	}
}

func TestOpenRefusesBadConfiguration(t *testing.T) {
	f := newFixture(t, gate.Config{})
	for words, config := range map[string]gate.Config{
		"tallystick init":   {Dir: t.TempDir()},
		"at least a second": {Dir: string(f.dir), RequestTTL: -time.Hour},
		"must be an https":  {Dir: string(f.dir), Webhook: "hooks.example.com/secret"},
	} {
		_, err := gate.Open(t.Context(), config)
		contains(t, fmt.Sprint(err), words)
	}
}

// writing returns a call whose rule looks at a file.
func writing(t testing.TB, content string) gate.Call {
	return call("write", fmt.Sprintf(`{"path":%q,"content":%q}`, filepath.Join(t.TempDir(), "note"), content))
}

func write(t testing.TB, c gate.Call, content string) {
	path, _ := c.Arguments.Get("path").Text()
	testkit.Check(t, os.WriteFile(path, []byte(content), 0o600))
}

func TestLocalProbeCatchesALie(t *testing.T) {
	f := newFixture(t, gate.Config{})
	c := writing(t, "hello")
	permit := f.permitted(c)
	write(t, c, "other bytes")
	verdict := f.finish(permit)
	equal(t, verdict.Result().Outcome, bridge.Contradicted)
	contains(t, verdict.Notice, "contradicted")

	permit = f.permitted(c)
	write(t, c, "hello")
	verdict = f.finish(permit)
	equal(t, verdict.Result().Outcome, bridge.Established)
	equal(t, verdict.Notice, "")
	f.audit("predicate-contradicted", "predicate-satisfied")
}

func TestCallerWhoLeavesWhileWaitingForATargetGetsNoPermit(t *testing.T) {
	inFakeTime(t, func(t *testing.T, f *fixture) {
		c := writing(t, "hello")
		first := f.permitted(c)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := f.Authorize(ctx, c)
		is(t, err, context.DeadlineExceeded)
		f.wantVerdicts("not-established failed; exit 6")
		write(t, c, "hello")
		equal(t, f.finish(first).Result().Outcome, bridge.Established) // what never ran was not in its way
	})
}
