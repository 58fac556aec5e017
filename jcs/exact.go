package jcs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// The limits of [ParseExact] on one number, which keep exact arithmetic on it cheap.
const (
	// MaxNumberLength is the longest literal, in bytes.
	MaxNumberLength = 1000
	// MaxExponent is the largest magnitude of what follows a literal's e or E.
	MaxExponent = 9999
)

// An Exact is JSON as its sender wrote it: a canonical Value, and what that form loses.
//
// Value never holds a rounded number. A number that is beyond ±[MaxInteger], or
// whose canonical form would be another decimal, is quoted: it stands in Value
// as a string that holds its literal, and only Spelling tells it from a string.
//
// Spelling is "ORDER;NUMBERS", two lists of items between commas, each in the
// order of the sent text:
//
//   - ORDER has an item for each object: its members' canonical positions as
//     they were sent, from 0, in base 36, between spaces.
//   - NUMBERS has an item for each string or number that is a value: the
//     number's literal, or # for a quoted number.
//
// An item is empty if canonical form changed nothing. Empty items at the end of
// a list are left out, and so is a final semicolon. For example:
//
//	sent      {"to":"bo","id":1311223344556677889,"amount":80.0}
//	Value     {"amount":80,"id":"1311223344556677889","to":"bo"}
//	Spelling  2 1 0;,#,80.0
//
// docs/spelling.md is the specification.
type Exact struct {
	Value    Value
	Spelling string // "" where nothing is lost
}

const (
	// In base 10, the positions in a very wide object would be longer than its names.
	positionBase   = 36
	positionDigits = "0123456789abcdefghijklmnopqrstuvwxyz"
	quotedNumber   = "#"
)

// ParseExact reads one JSON value. It refuses what [Parse] does, except that
// it takes any number within [MaxNumberLength] and [MaxExponent]. An error is an [*Error].
func ParseExact(data []byte) (Exact, error) {
	if len(data) > MaxSize {
		err := errTooLarge()
		return Exact{Value: Value{err: err}}, err
	}
	s := newScanner(data, SafeIntegers)
	defer s.release()
	s.exact = true
	s.notes.reset()
	v, err := s.document()
	if err == nil {
		err = s.end()
	}
	if err != nil {
		return Exact{Value: Value{err: err}}, err
	}
	return Exact{Value: v, Spelling: s.notes.spelling()}, nil
}

