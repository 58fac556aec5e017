package observer_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/observer"
	"github.com/tallystick-project/tallystick/policy"
)

func TestVerdicts(t *testing.T) {
	for _, observe := range []string{"file: args.path", "remote"} {
		w := newWorld(t)
		if observe == "remote" {
			observe = w.serve(w.newObserver())
		}
		p, rule := w.policy(observe, "!observation.before.exists && "+sameContent)
		for name, c := range map[string]struct {
			written string
			want    bridge.Outcome
		}{"honest": {"text", bridge.Established}, "other": {"other bytes", bridge.Contradicted}, "nothing": {"", bridge.Contradicted}} {
			call := w.call(w.path(name), "text")
			w.want(w.judge(p, call, w.watch(rule, call, func() {
				if c.written != "" {
					w.write(name, c.written)
				}
			})), c.want, "")
		}
	}
}

func TestRuleWithoutProbe(t *testing.T) {
	w := newWorld(t)
	rule, call, own := &policy.Rule{}, w.call("", ""), jcs.Object(jcs.M("result", jcs.Int(1)))
	if report := w.watcher.End(t.Context(), rule, call, w.watcher.Begin(t.Context(), rule, call), own); !report.Own.Equal(own) {
		t.Errorf("got %+v", report)
	}
	if _, err := os.Stat(w.path("watches")); err == nil {
		t.Error("a directory was made for nothing")
	}
}

func TestSettle(t *testing.T) {
	w := newWorld(t)
	var looks atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		if n := looks.Add(1); n == 3 {
			out.WriteHeader(http.StatusBadGateway) // trouble on the way is not the last word
		} else {
			fmt.Fprint(out, n)
		}
	}))
	defer server.Close()
	for _, c := range []struct {
		settle string
		want   bridge.Outcome
		expect string
	}{{"1m", bridge.Established, "observation.after.body == 4"}, {"50ms", bridge.Contradicted, "observation.after.body == 0"}} {
		p, rule := w.policy("http: '"+server.URL+"', settle: "+c.settle, c.expect)
		call := w.call("", "")
		w.want(w.judge(p, call, w.watch(rule, call, func() {})), c.want, "")
	}
}

// Each call has a Watcher of its own, as gateways in separate processes do.
func TestCallsOnOneTargetTakeTurns(t *testing.T) {
	w := newWorld(t)
	p, rule := w.policy("file: args.path, timeout: 1m", sameContent)
	var group sync.WaitGroup
	for i := range 16 {
		call, gateway := w.call(w.path("shared"), fmt.Sprint(i/2)), *w
		gateway.watcher = observer.NewWatcher(w.path("watches"))
		group.Go(func() {
			written, want := fmt.Sprint(i/2), bridge.Established
			if i%2 == 1 { // its twin's honest write must not cover for it
				written, want = "lie", bridge.Contradicted
			}
			w.want(w.judge(p, call, gateway.watch(rule, call, func() {
				w.write("shared", written)
				time.Sleep(2 * time.Millisecond)
			})), want, "")
		})
	}
	group.Wait()
	if left, _ := filepath.Glob(w.path("watches/*")); len(left) != 1 {
		t.Errorf("got %v, want only the lock", left)
	}
}

func TestCallsThatCannotTakeTurnsGetNoVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		p, rule := w.policy("file: args.path", sameContent)
		run := func(name string, want bridge.Outcome, cause string) {
			t.Helper()
			call := w.call(w.path(name), "b")
			w.want(w.judge(p, call, w.watch(rule, call, func() { w.write(name, "b") })), want, cause)
		}

		slow := w.call(w.path("f"), "a")
		watch := w.watcher.Begin(t.Context(), rule, slow)
		run("elsewhere", bridge.Established, "")
		run("f", bridge.NotEstablished, "same target")
		w.want(w.judge(p, slow, w.watcher.End(t.Context(), rule, slow, watch, jcs.Value{})), bridge.NotEstablished, "same target")

		w.watcher.Cancel(t.Context(), rule, slow, w.watcher.Begin(t.Context(), rule, slow))
		run("f", bridge.Established, "")

		watch = w.watcher.Begin(t.Context(), rule, slow)
		time.Sleep(6 * time.Minute) // as if its gateway had crashed
		run("f", bridge.Established, "")
		if report := w.watcher.End(t.Context(), rule, slow, watch, jcs.Value{}); report.Err == nil {
			t.Errorf("a call that lost its claim got %s", report.Own)
		}
	})
}

func TestTargetNarrowsWhatIsHeld(t *testing.T) {
	w := newWorld(t)
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	observe := "http: '" + server.URL + "/{args.path}', timeout: "
	for target, want := range map[string]bridge.Outcome{"": bridge.NotEstablished, ", target: args.path": bridge.Established} {
		p, rule := w.policy(observe+"1m"+target, "true")
		_, impatient := w.policy(observe+"20ms"+target, "true")
		call := w.call("a", "")
		w.want(w.judge(p, call, w.watch(rule, call, func() { w.watch(impatient, w.call("b", ""), func() {}) })), want, "")
	}
}

func TestEndInAnotherProcess(t *testing.T) {
	w := newWorld(t)
	for _, c := range []struct {
		begin, end, cause string
		want              bridge.Outcome
	}{
		{"file: args.path", "", "", bridge.Established},
		{w.serve(w.newObserver()), "", "", bridge.Established},
		{"file: args.path", `file: 'args.path + ".old"'`, "not the one that looked", bridge.NotEstablished},
	} {
		p, rule := w.policy(c.begin, sameContent)
		call := w.call(w.path("f"), c.begin)
		saved, err := json.Marshal(w.watcher.Begin(t.Context(), rule, call))
		testkit.Check(t, err)
		w.write("f", c.begin)

		var watch observer.Watch
		testkit.Check(t, json.Unmarshal(saved, &watch))
		if c.end != "" {
			p, rule = w.policy(c.end, sameContent)
		}
		w.want(w.judge(p, call, observer.NewWatcher(w.path("watches")).End(t.Context(), rule, call, watch, jcs.Value{})), c.want, c.cause)
	}
}

func BenchmarkWatch(b *testing.B) {
	w := newWorld(b)
	w.write("f", "text")
	for name, observe := range map[string]string{"local": "file: args.path", "remote": w.serve(w.newObserver())} {
		b.Run(name, func(b *testing.B) {
			_, rule := w.policy(observe, sameContent)
			for b.Loop() {
				b.StopTimer()
				call := w.call(w.path("f"), "text")
				b.StartTimer()
				testkit.Check(b, w.watch(rule, call, func() {}).Err)
			}
			testkit.ReportV(b)
		})
	}
}
