package jcs

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A Member is one name and value of an object.
type Member struct {
	Name  string
	Value Value
	Raw   []byte // set by Split: the value as the input spelled it, sharing the input's memory
}

// M returns a member for [Object].
func M(name string, value Value) Member { return Member{Name: name, Value: value} }

// String returns a JSON string. Invalid UTF-8 gives a refused value.
func String(s string) Value {
	if isPlain(s) {
		return Value{text: `"` + s + `"`}
	}
	quoted, err := jsontext.AppendQuote(make([]byte, 0, len(s)+len(s)/8+8), s)
	if err != nil {
		return Value{err: &Error{Fault: Unicode, detail: "string is not valid UTF-8"}}
	}
	return Value{text: string(quoted)}
}

// isPlain reports whether s is ASCII that needs no escapes. Quoting such a string
// directly saves about an eighth of the time to sign a large TRACE record.
func isPlain(s string) bool {
	end, seen := plainRun([]byte(s), 0, 0)
	return end == len(s) && seen&highBits == 0
}

// Int returns a JSON number. One beyond ±[MaxInteger] gives a refused value.
func Int(n int64) Value {
	digits := strconv.FormatInt(n, 10)
	if -MaxInteger <= n && n <= MaxInteger {
		return Value{text: digits}
	}
	refused, _ := Parse([]byte(digits))
	return refused
}

// Bool returns true or false.
func Bool(b bool) Value { return Value{text: strconv.FormatBool(b)} }

// Strings returns an array of strings.
func Strings(list []string) Value {
	elements := make([]Value, len(list))
	for i, s := range list {
		elements[i] = String(s)
	}
	return Array(elements...)
}

// Array returns an array of the elements that are present. If one was refused, so is the array.
func Array(elements ...Value) Value {
	var b builder
	b.text.WriteByte('[')
	for i, element := range elements {
		if element.err != nil {
			return Value{err: element.err.under(strconv.Itoa(i))}
		}
		if !element.IsZero() {
			b.separate()
			b.add(element)
		}
	}
	return b.close(']')
}

// Object returns an object of the members that are present. If one was refused,
// or two share a name, the object is refused.
func Object(members ...Member) Value {
	present := make([]Member, 0, usualMembers)
	size := len("{}")
	for _, m := range members {
		if !m.Value.IsZero() {
			present = append(present, m)
			size += len(m.Name) + len(`"":,`) + m.Value.Len()
		}
	}
	slices.SortFunc(present, func(a, b Member) int { return compareNames(a.Name, b.Name) })

	var b builder
	b.text.Grow(size)
	b.text.WriteByte('{')
	for i, m := range present {
		if m.Value.err != nil {
			return Value{err: m.Value.err.under(m.Name)}
		}
		if i > 0 && m.Name == present[i-1].Name {
			return Value{err: errDuplicate(m.Name, 0)}
		}
		b.separate()
		if isPlain(m.Name) {
			b.text.WriteByte('"')
			b.text.WriteString(m.Name)
			b.text.WriteByte('"')
		} else {
			name := String(m.Name)
			if name.err != nil {
				return name
			}
			b.add(name)
		}
		b.text.WriteByte(':')
		b.add(m.Value)
	}
	return b.close('}')
}

// usualMembers is room for the members of most objects, so that a list of them can stay on the stack.
const usualMembers = 12

// With returns the object with one member set or, if value is absent, removed.
// Anything but an object is returned as it is.
func (v Value) With(name string, value Value) Value {
	if v.Kind() != KindObject {
		return v
	}
	members := make([]Member, 0, usualMembers)
	members = append(members, M(name, value))
	for other, member := range v.Members() {
		if other != name {
			members = append(members, M(other, member))
		}
	}
	return Object(members...)
}

// A builder writes one array or object.
type builder struct {
	text  strings.Builder
	depth uint16
	wide  bool
}

func (b *builder) separate() {
	if b.text.Len() > 1 {
		b.text.WriteByte(',')
	}
}

func (b *builder) add(v Value) {
	b.text.WriteString(v.text)
	b.depth = max(b.depth, v.depth)
	b.wide = b.wide || v.wide
}

// close holds the result to the limits, so that whatever is built can be parsed again.
func (b *builder) close(bracket byte) Value {
	b.text.WriteByte(bracket)
	v := Value{text: b.text.String(), depth: b.depth + 1, wide: b.wide}
	if v.depth > MaxDepth || v.Len() > MaxSize {
		// v.depth is only an upper bound. Parsing finds the real depth, or gives a refused value.
		v, _ = AnyDouble.Parse([]byte(v.text))
	}
	return v
}
