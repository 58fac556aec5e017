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
		if s.at('+') || s.at('-') {
			s.pos++
		}
		if !s.digits() {
			return s.unexpected("a digit")
		}
	}

	literal := s.in[start:s.pos]
	unsigned := s.in[magnitude:s.pos]

	// A short decimal is its own canonical form once it has lost any trailing zeros,
	// unless it is -0 or is small enough to be printed with an exponent. Sparing it
	// the conversion to a double saves a third of the time to parse typical input.
	short := !exponent && len(unsigned) <= exactDigits
	if short && (unsigned[0] != '0' || string(literal) == "0" || isPlainFraction(unsigned)) {
		if fraction && literal[len(literal)-1] == '0' {
			trimmed := bytes.TrimRight(literal, "0")
			trimmed = bytes.TrimSuffix(trimmed, []byte("."))
			s.drop(start + len(trimmed))
			if s.exact {
				s.notes.addNumber(literal)
			}
		}
		return nil
	}
	if s.exact {
		return s.exactNumber(start)
	}

	value, err := strconv.ParseFloat(string(literal), 64)
	if err != nil {
		return errNumber(literal, start, "is too large for a double")
	}
	if math.Abs(value) > MaxInteger {
		if s.rule == SafeIntegers || (s.rule == SafeLiterals && !fraction && !exponent) {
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
	head := digits[:min(len(digits), len("0.000001"))]
	return bytes.ContainsAny(head, "123456789")
}

// accept passes the next byte if it is c, and reports whether it was.
func (s *scanner) accept(c byte) bool {
	if s.at(c) {
		s.pos++
		return true
	}
	return false
}

// digits passes a run of decimal digits, and reports whether there were any.
func (s *scanner) digits() bool {
	start := s.pos
	end := start
	for end < len(s.in) && '0' <= s.in[end] && s.in[end] <= '9' {
		end++
	}
	s.pos = end
	return end > start
}

func errNumber(literal []byte, offset int, why string) *Error {
	detail := fmt.Sprintf("number %s %s; write it as a string", abridged(string(literal)), why)
	return &Error{Fault: Number, Offset: offset, detail: detail}
}
