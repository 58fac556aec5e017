package bridge_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/sample"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

// A scene is good evidence for one call, for a test to put one fault in.
type scene struct {
	t       testing.TB
	parties sample.Parties
	keys    []trust.Entry
	now     int64

	terms                      bridge.Terms
	call                       bridge.Call
	artifact, successor, after jcs.Value
}

const authorizerKey, observerKey = 0, 2

// j parses JSON. What has no canonical form comes back as a refused value, as it does from evidence.
func j(text string) jcs.Value {
	v, _ := jcs.Parse([]byte(text))
	return v
}

func newScene(t testing.TB) *scene {
	s := &scene{t: t, parties: sample.NewParties(t), now: 160}
	s.keys = s.parties.Entries()
	s.terms = bridge.Terms{
		ID: "call-1", Decision: bridge.Allow, AuthorizedAt: 100, ExpiresAt: 200,
		Tools: []string{"pay"}, Impacts: []string{"money"}, TranscriptRequired: true,
	}
	s.call = bridge.Call{
		Declaration: j(`{"impact":"money"}`), ToolCall: j(`{"name":"pay","arguments":{"amount":1}}`),
		IntentDigest: jcs.Sum([]byte("intent")).String(), ArgsDigest: jcs.Sum([]byte("args")).String(),
	}
	s.call.Transcript = bridge.Transcript(s.call.ToolCall)
	s.after = bridge.Envelope(j(`{"paid":true}`), "probe", 150)
	s.sign()
	return s
}

func (s *scene) sign() {
	var err error
	s.artifact, err = bridge.SignAuthorization(s.parties.Authorizer, s.terms, s.call)
	testkit.Check(s.t, err)
	s.successor, err = bridge.SignSuccessor(s.parties.Observer, s.terms.ID, s.after)
	testkit.Check(s.t, err)
}

// set replaces the member at a dotted path; an absent value removes it.
func set(object jcs.Value, path string, value jcs.Value) jcs.Value {
	name, rest, deeper := strings.Cut(path, ".")
	if deeper {
		value = set(object.Get(name), rest, value)
	}
	return object.With(name, value)
}

// resigned signs whatever the artifact holds, as a careless signer elsewhere might.
func (s *scene) resigned(signer *trust.Signer, artifact jcs.Value) jcs.Value {
	signature, err := signer.Sign([]byte(artifact.With("signature", jcs.Value{}).String()))
	testkit.Check(s.t, err)
	return artifact.With("signature", jcs.String(trust.EncodeSignature(signature)))
}

func (s *scene) verify() (*bridge.Successor, error) {
	store := sample.Store(s.t, s.keys)
	authorization, err := bridge.VerifyAuthorization(store, s.artifact, s.call, s.now)
	if err != nil {
		return nil, err
	}
	return authorization.VerifySuccessor(store, s.successor, s.after)
}

func wantRefusal(t *testing.T, err, class error, reason bridge.Reason) {
	t.Helper()
	refusal, ok := errors.AsType[*bridge.Error](err)
	if !ok || refusal.Reason != reason {
		t.Fatalf("got %#v, want %s", err, reason)
	}
	for _, other := range []error{bridge.ErrInvalid, bridge.ErrDenied, bridge.ErrMismatch} {
		if errors.Is(err, other) != errors.Is(class, other) {
			t.Fatalf("%s has class %v, want %v", reason, refusal.Class, class)
		}
	}
}
