package jcs

import (
	"bytes"
	"fmt"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// exactDigits is how many decimal digits always survive a trip through a double.
const exactDigits = 15

// number reads a number, and respells it as ECMAScript would print it.
func (s *scanner) number() *Error {
	start := s.pos
	s.accept('-')
	magnitude := s.pos
	if !s.accept('0') && !s.digits() {
		return s.unexpected("a value")
	}
	fraction := s.accept('.')
	if fraction && !s.digits() {
		return s.unexpected("a digit")
	}
	exponent := s.accept('e') || s.accept('E')
	if exponent {
		_ = s.accept('+') || s.accept('-')
		if !s.digits() {
			return s.unexpected("a digit")
		}
	}

	// A short decimal is its own canonical form once it has lost any needless zeros,
	// unless it is -0 or is small enough to be printed with an exponent.
	literal, digits := s.in[start:s.pos], s.in[magnitude:s.pos]
	if !exponent && len(digits) <= exactDigits && (digits[0] != '0' || string(literal) == "0" || isPlainFraction(digits)) {
		if fraction && digits[len(digits)-1] == '0' {
			s.drop(start + len(bytes.TrimSuffix(bytes.TrimRight(literal, "0"), []byte("."))))
		}
		return nil
	}

	value, err := strconv.ParseFloat(string(literal), 64)
	if err != nil {
		return errNumber(literal, start, "is too large for a double")
	}
	if math.Abs(value) > MaxInteger {
		if s.rule == SafeIntegers || s.rule == SafeLiterals && !fraction && !exponent {
			return errNumber(literal, start, "is beyond ±(2^53-1), where numbers lose digits")
		}
		s.wide = true
	}
	if value == 0 {
		value = 0 // not -0
	}
	s.drop(start)
	s.out = jsontext.AppendFloat(s.out, value, 64)
	return nil
}

// isPlainFraction reports whether digits, which start with 0, are at least 0.000001.
func isPlainFraction(digits []byte) bool {
	return bytes.ContainsAny(digits[:min(len(digits), len("0.000001"))], "123456789")
}

func (s *scanner) accept(c byte) bool {
	if s.at(c) {
		s.pos++
		return true
	}
	return false
}

func (s *scanner) digits() bool {
	start, end := s.pos, s.pos
	for end < len(s.in) && s.in[end]-'0' <= 9 {
		end++
	}
	s.pos = end
	return end > start
}

func errNumber(literal []byte, offset int, why string) *Error {
	return &Error{Fault: Number, Offset: offset, detail: fmt.Sprintf("number %s %s; write it as a string", abridged(string(literal)), why)}
}
