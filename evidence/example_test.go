package evidence_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"fmt"
	"log"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	approver := must(trust.NewSigner("ops-1", "ops", ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))))
	store := must(trust.NewStore(trust.Entry{ID: "ops-1", PublicKey: approver.PublicKey(), Roles: []trust.Role{trust.Authorizer}}))

	now := time.Now().Unix()
	call := must(evidence.NewCall(must(jcs.Parse([]byte(`{"impact": "money"}`))), must(jcs.Parse([]byte(`{"name": "pay"}`)))))
	call = must(call.Authorize(approver, bridge.Terms{ID: "call-1", Decision: bridge.Allow, AuthorizedAt: now, ExpiresAt: now + 300}))
	twice := call.AppendJSON(call.AppendJSON(nil))

	verifier := evidence.Verifier{Trust: store}
	summary := must(verifier.Verify(context.Background(), []evidence.Source{{Name: "calls", Reader: bytes.NewReader(twice)}},
		func(r *evidence.Result) error {
			fmt.Println(r.ID, r.Authorization, r.Reason)
			return nil
		}))
	fmt.Println("exit", summary.Exit)
	// Output:
	// call-1 verified successor-absent
	// call-1 mismatch authorization-replayed
	// exit 3
}
