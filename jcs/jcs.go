// Package jcs turns strict JSON into its RFC 8785 canonical form.
//
// Signed bytes must have one meaning, so parsing refuses whatever two programs
// could read differently: repeated member names, invalid UTF-8, lone
// surrogates, and numbers that a double cannot hold. Nothing is normalised or
// replaced. The result is a [Value], which later steps read, digest and combine
// without checking it again.
//
// Canonical form loses the order of members and the digits of numbers. Where
// those matter, as in a tool's arguments, [ParseExact] keeps them beside the Value.
package jcs

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxDepth is how deeply arrays and objects may nest in one value.
	MaxDepth = 256
	// MaxSize is the longest input, in bytes. It leaves room for a call's
	// largest arguments to stand in a declaration and a transcript as well.
	MaxSize = 64 << 20
	// MaxInteger is the largest whole number that shares its double with no other.
	MaxInteger = 1<<53 - 1
)

// Numbers is a rule for whole numbers beyond ±[MaxInteger].
type Numbers uint8

const (
	// SafeIntegers refuses them however they are spelled, as the bridge and TRACE do.
	SafeIntegers Numbers = iota
	// SafeLiterals refuses them only when spelled without fraction or exponent, as PIC does.
	SafeLiterals
	// AnyDouble rounds them to the nearest double, as plain RFC 8785 does.
	AnyDouble
)

// Parse reads one JSON value under the [SafeIntegers] rule.
func Parse(data []byte) (Value, error) { return SafeIntegers.Parse(data) }

// Parse reads one JSON value under this rule. An error is an [*Error], and the
// Value that comes with it carries the same error.
func (rule Numbers) Parse(data []byte) (Value, error) {
	if len(data) > MaxSize {
		err := errTooLarge()
		return Value{err: err}, err
	}
	s := newScanner(data, rule)
	defer s.release()
	v, err := s.document()
	if err != nil {
		return Value{err: err}, err
	}
	if err := s.end(); err != nil {
		return Value{err: err}, err
	}
	return v, nil
}

// Marshal returns the canonical form of a Go value's JSON encoding.
func Marshal(goValue any) (Value, error) {
	data, err := json.Marshal(goValue)
	if err != nil {
		return Value{}, err
	}
	return Parse(data)
}

// Split reads an object, checks each member by itself, and returns them in
// input order. A member that is JSON but has no canonical form gets a Value that
// says why (see [Value.Check]). Split itself fails only if data is not a JSON
// object with distinct, well-formed names, and at most 262,144 of them.
func Split(data []byte) ([]Member, error) {
	if len(data) > MaxSize {
		return nil, errTooLarge()
	}
	s := newScanner(data, SafeIntegers)
	defer s.release()
	if s.peek() != '{' {
		return nil, s.unexpected("a JSON object")
	}
	members := make([]Member, 0, 10)
	more := s.open('}')
	for more {
		if len(members) == maxSplit {
			detail := fmt.Sprintf("the object has more than the limit of %d members", maxSplit)
			return nil, &Error{Fault: TooLarge, Offset: s.pos, detail: detail}
		}
		nameSpan, err := s.name()
		if err != nil {
			return nil, err
		}
		name := string(s.text(nameSpan))
		s.peek()
		start := s.pos
		value, err := s.valueOrRefusal()
		if err != nil {
			return nil, err.under(name)
		}
		members = append(members, Member{Name: name, Value: value, Raw: s.in[start:s.pos:s.pos]})
		more, err = s.more('}')
		if err != nil {
			return nil, err
		}
	}

	names := make([]string, 0, 16)
	for i := range members {
		names = append(names, members[i].Name)
	}
	slices.Sort(names)
	for i := 1; i < len(names); i++ {
		if names[i] == names[i-1] {
			return nil, errDuplicate(names[i], 0)
		}
	}
	if err := s.end(); err != nil {
		return nil, err
	}
	return members, nil
}

// maxSplit bounds memory: a Member can take ten times its input. An object within a member has no such limit.
const maxSplit = 1 << 18

// valueOrRefusal reads the value at pos. JSON that has no canonical form gives a
// refused Value. It is an error only if the value's end cannot be found.
func (s *scanner) valueOrRefusal() (Value, *Error) {
	start := s.pos
	v, refusal := s.document()
	if refusal == nil {
		return v, nil
	}
	if refusal.Fault == Syntax {
		return Value{}, refusal
	}

	// The scanner stops at a refusal, so a lenient decoder finds the value's end.
	rest := bytes.NewBuffer(s.in[start:])
	lenient := jsontext.NewDecoder(rest, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err := lenient.SkipValue(); err != nil {
		if refusal.Fault == TooDeep {
			return Value{}, refusal
		}
		s.pos = len(s.in)
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			s.pos = start + int(syntax.ByteOffset)
		}
		return Value{}, s.unexpected("valid JSON")
	}
	s.pos = start + int(lenient.InputOffset())
	return Value{err: refusal}, nil
}

// A Fault is a kind of [Error].
type Fault uint8

// The faults.
const (
	Syntax    Fault = iota + 1 // not JSON at all
	Duplicate                  // a member name occurs twice
	Unicode                    // invalid UTF-8 or a lone surrogate
	Number                     // a number that the rule refuses
	TooDeep                    // past MaxDepth
	TooLarge                   // past MaxSize
	Spelling                   // an Exact's spelling does not fit its value
)

// An Error says why input has no canonical form, and where.
type Error struct {
	Fault   Fault
	Pointer string // RFC 6901; empty for the whole value
	Offset  int    // bytes from the start of the input
	detail  string
}

func (e *Error) Error() string {
	if e.Pointer == "" {
		return e.detail
	}
	return fmt.Sprintf("%s (at %q)", e.detail, abridged(e.Pointer))
}

// Line returns the line of the fault, from 1, given the input that was refused.
func (e *Error) Line(input []byte) int { return 1 + bytes.Count(input[:e.Offset], []byte("\n")) }

// under returns the error as seen from the value that holds this member or element.
func (e *Error) under(token string) *Error {
	outer := *e
	outer.Pointer = string(jsontext.Pointer("").AppendToken(token)) + e.Pointer
	return &outer
}

func errTooLarge() *Error {
	return &Error{Fault: TooLarge, detail: fmt.Sprintf("JSON is larger than the limit of %d MiB", MaxSize>>20)}
}

func errDuplicate(name string, offset int) *Error {
	err := &Error{Fault: Duplicate, Offset: offset, detail: "duplicate member name"}
	return err.under(name)
}

// abridged keeps hostile input from making a message as long as itself.
func abridged(s string) string {
	const most = 120
	if len(s) <= most {
		return s
	}
	return fmt.Sprintf("%.*s…", most, s)
}
