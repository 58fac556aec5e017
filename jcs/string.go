package jcs

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// name reads a member's name and colon.
func (s *scanner) name() (span, *Error) {
	if !s.at('"') && s.peek() != '"' {
		return span{}, s.unexpected("a member name in double quotes")
	}
	start := s.pos
	escaped, err := s.string()
	if err != nil {
		return span{}, err
	}
	name := span{start: int32(start + 1), end: int32(s.pos - 1)}
	if escaped {
		text, _ := jsontext.AppendUnquote(nil, s.in[start:s.pos]) // just checked
		name.end = ^int32(len(s.unescaped))
		s.unescaped = append(s.unescaped, text)
	}
	if !s.at(':') && s.peek() != ':' {
		return span{}, s.unexpected("':'")
	}
	s.pos++
	return name, nil
}

// string reads the string whose opening quote is at pos.
func (s *scanner) string() (escaped bool, err *Error) {
	start := s.pos
	var seen uint64 // every byte passed, ORed together
	s.pos++
	for {
		s.pos, seen = plainRun(s.in, s.pos, seen)
		if s.pos == len(s.in) || s.in[s.pos] < ' ' {
			return false, s.unexpected("the string's closing quote")
		}
		if s.in[s.pos] == '"' {
			break
		}
		if err := s.escape(); err != nil {
			return false, err
		}
		escaped = true
	}
	s.pos++
	if seen&highBits != 0 && !utf8.Valid(s.in[start:s.pos]) {
		return false, &Error{Fault: Unicode, Offset: start, detail: "string is not valid UTF-8"}
	}
	return escaped, nil
}

const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// plainRun returns the index of the next quote, backslash or control character
// from i on, or len(in). It also returns seen ORed with the bytes passed, and
// perhaps a few after them: if none of its highBits is set, all were ASCII.
//
// It reads eight bytes at a time, which saves a fifth of the time to verify a large call.
func plainRun(in []byte, i int, seen uint64) (int, uint64) {
	for ; i+8 <= len(in); i += 8 {
		word := binary.LittleEndian.Uint64(in[i:])
		seen |= word
		// Subtracting n from an ASCII byte sets its high bit if the byte is below n,
		// and XOR turns a wanted byte into 0, which is below 1. A borrow can mark
		// later bytes wrongly, but never an earlier one.
		control := word - ' '*eachByte
		quote := (word ^ '"'*eachByte) - eachByte
		backslash := (word ^ '\\'*eachByte) - eachByte
		marks := (control | quote | backslash) &^ word & highBits
		if marks != 0 {
			return i + bits.TrailingZeros64(marks)/8, seen
		}
	}
	for ; i < len(in) && in[i] >= ' ' && in[i] != '"' && in[i] != '\\'; i++ {
		seen |= uint64(in[i])
	}
	return i, seen
}

// escape reads the escape sequence at pos, and respells it if it is not canonical.
func (s *scanner) escape() *Error {
	start := s.pos
	if start+1 < len(s.in) {
		switch s.in[start+1] {
		case '"', '\\', 'b', 'f', 'n', 'r', 't':
			s.pos += 2
			return nil
		case '/':
			s.pos++
			s.drop(start)
			return nil
		}
	}
	r, ok := s.codeUnit()
	if !ok {
		s.pos++
		return s.unexpected("a valid escape after the backslash")
	}
	if utf16.IsSurrogate(r) {
		low, _ := s.codeUnit()
		r = utf16.DecodeRune(r, low)
		if r == utf8.RuneError {
			return &Error{Fault: Unicode, Offset: start, detail: "string has a lone surrogate"}
		}
	}
	s.drop(start)
	if r >= ' ' && r != '"' && r != '\\' {
		s.out = utf8.AppendRune(s.out, r)
		return nil
	}
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, 8), []byte{byte(r)}) // ASCII cannot fail
	s.out = append(s.out, quoted[1:len(quoted)-1]...)
	return nil
}

// codeUnit passes one \uXXXX.
func (s *scanner) codeUnit() (rune, bool) {
	rest := s.in[s.pos:]
	if len(rest) < 6 || rest[0] != '\\' || rest[1] != 'u' {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(rest[2:6]), 16, 16)
	if err != nil {
		return 0, false
	}
	s.pos += 6
	return rune(unit), true
}
