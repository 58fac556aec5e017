package policy_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
)

func TestTwinsByDepth(t *testing.T) {
	for text, least := range map[string]int{ // the least depth that finds them; 0 for none
		`{"a":1,"b":{},"A":2}`: 1, `{"x":{"a":1,"A":2}}`: 2, `[[{"a":1,"A":2}]]`: 3,
		`{"a":{"A":1}}`: 0, `[{"a":1},{"A":1}]`: 0, `{"a":"A"}`: 0, `"a"`: 0, `{"s":"{\"a\":1,\"A\":2}\\"}`: 0, `{"\n":1,"\\N":2}`: 0,
	} {
		for depth := 1; depth <= 4; depth++ {
			if err := policy.CheckCaseCollisions(value(t, text), depth); (err != nil) != (least != 0 && depth >= least) {
				t.Errorf("%s at depth %d: got %v", text, depth, err)
			}
		}
	}
}

func TestTwinsAreWhatEqualFoldJoins(t *testing.T) {
	name := rapid.StringOfN(rapid.RuneFrom([]rune("kK\u212asSſσςΣiIİıß\u1e9e\"\\")), 1, 2, -1)
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(name, 2, 2, rapid.ID).Draw(t, "names")
		err := policy.CheckCaseCollisions(jcs.Object(jcs.M(names[0], jcs.Int(1)), jcs.M(names[1], jcs.Int(2))), 1)
		if (err != nil) != strings.EqualFold(names[0], names[1]) {
			t.Fatalf("got %v", err)
		}
	})
}
