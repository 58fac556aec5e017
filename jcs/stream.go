package jcs

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// A Stream cuts input of any length into objects: JSON Lines, pretty-printed
// objects one after another, or the elements of an array. It only matches
// brackets, so that checking the objects can be spread over several cores.
//
// After a broken object it goes on from the next line that starts with '{'.
type Stream struct {
	source io.Reader
	memory []byte
	unread []byte // within memory
	atEOF  bool
	line   int // of unread[0]
	want   expectation

	// broken is how many unread bytes belong to an object that never closed. They
	// are cut at line starts without matching brackets again, which keeps time linear.
	broken int
}

type expectation uint8

const (
	topLevel expectation = iota
	firstElement
	nextElement
	commaOrEnd
)

// A Frame is what should be one object. Parsing Data tells whether it is.
type Frame struct {
	Data []byte // valid until the next call of Next
	Line int    // where Data starts, from 1
	Err  error  // a fault between objects; there is no Data then
}

// NewStream returns a Stream that reads UTF-8 from r.
func NewStream(r io.Reader) *Stream { return &Stream{source: r, line: 1} }

// Next returns the next frame, io.EOF after the last, or an error from the source.
// An object past [MaxSize] ends the stream.
func (s *Stream) Next() (Frame, error) {
	for {
		if len(s.unread) == 0 && s.atEOF {
			if s.want == topLevel {
				return Frame{}, io.EOF
			}
			return s.fault("the input ends inside an array", topLevel), nil
		}
		if len(s.unread) > 0 {
			switch c := s.unread[0]; {
			case isSpace(c):
				s.take(len(s.unread) - len(bytes.TrimLeft(s.unread, " \t\r\n")))
				continue
			case s.punctuation(c):
				s.take(1)
				continue
			case s.want == commaOrEnd:
				return s.fault("expected ',' or ']' after an object", nextElement), nil
			}
			if size := s.frameSize(); size > 0 {
				if s.want != topLevel {
					s.want = commaOrEnd
				}
				return s.take(size), nil
			}
		}
		if len(s.unread) > MaxSize {
			s.unread, s.atEOF, s.want = nil, true, topLevel
			return Frame{Line: s.line, Err: errTooLarge()}, nil
		}
		if err := s.fill(); err != nil {
			return Frame{}, err
		}
	}
}

// punctuation reports whether c belongs to an enclosing array, and notes what may follow it.
func (s *Stream) punctuation(c byte) bool {
	switch {
	case c == '[' && s.want == topLevel:
		s.want = firstElement
	case c == ',' && s.want == commaOrEnd:
		s.want = nextElement
	case c == ']' && (s.want == firstElement || s.want == commaOrEnd):
		s.want = topLevel
	default:
		return false
	}
	return true
}

func (s *Stream) fault(detail string, then expectation) Frame {
	s.want = then
	return Frame{Line: s.line, Err: &Error{Fault: Syntax, detail: detail}}
}

func (s *Stream) take(size int) Frame {
	frame := Frame{Data: s.unread[:size], Line: s.line}
	s.unread, s.broken = s.unread[size:], max(s.broken-size, 0)
	s.line += bytes.Count(frame.Data, []byte("\n"))
	return frame
}

// frameSize returns the length of the frame that unread starts with, or 0 if that takes more input.
func (s *Stream) frameSize() int {
	if s.unread[0] == '{' && s.broken == 0 {
		size, closed := matchBrackets(s.unread)
		if closed {
			return size
		}
		if size == len(s.unread) && !s.atEOF {
			return 0
		}
		s.broken = size
	}
	size := bytes.Index(s.unread, []byte("\n{"))
	if size < 0 && s.atEOF {
		size = len(s.unread)
	}
	if size > 0 && s.want != topLevel {
		s.want = topLevel // the frame may hold the array's own punctuation
	}
	return max(size, 0)
}

// matchBrackets returns the length of the object that data starts with. If the
// object does not close, it returns how far it got before that was certain.
func matchBrackets(data []byte) (size int, closed bool) {
	depth := 0
	var last byte // the last byte that was not white space
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case ' ', '\t', '\r':
			continue
		case '\n':
			if i+1 < len(data) && data[i+1] == '{' && last != ':' && last != ',' && last != '[' {
				return i, false
			}
			continue
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1, true
			}
		case '"':
			for i, _ = plainRun(data, i+1, 0); i+1 < len(data) && data[i] == '\\'; {
				i, _ = plainRun(data, i+2, 0)
			}
			if i == len(data) || data[i] == '\\' {
				return len(data), false
			}
			if data[i] != '"' {
				return i, false
			}
		}
		last = data[i]
	}
	return len(data), false
}

// fill at least doubles what is unread, so that a long object is searched a bounded number of times.
func (s *Stream) fill() error {
	const readSize = 128 << 10
	kept := len(s.unread)
	more := max(readSize, min(kept, MaxSize+1-kept))
	s.memory = slices.Grow(append(s.memory[:0], s.unread...), more)[:kept+more]
	for kept < len(s.memory) && !s.atEOF {
		n, err := s.source.Read(s.memory[kept:])
		if kept, s.atEOF = kept+n, errors.Is(err, io.EOF); err != nil && !s.atEOF {
			return err
		}
	}
	s.unread = s.memory[:kept]
	return nil
}
