package gate_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/jcs"
)

func Example() {
	dir := initialized(`rules: [{tool: greet, impact: read, decision: allow}]`) // as by tallystick init
	defer os.RemoveAll(dir)
	ctx := context.Background()
	g, err := gate.Open(ctx, gate.Config{Dir: dir, Server: "my-agent"})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	arguments, _ := jcs.Marshal(map[string]string{"name": "world"})
	for _, tool := range []string{"greet", "evict"} {
		answer, _, err := g.Do(ctx, gate.Call{Tool: tool, Arguments: arguments}, func(_ context.Context, arguments jcs.Value) ([]byte, error) {
			name, _ := arguments.Get("name").Text()
			return []byte("hello, " + name), nil
		})
		if refusal, ok := errors.AsType[*gate.Refusal](err); ok {
			fmt.Println(tool, "is", refusal.Kind) // give refusal.Message to the model
		} else {
			fmt.Println(string(answer), err)
		}
	}
	// Output:
	// hello, world <nil>
	// evict is pending
}

func initialized(policy string) string {
	dir, err := os.MkdirTemp("", "gate")
	if err == nil {
		err = statedir.Dir(dir).Create(statedir.Setup{Policy: []byte(policy)})
	}
	if err != nil {
		log.Fatal(err)
	}
	return dir
}