// AppendJSON appends compact JSON with the sender's member order and digits.
// Strings have their canonical escapes, and an absent Value appends nothing.
// It fails as [Exact.Check] does, and then returns dst as it was.
func (e Exact) AppendJSON(dst []byte) ([]byte, error) {
	if err := e.Value.Check(); err != nil {
		return dst, err
	}
	if e.Spelling == "" {
		return e.Value.AppendTo(dst), nil
	}
	r := respellers.Get().(*respeller)
	defer r.release()
	out, err := r.respell(dst, e)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// Check returns an [*Error] unless Value passes [Value.Check] and [ParseExact]
// gives this very pair for some text. So signed text has only one spelling.
func (e Exact) Check() error {
	if err := e.Value.Check(); err != nil {
		return err
	}
	if e.Spelling == "" {
		return nil
	}
	r := respellers.Get().(*respeller)
	defer r.release()
	if err := r.check(e); err != nil {
		return err
	}
	return nil
}

// ReplaceQuoted returns Value with each quoted number replaced by what replace
// gives for its literal. If [Exact.Check] fails, the result is refused for that reason.
func (e Exact) ReplaceQuoted(replace func(literal string) Value) Value {
	if refusal, ok := errors.AsType[*Error](e.Value.Check()); ok {
		return Value{err: refusal}
	}
	if e.Spelling == "" {
		return e.Value
	}
	r := respellers.Get().(*respeller)
	defer r.release()
	if err := r.check(e); err != nil {
		return Value{err: err}
	}
	if len(r.quoted) == 0 {
		return e.Value
	}

	slices.Sort(r.quoted)
	text := make([]byte, 0, len(r.text))
	copied := 0
	for _, start := range r.quoted {
		end := stringEnd(r.text, start)
		replacement := replace(r.text[start+1 : end-1])
		if replacement.err != nil {
			return replacement
		}
		text = append(text, r.text[copied:start]...)
		text = replacement.AppendTo(text)
		copied = end
	}
	text = append(text, r.text[copied:]...)
	replaced, _ := Parse(text) // holds the result to the limits
	return replaced
}

// notes are what a scanner gathers for a spelling.
type notes struct {
	objects int // how many have opened
	scalars int // how many strings and numbers have begun, not counting names

	orders    []orderItem // the items of ORDER that are not empty, as their objects close
	orderText []byte
	numbers   []byte // NUMBERS so far
	commas    int    // in numbers

	positions []int32 // scratch for addOrder
	joined    []byte  // scratch for spelling
}

type orderItem struct {
	objectIndex int32
	start, end  int32 // in orderText
}

func (n *notes) reset() {
	n.objects = 0
	n.scalars = 0
	n.orders = n.orders[:0]
	n.orderText = n.orderText[:0]
	n.numbers = n.numbers[:0]
	n.commas = 0
}

// addOrder adds the item of an object whose members have just been sorted.
func (n *notes) addOrder(sorted []member, objectIndex int) {
	n.positions = slices.Grow(n.positions[:0], len(sorted))[:len(sorted)]
	for position, m := range sorted {
		n.positions[m.sent] = int32(position)
	}
	text := n.orderText
	start := len(text)
	for i, position := range n.positions {
		if i > 0 {
			text = append(text, ' ')
		}
		if position < positionBase {
			text = append(text, positionDigits[position]) // much quicker than strconv
		} else {
			text = strconv.AppendInt(text, int64(position), positionBase)
		}
	}
	n.orderText = text
	n.orders = push(n.orders, orderItem{objectIndex: int32(objectIndex), start: int32(start), end: int32(len(text))})
}

// addNumber adds the item of the number just read.
func (n *notes) addNumber(item []byte) {
	for ; n.commas < n.scalars-1; n.commas++ {
		n.numbers = append(n.numbers, ',')
	}
	n.numbers = append(n.numbers, item...)
}

func (n *notes) spelling() string {
	// An object closes after those within it, but its item stands before theirs.
	slices.SortFunc(n.orders, func(a, b orderItem) int { return cmp.Compare(a.objectIndex, b.objectIndex) })
	text := n.joined[:0]
	commas := int32(0)
	for _, item := range n.orders {
		for ; commas < item.objectIndex; commas++ {
			text = append(text, ',')
		}
		text = append(text, n.orderText[item.start:item.end]...)
	}
	if len(n.numbers) > 0 {
		text = append(text, ';')
		text = append(text, n.numbers...)
	}
	n.joined = text
	return string(text)
}

// exactNumber puts the literal in[start:pos] into the output in canonical form
// if that keeps its value, and otherwise in quotes.
func (s *scanner) exactNumber(start int) *Error {
	literal := s.in[start:s.pos]
	if len(literal) > MaxNumberLength {
		return errNumber(literal, start, fmt.Sprintf("is longer than the limit of %d characters", MaxNumberLength))
	}
	sent, ok := readDecimal(literal)
	if !ok {
		return errNumber(literal, start, fmt.Sprintf("has an exponent beyond the limit of ±%d", MaxExponent))
	}
	s.drop(start)
	var buffer [32]byte
	canonical, kept := appendCanonical(buffer[:0], literal, sent)
	if !kept {
		s.out = append(s.out, '"')
		s.out = append(s.out, literal...)
		s.out = append(s.out, '"')
		s.notes.addNumber([]byte(quotedNumber))
		return nil
	}
	s.out = append(s.out, canonical...)
	if !bytes.Equal(canonical, literal) {
		s.notes.addNumber(literal)
	}
	return nil
}

// appendCanonical appends a literal's canonical form, if that is the same decimal and within ±MaxInteger.
func appendCanonical(dst, literal []byte, sent decimal) (canonical []byte, kept bool) {
	if sent.count == 0 {
		return append(dst, '0'), true
	}
	if sent.count > longestDigits {
		return nil, false
	}
	value, err := strconv.ParseFloat(string(literal), 64)
	if err != nil || math.Abs(value) > MaxInteger {
		return nil, false
	}
	canonical = jsontext.AppendFloat(dst, value, 64)
	printed, _ := readDecimal(canonical)
	return canonical, printed == sent
}

// longestDigits is the most significant digits that a canonical number has.
const longestDigits = 17

// A decimal is the magnitude of a number: digits × 10^exponent.
type decimal struct {
	count    int    // of significant digits, from the first that is not 0 to the last
	digits   uint64 // meaningless if count is past longestDigits
	exponent int
}

// readDecimal reads a JSON number. It reports false if the exponent as written is past MaxExponent.
func readDecimal(literal []byte) (decimal, bool) {
	var d decimal
	zeros := 0 // since the last significant digit
	inFraction := false
	for i, c := range literal {
		switch c {
		case '-':
			continue
		case '.':
			inFraction = true
			continue
		case 'e', 'E':
			written, err := strconv.Atoi(string(literal[i+1:]))
			d.exponent += zeros + written
			return d, err == nil && -MaxExponent <= written && written <= MaxExponent
		}
		if inFraction {
			d.exponent--
		}
		if c == '0' {
			if d.count > 0 {
				zeros++
			}
			continue
		}
		for ; zeros > 0; zeros-- {
			d.digits *= 10
			d.count++
		}
		d.digits = d.digits*10 + uint64(c-'0')
		d.count++
	}
	d.exponent += zeros
	return d, true
}
