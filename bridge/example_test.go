package bridge_test

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"log"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func party(name string, role trust.Role) (*trust.Signer, trust.Entry) {
	public, private, err := ed25519.GenerateKey(nil)
	return must(trust.NewSigner(name+"-1", name, must(private, err))),
		trust.Entry{ID: name + "-1", Identity: name, PublicKey: public, Roles: []trust.Role{role}}
}

func Example() {
	approver, approverEntry := party("approver", trust.Authorizer)
	bank, bankEntry := party("bank", trust.Observer)
	store := must(trust.NewStore(approverEntry, bankEntry))

	// Before the call, the approver signs it.
	call := bridge.Call{
		Declaration:  must(jcs.Parse([]byte(`{"impact": "money", "intent": "Pay invoice 7"}`))),
		ToolCall:     must(jcs.Parse([]byte(`{"name": "pay", "arguments": {"amount": 100}}`))),
		IntentDigest: jcs.Sum([]byte("Pay invoice 7")).String(), // package pic computes these two
		ArgsDigest:   jcs.Sum([]byte(`{"amount":100}`)).String(),
	}
	artifact := must(bridge.SignAuthorization(approver, bridge.Terms{
		ID: "call-1", Decision: bridge.Allow, AuthorizedAt: 1000, ExpiresAt: 1300,
		Tools: []string{"pay"}, Impacts: []string{"money"},
	}, call))

	// After it, the bank signs what it saw.
	after := bridge.Envelope(must(jcs.Parse([]byte(`{"debited": 100}`))), "bank", 1010)
	signed := must(bridge.SignSuccessor(bank, "call-1", after))

	// Anyone with the store can check both.
	authorization := must(bridge.VerifyAuthorization(store, artifact, call, 1020))
	successor := must(authorization.VerifySuccessor(store, signed, after))
	verdict := bridge.Evaluate(successor, bridge.Requirements{
		Executor: "agent",
		Predicate: func(observation jcs.Value) (bool, error) {
			return observation.Get("debited").Equal(jcs.Int(100)), nil
		},
	}, 1020)
	fmt.Println(verdict.Outcome)

	call.ToolCall = must(jcs.Parse([]byte(`{"name": "pay", "arguments": {"amount": 900}}`)))
	_, err := bridge.VerifyAuthorization(store, artifact, call, 1020)
	fmt.Println(errors.Is(err, bridge.ErrMismatch), err)
	// Output:
	// established
	// true the tool call is not the one that was authorized
}
