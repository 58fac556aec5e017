package bridge_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/jcs"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "8785") // -rapid.seed overrides it
	os.Exit(m.Run())
}

func anyValue(t *rapid.T, depth int) jcs.Value {
	switch rapid.IntRange(0, 5-2*min(depth/3, 1)).Draw(t, "kind") {
	case 0:
		return jcs.String(rapid.String().Draw(t, "string"))
	case 1:
		return jcs.Int(rapid.Int64Range(-jcs.MaxInteger, jcs.MaxInteger).Draw(t, "integer"))
	case 2:
		return j(fmt.Sprint(rapid.Float64Range(-1e15, 1e15).Draw(t, "number")))
	case 3:
		return jcs.Bool(rapid.Bool().Draw(t, "Boolean"))
	case 4:
		return jcs.Array(anyValue(t, depth+1), anyValue(t, depth+1))
	default:
		return anyObject(t, depth+1)
	}
}

func anyObject(t *rapid.T, depth int) jcs.Value {
	object := jcs.Object()
	for _, name := range rapid.SliceOfN(rapid.String(), 0, 3).Draw(t, "names") {
		object = object.With(name, anyValue(t, depth))
	}
	return object
}

func anyScene(outer *testing.T, t *rapid.T) *scene {
	s, name := newScene(outer), rapid.StringN(1, 12, -1)
	s.terms.ID, s.terms.Tools[0], s.terms.Impacts[0] = name.Draw(t, "id"), name.Draw(t, "tool"), name.Draw(t, "impact")
	s.terms.AuthorizedAt = rapid.Int64Range(0, 1<<52).Draw(t, "start")
	s.terms.ExpiresAt = s.terms.AuthorizedAt + rapid.Int64Range(1, 1<<20).Draw(t, "lifetime")
	s.now = rapid.Int64Range(s.terms.AuthorizedAt, s.terms.ExpiresAt-1).Draw(t, "now")
	s.call.Declaration = anyObject(t, 0).With("impact", jcs.String(s.terms.Impacts[0]))
	s.call.ToolCall = jcs.Object(jcs.M("name", jcs.String(s.terms.Tools[0])), jcs.M("arguments", anyObject(t, 0)))
	s.call.Transcript = bridge.Transcript(s.call.ToolCall)
	s.after = bridge.Envelope(anyObject(t, 0), "probe", s.now)
	s.sign()
	return s
}

func (s *scene) values() []*jcs.Value {
	return []*jcs.Value{&s.artifact, &s.call.Declaration, &s.call.ToolCall, &s.call.Transcript, &s.successor, &s.after}
}

// respell writes the same value with members shuffled, every character escaped, and numbers in exponent form.
func respell(t *rapid.T, v jcs.Value) string {
	var parts []string
	switch v.Kind() {
	case jcs.KindObject:
		for name, member := range v.Members() {
			parts = append(parts, respell(t, jcs.String(name))+" :\t"+respell(t, member))
		}
		return "{\r\n" + strings.Join(rapid.Permutation(parts).Draw(t, "order"), " , ") + " }"
	case jcs.KindArray:
		for element := range v.Elements() {
			parts = append(parts, respell(t, element))
		}
		return "[ " + strings.Join(parts, ",\n") + "]"
	case jcs.KindString:
		text, _ := v.Text()
		for _, unit := range utf16.Encode([]rune(text)) {
			parts = append(parts, fmt.Sprintf(`\u%04X`, unit))
		}
		return quoted(strings.Join(parts, ""))
	case jcs.KindNumber:
		number, _ := v.Float()
		return fmt.Sprintf("%.20E", number)
	default:
		return v.String()
	}
}

func TestSignedEvidenceVerifiesHoweverItIsSpelled(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		s := anyScene(outer, t)
		if _, err := s.verify(); err != nil {
			t.Fatal(err)
		}
		for _, v := range s.values() {
			*v = j(respell(t, *v))
		}
		if _, err := s.verify(); err != nil {
			t.Fatal("respelled:", err)
		}
	})
}

// variations returns v with each of its members, at any depth, changed in turn.
func variations(v jcs.Value) (changed []jcs.Value) {
	if text, ok := v.Text(); ok && text != "" { // keep the shape of digests and signatures
		middle := []rune(text)
		middle[len(middle)/2] = map[bool]rune{true: '1', false: '0'}[middle[len(middle)/2] == '0']
		changed = append(changed, jcs.String(string(middle)))
	}
	if n, ok := v.Int(); ok {
		changed = append(changed, jcs.Int(n^1))
	}
	if b, ok := v.Bool(); ok {
		changed = append(changed, jcs.Bool(!b))
	}
	for name, member := range v.Members() {
		for _, variation := range append(variations(member), jcs.Value{}, jcs.Array(member)) {
			changed = append(changed, v.With(name, variation))
		}
	}
	return changed
}

func TestChangingAnySignedMemberFails(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		s := anyScene(outer, t)
		v := rapid.SampledFrom(s.values()).Draw(t, "part")
		for _, *v = range variations(*v) {
			if _, err := s.verify(); err == nil {
				t.Fatalf("accepted %s", v)
			}
		}
	})
}
