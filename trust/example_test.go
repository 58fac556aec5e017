package trust_test

import (
	"crypto/ed25519"
	"fmt"
	"log"

	"github.com/tallystick-project/tallystick/trust"
)

func Example() {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		log.Fatal(err)
	}
	store, err := trust.NewStore(trust.Entry{
		ID: "ops-2027", PublicKey: public, Roles: []trust.Role{trust.Authorizer}, Tools: []string{"deploy_*"},
	})
	if err != nil {
		log.Fatal(err)
	}

	signer, err := store.Signer(private, trust.Authorizer) // or any crypto.Signer
	if err != nil {
		log.Fatal(err)
	}
	signature, err := signer.Sign([]byte("hello"))
	if err != nil {
		log.Fatal(err)
	}

	key, err := store.Key(signer.ID(), trust.Authorizer)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(key.Verify([]byte("hello"), signature))
	fmt.Println(key.MayAllow([]string{"drop_table"}, nil))
	_, err = store.Key(signer.ID(), trust.Observer)
	fmt.Println(err)
	// Output:
	// true
	// key "ops-2027" may not allow the tool "drop_table", which is outside its bounds
	// key "ops-2027" is not trusted in this role: it is not an observer
}
