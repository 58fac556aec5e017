package jcs

import (
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A Value is immutable JSON in canonical form. The zero Value stands for one
// that is absent. A Value that could not be parsed or built is of [KindRefused]
// and carries its error, so a chain of steps needs one [Value.Check].
//
// Reading a part of the wrong kind, or one that is not there, gives a zero result.
type Value struct {
	_     [0]func() // compare with Equal
	text  string
	err   *Error
	depth uint16 // no less than its real nesting
	wide  bool   // may hold a number that SafeIntegers refuses
}

// A Kind is the JSON type of a [Value].
type Kind uint8

// The kinds.
const (
	KindAbsent Kind = iota
	KindRefused
	KindNull
	KindBool
	KindNumber
	KindString
	KindArray
	KindObject
)

// Kind returns the value's JSON type.
func (v Value) Kind() Kind {
	if v.text == "" {
		if v.err != nil {
			return KindRefused
		}
		return KindAbsent
	}
	switch v.text[0] {
	case '{':
		return KindObject
	case '[':
		return KindArray
	case '"':
		return KindString
	case 't', 'f':
		return KindBool
	case 'n':
		return KindNull
	default:
		return KindNumber
	}
}

// IsZero reports whether the value is absent.
func (v Value) IsZero() bool { return v.text == "" && v.err == nil }

// Check returns an [*Error] if the value was refused, or was parsed under a
// looser rule and holds a number that [SafeIntegers] refuses.
func (v Value) Check() error {
	if v.err != nil {
		return v.err
	}
	if v.wide {
		_, err := Parse([]byte(v.text))
		return err
	}
	return nil
}

// String returns the canonical JSON. For the content of a JSON string, see [Value.Text].
func (v Value) String() string { return v.text }

// AppendTo appends the canonical JSON to dst.
func (v Value) AppendTo(dst []byte) []byte { return append(dst, v.text...) }

// AppendWithout appends the canonical JSON of an object less one member, which
// is what an embedded signature covers.
func (v Value) AppendWithout(dst []byte, name string) []byte {
	if v.Kind() != KindObject {
		return v.AppendTo(dst)
	}
	dst = slices.Grow(dst, len(v.text))
	for start := 1; start < len(v.text)-1; {
		colon := stringEnd(v.text, start)
		end := valueEnd(v.text, colon+1)
		if unquote(v.text[start:colon]) != name {
			start = end + 1
			continue
		}
		// One comma goes with the member: the one before it or, for the first member, the one after.
		if start > 1 {
			start--
		} else if v.text[end] == ',' {
			end++
		}
		dst = append(dst, v.text[:start]...)
		return append(dst, v.text[end:]...)
	}
	return v.AppendTo(dst)
}

// Len returns the length of the canonical JSON in bytes.
func (v Value) Len() int { return len(v.text) }

// Equal reports whether both have the same canonical form. A refused value equals nothing.
func (v Value) Equal(w Value) bool { return v.text == w.text && v.err == nil && w.err == nil }

// Wraps reports whether v is nothing but inner, nested in objects of one member
// each, whose names are given from the outside in. It is one comparison, where
// [Value.Get] would walk through inner once for each name.
func (v Value) Wraps(inner Value, names ...string) bool {
	text := v.text
	for _, name := range names {
		opening := "{" + String(name).text + ":"
		if !strings.HasPrefix(text, opening) {
			return false
		}
		text = strings.TrimSuffix(text[len(opening):], "}")
	}
	return text == inner.text && text != ""
}

// Text returns the content of a string.
func (v Value) Text() (string, bool) {
	if v.Kind() != KindString {
		return "", false
	}
	return unquote(v.text), true
}

// TextOrEmpty returns the content of a string, and "" for anything else.
func (v Value) TextOrEmpty() string {
	text, _ := v.Text()
	return text
}

// Int returns a whole number within ±[MaxInteger], however it was spelled.
func (v Value) Int() (int64, bool) {
	n, err := strconv.ParseInt(v.text, 10, 64)
	if err != nil || n > MaxInteger || n < -MaxInteger {
		return 0, false
	}
	return n, true
}

// Float returns any number.
func (v Value) Float() (float64, bool) {
	if v.Kind() != KindNumber {
		return 0, false
	}
	f, err := strconv.ParseFloat(v.text, 64)
	return f, err == nil
}

// Bool returns a Boolean.
func (v Value) Bool() (value, ok bool) { return v.text == "true", v.Kind() == KindBool }

// Get returns an object's member. It takes time in proportion to the members before it.
func (v Value) Get(name string) Value {
	for found, member := range v.Members() {
		if found == name {
			return member
		}
	}
	return Value{}
}

// Fields stores each named member of an object in the Value at the same
// position, in one pass. If the object has others, it returns the first of them.
func (v Value) Fields(names []string, into ...*Value) (unknown string, closed bool) {
	closed = true
	for name, member := range v.Members() {
		if i := slices.Index(names, name); i >= 0 {
			*into[i] = member
		} else if closed {
			unknown = name
			closed = false
		}
	}
	return unknown, closed
}

// Members yields an object's members in canonical order.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if v.Kind() != KindObject {
			return
		}
		for start := 1; start < len(v.text)-1; {
			colon := stringEnd(v.text, start)
			end := valueEnd(v.text, colon+1)
			if !yield(unquote(v.text[start:colon]), v.part(colon+1, end)) {
				return
			}
			start = end + 1
		}
	}
}

// Elements yields an array's elements.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind() != KindArray {
			return
		}
		for start := 1; start < len(v.text)-1; {
			end := valueEnd(v.text, start)
			if !yield(v.part(start, end)) {
				return
			}
			start = end + 1
		}
	}
}

// MarshalJSON returns the canonical JSON. An absent or refused value is an error.
func (v Value) MarshalJSON() ([]byte, error) {
	switch {
	case v.err != nil:
		return nil, v.err
	case v.text == "":
		return nil, errors.New("jcs: cannot marshal an absent value")
	}
	return []byte(v.text), nil
}

// UnmarshalJSON is [Parse].
func (v *Value) UnmarshalJSON(data []byte) (err error) {
	*v, err = Parse(data)
	return err
}

func (v Value) part(start, end int) Value {
	return Value{text: v.text[start:end], depth: v.depth - 1, wide: v.wide}
}

// valueEnd returns the index of the comma or bracket that follows the value at i.
// The text must be a canonical array or object.
func valueEnd(text string, i int) int {
	depth := 0
	for ; ; i++ {
		switch text[i] {
		case '"':
			i = stringEnd(text, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return i
			}
			depth--
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
}

// stringEnd returns the index just past the string whose opening quote is at i.
func stringEnd(text string, i int) int {
	for {
		i += 1 + strings.IndexByte(text[i+1:], '"')
		// A quote is escaped if an odd number of backslashes stand before it.
		escaped := false
		for before := i - 1; text[before] == '\\'; before-- {
			escaped = !escaped
		}
		if !escaped {
			return i + 1
		}
	}
}

func unquote(quoted string) string {
	if strings.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted) // canonical, so valid
	return string(text)
}
