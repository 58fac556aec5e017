package mcp

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
)

// randomJSON returns compact JSON whose members are in no order, and whose numbers are in every notation.
func randomJSON(random *rand.Rand, depth int, isObject bool) string {
	digits := func(most int) string {
		var text []byte
		for range 1 + random.IntN(most) {
			text = append(text, byte('0'+random.IntN(10)))
		}
		return string(text)
	}
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var parts []string
	switch kind := random.IntN(8); {
	case isObject || kind == 0 && depth > 0:
		names := []string{"z", "a", "10", "9", "é", "😀", "\uff21", "", "a b"}
		for _, i := range random.Perm(len(names))[:random.IntN(len(names))] {
			parts = append(parts, `"`+names[i]+`":`+randomJSON(random, depth-1, false))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case kind == 1 && depth > 0:
		for range random.IntN(4) {
			parts = append(parts, randomJSON(random, depth-1, false))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case kind == 2:
		return pick("true", "null", `"#"`, `"1311223344556677889"`, `"a\n;,"`, "80.0", "-0", "6.022e23", "1.000000000000000001")
	}
	whole := pick("0", fmt.Sprint(1+random.IntN(9))+digits(22), fmt.Sprint(random.IntN(1000)))
	return pick("", "-") + whole + pick("", "", ".0", "."+digits(22)) + pick("", "", "", "e"+digits(2), "E-"+digits(3), "e+0")
}

func TestArgumentsArriveAndAreSignedAsTheyWereSent(t *testing.T) {
	r := stdioRig(t)
	random := rand.New(rand.NewPCG(14, 0))
	var sent []string
	for id := range 300 {
		arguments := randomJSON(random, 3, true)
		sent = append(sent, arguments)
		request := call(id, `"name":"echo","arguments":`+arguments)
		r.client.say(request)
		equal(t, r.server.hear(), request)
		r.server.say(reply(id, `"content":[]`))
		r.client.hear(`"content":[]`)
	}
	for i, e := range r.wantLedger(strings.TrimSpace(strings.Repeat("echo:succeeded ", len(sent)))) {
		equal(t, string(e.Call().Raw("arguments")), sent[i])
		// Another library's RFC 8785 must give the digest that was signed, and lose nothing on the way.
		plain := jsontext.Value(e.ToolCall.AppendTo(nil))
		testkit.Check(t, plain.Canonicalize())
		equal(t, jcs.Sum(plain).String(), e.Call().ToolCallDigest)
	}
}
