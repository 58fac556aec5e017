package ledger_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/trust"
)

func Example() {
	ctx, now := context.Background(), time.Now().Unix()
	dir := check(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)

	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	signer := check(trust.NewSigner("gate", "gate.example", key))
	store := check(trust.NewStore(trust.Entry{
		ID: "gate", Identity: "gate.example", PublicKey: signer.PublicKey(), Roles: []trust.Role{trust.Authorizer, trust.Executor},
	}))
	call := check(evidence.NewCall(
		check(jcs.Parse([]byte(`{"impact": "money"}`))),
		check(jcs.Parse([]byte(`{"name": "pay", "arguments": {"amount": 100}}`)))))
	call = check(call.Authorize(signer, bridge.Terms{ID: "payment-1", Decision: bridge.Allow, AuthorizedAt: now, ExpiresAt: now + 60}))

	w := check(ledger.OpenWriter(ctx, filepath.Join(dir, "ledger.db"), signer, store))
	defer w.Close()
	for range 2 {
		if err := w.Append(ctx, ledger.Entry{Object: call, Time: now, Dispatched: true}); err != nil {
			fmt.Println("refused:", err)
		} else {
			fmt.Println("logged: the call may run")
		}
	}
	summary := check(w.Verify(ctx, &evidence.Verifier{Trust: store}, func(*evidence.Result) error { return nil }))
	fmt.Println(summary.Verified, "verified,", summary.Completeness)
	// Output:
	// logged: the call may run
	// refused: the authorization has already been used
	// 1 verified, whole-log
}

func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
