package sample

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

// A BridgeVector is one public case, with its keys moved out of the evidence into a store.
type BridgeVector struct {
	ID       string       `json:"id"`
	Evidence jcs.Value    `json:"inputs"`
	Store    *trust.Store `json:"-"`
	Expected Expectation  `json:"expected"`
	Context  struct {
		Now         int64  `json:"now"`
		MaxAge      int64  `json:"max_age_seconds"`
		Observer    string `json:"trusted_observer"`
		Executor    string `json:"executor_id"`
		Independent bool   `json:"independence_required"`
		Predicate   string `json:"predicate"` // the Boolean member of the observation that must hold
	} `json:"context"`
}

// An Expectation is a verdict in the vectors' terms.
type Expectation struct {
	AuthorizationBound bool    `json:"authorization_bound"`
	SuccessorBound     *bool   `json:"successor_bound"`
	Outcome            *string `json:"outcome"`
	Reason             string  `json:"reason"`
}

// BridgeVectors returns all 16 bridge-successor vectors.
func BridgeVectors(t *testing.T) []BridgeVector {
	files, err := filepath.Glob(filepath.Join(testkit.Vectors(t, "bridge-successor"), "0*.json"))
	if err != nil || len(files) != 16 {
		t.Fatalf("found %d of 16 vectors: %v", len(files), err)
	}
	vectors := make([]BridgeVector, len(files))
	for i, file := range files {
		v := &vectors[i]
		testkit.Check(t, json.Unmarshal(testkit.ReadFile(t, file), v))
		authorizer := v.Evidence.Get("authorizer_jwk").With("roles", jcs.Strings([]string{"authorizer"}))
		observer := v.Evidence.Get("observer_jwk").With("roles", jcs.Strings([]string{"observer"})).With("identity", jcs.String(v.Context.Observer))
		v.Store, err = trust.ParseStore(jcs.Object(jcs.M("keys", jcs.Array(authorizer, observer))).AppendTo(nil))
		testkit.Check(t, err)
		v.Evidence = v.Evidence.With("authorizer_jwk", jcs.Value{}).With("observer_jwk", jcs.Value{})
	}
	return vectors
}

// MaxAge returns the context's maximum age.
func (v BridgeVector) MaxAge() time.Duration { return time.Duration(v.Context.MaxAge) * time.Second }

// Check compares all four expected members.
func (v BridgeVector) Check(t *testing.T, got Expectation) {
	t.Helper()
	have, err := jcs.Marshal(got)
	testkit.Check(t, err)
	if want, err := jcs.Marshal(v.Expected); err != nil || !have.Equal(want) {
		t.Errorf("%s: got %s, want %s (%v)", v.ID, have, want, err)
	}
}
