package observer_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/observer"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trust"
)

func (w *world) newObserver() *observer.Server {
	probes, err := policy.ParseProbes("probes.yaml", []byte("probes: [{tool: write, observe: {file: args.path}}]"))
	testkit.Check(w, err)
	server := &observer.Server{
		Signer: w.observer, Trust: func() (*trust.Store, error) { return w.store, nil },
		Probes: probes, Watcher: observer.NewWatcher(w.path("probe")),
	}
	w.Cleanup(server.Close)
	return server
}

// serve returns the `observe` that reaches a handler.
func (w *world) serve(handler http.Handler) string {
	server := httptest.NewServer(handler)
	w.Cleanup(server.Close)
	w.write("token", "unchecked")
	return "remote: '" + server.URL + "', token_file: token"
}

// post speaks to an observer as a gate whose clock reads now.
func post(server http.Handler, step string, call evidence.Object, now time.Time) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodPost, "/v1/"+step+"?id="+call.AuthorizationID(), bytes.NewReader(call.AppendJSON(nil)))
	request.Header.Set("Date", now.UTC().Format(http.TimeFormat))
	reply := httptest.NewRecorder()
	server.ServeHTTP(reply, request)
	return reply
}

func (w *world) wantReply(reply *httptest.ResponseRecorder, status int, part string) {
	w.Helper()
	if reply.Code != status || !strings.Contains(reply.Body.String(), part) {
		w.Errorf("got %d %s, want %d and %q", reply.Code, reply.Body, status, part)
	}
}

func TestObserverVerifiesForItself(t *testing.T) {
	w, now := newWorld(t), time.Now()
	server := w.newObserver()
	altered := w.call(w.path("a"), "")
	altered.ToolCall = w.call(w.path("b"), "").ToolCall
	w.wantReply(post(server, "begin", altered, now), http.StatusForbidden, "not the one that was authorized")
	w.wantReply(post(server, "begin", newWorld(t).call(w.path("a"), ""), now), http.StatusForbidden, "signature")
	w.wantReply(post(server, "begin", w.callAt(now.Add(-time.Hour), "write", w.path("a"), ""), now), http.StatusForbidden, "expired")
	w.wantReply(post(server, "begin", w.callAt(now, "read", w.path("a"), ""), now), http.StatusUnprocessableEntity, "no probe")
	w.wantReply(post(server, "begin", evidence.Object{}, now), http.StatusBadRequest, "no call")
	w.wantReply(post(server, "end", w.call(w.path("a"), ""), now), http.StatusConflict, "not being watched")
	w.wantReply(post(server, "other", altered, now), http.StatusNotFound, "/v1/begin")
}

func TestObserverLooksOnceAtEachCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		server, call, abandoned := w.newObserver(), w.call(w.path("a"), ""), w.call(w.path("b"), "")
		step := func(name string, call evidence.Object, status int, part string) {
			t.Helper()
			w.wantReply(post(server, name, call, time.Now()), status, part)
		}
		step("begin", abandoned, http.StatusNoContent, "")
		step("begin", call, http.StatusNoContent, "")
		step("begin", call, http.StatusConflict, "already")
		step("end", call, http.StatusOK, `"successor"`)
		step("end", call, http.StatusConflict, "not being watched")
		time.Sleep(299 * time.Second)
		step("begin", call, http.StatusConflict, "already")
		time.Sleep(time.Hour)
		step("begin", call, http.StatusForbidden, "expired")
		step("end", abandoned, http.StatusConflict, "not being watched")
	})
}

func TestClocksApart(t *testing.T) {
	for _, skew := range []time.Duration{-25 * time.Second, -1500 * time.Millisecond, 1500 * time.Millisecond, 25 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			w, now := newWorld(t), time.Now().Add(skew)
			p, _ := w.policy("remote: 'unix:s'", sameContent)
			server, call := w.newObserver(), w.callAt(now, "write", w.path("f"), "text")
			w.wantReply(post(server, "begin", call, now.Add(3*skew.Abs()+observer.MaxSkew)), http.StatusBadRequest, "clocks")
			w.wantReply(post(server, "begin", call, now), http.StatusNoContent, "")
			w.write("f", "text")
			observation, err := evidence.ParseObject(post(server, "end", call, now).Body.Bytes())
			testkit.Check(t, err)
			verifier := evidence.Verifier{Trust: w.store, Policy: p, Executor: "gate", At: now}
			w.want(verifier.Judge(call, observation), bridge.Established, "")
		})
	}
}

func TestExecutorCannotPassForObserver(t *testing.T) {
	w := newWorld(t)
	for kid, reason := range map[string]bridge.Reason{"gate": bridge.SuccessorObserverMismatch, "probe": bridge.SuccessorSignatureInvalid} {
		impostor := w.newObserver()
		var err error
		impostor.Signer, err = trust.NewSigner(kid, "probe", w.gateKey)
		testkit.Check(t, err)
		p, rule := w.policy(w.serve(impostor), sameContent)
		call := w.call(w.path("f"), "text")
		if r := w.judge(p, call, w.watch(rule, call, func() { w.write("f", "text") })); r.Successor != evidence.Invalid || r.Reason != reason {
			t.Errorf("got %+v, want %s", r, reason)
		}
	}
}

func TestTroubleWithObserverEstablishesNothing(t *testing.T) {
	w := newWorld(t)
	other, err := evidence.Observe(w.observer, "another call", jcs.Object(), time.Now().Unix())
	testkit.Check(t, err)
	done := make(chan struct{})
	defer close(done)
	for observe, cause := range map[string]string{
		"remote: 'unix:missing.sock'": "missing.sock",
		w.serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-done })) + ", timeout: 50ms":                    "timeout of 50ms",
		w.serve(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, "OK") })):                   "did not answer with an observation",
		w.serve(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { _, _ = out.Write(other.AppendJSON(nil)) })): "of this call",
		w.serve(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) { w.newObserver().ServeHTTP(out, r) })):       "restarted",
	} {
		w.wantAfter(observe, w.call(w.path("f"), ""), cause)
	}
	w.wantAfter(w.serve(w.newObserver()), w.call("relative", ""), "absolute path")
}

func TestCancelFreesTheObserverTarget(t *testing.T) {
	w := newWorld(t)
	p, rule := w.policy(w.serve(w.newObserver()), sameContent)
	first, second := w.call(w.path("f"), "a"), w.call(w.path("f"), "b")
	w.watcher.Cancel(t.Context(), rule, first, w.watcher.Begin(t.Context(), rule, first))
	w.want(w.judge(p, second, w.watch(rule, second, func() { w.write("f", "b") })), bridge.Established, "")
}
