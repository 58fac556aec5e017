package bridge_test

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/sample"
)

func TestVectors(t *testing.T) {
	for _, v := range sample.BridgeVectors(t) {
		in := v.Evidence
		call := bridge.Call{Declaration: in.Get("declaration"), ToolCall: in.Get("tool_call"), Transcript: in.Get("transcript")}
		call.IntentDigest, _ = in.Get("pic_intent_digest").Text()
		call.ArgsDigest, _ = in.Get("pic_args_digest").Text()

		var got sample.Expectation
		authorization, err := bridge.VerifyAuthorization(v.Store, in.Get("bridge"), call, v.Context.Now)
		if got.AuthorizationBound = err == nil; err == nil {
			var successor *bridge.Successor
			successor, err = authorization.VerifySuccessor(v.Store, in.Get("successor"), in.Get("after"))
			if got.SuccessorBound = new(err == nil); err == nil {
				verdict := bridge.Evaluate(successor, bridge.Requirements{
					Predicate: holds(v.Context.Predicate), Executor: v.Context.Executor,
					AllowSelfObservation: !v.Context.Independent, MaxAge: v.MaxAge(),
				}, v.Context.Now)
				got.Outcome, got.Reason = new(string(verdict.Outcome)), string(verdict.Reason)
			}
		}
		if refusal, ok := errors.AsType[*bridge.Error](err); ok {
			got.Reason = string(refusal.Reason)
		}
		v.Check(t, got)
	}
}

func TestWhatWeSignFitsThePublicSchemas(t *testing.T) {
	s := newScene(t)
	for _, s.terms.Decision = range []bridge.Decision{bridge.Allow, bridge.Deny} {
		s.sign()
		testkit.ValidateSchema(t, "pic-trace-bridge-v1.json", s.artifact.AppendTo(nil))
	}
	testkit.ValidateSchema(t, "pic-trace-successor-v1.json", s.successor.AppendTo(nil))
}

func TestLinksNoDatabaseCELOrCLI(t *testing.T) {
	linked, err := exec.Command("go", "list", "-deps", ".").Output()
	testkit.Check(t, err)
	for _, heavy := range []string{"sqlite", "pgx", "database/sql", "cel-go", "cobra", "pflag", "yaml", "net/http"} {
		if strings.Contains(string(linked), heavy) {
			t.Errorf("links %s", heavy)
		}
	}
}
