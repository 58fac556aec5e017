package jcs

import (
	"bytes"
	"errors"
	"io"
)

// A Stream cuts input of any length into objects: JSON Lines, pretty-printed
// objects one after another, or the elements of an array. It only matches
// brackets, so that checking the objects can be spread over several cores.
//
// After a broken object it goes on from the next line that starts with '{'.
type Stream struct {
	source io.Reader
	unread []byte // its capacity is room to read into
	atEOF  bool
	line   int // of unread[0]
	want   expectation
	match  matcher // of the object that unread starts with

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
	Data []byte // never overwritten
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
	frame := Frame{Data: s.unread[:size:size], Line: s.line}
	s.unread, s.broken = s.unread[size:], max(s.broken-size, 0)
	s.match = matcher{}
	s.line += bytes.Count(frame.Data, []byte("\n"))
	return frame
}

// frameSize returns the length of the frame that unread starts with, or 0 if that takes more input.
func (s *Stream) frameSize() int {
	if s.unread[0] == '{' && s.broken == 0 {
		switch s.match.advance(s.unread) {
		case closed:
			return s.match.pos
		case open:
			if !s.atEOF {
				return 0
			}
		}
		s.broken = s.match.pos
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

// A matcher finds the end of an object, and can go on where it stopped for want of input.
type matcher struct {
	pos, depth int
	inString   bool
	last       byte // the last byte outside strings that was not white space
}

type bracketState uint8

const (
	open bracketState = iota
	closed
	neverCloses
)

func (m *matcher) advance(data []byte) bracketState {
	i, depth, inString, last, state := m.pos, m.depth, m.inString, m.last, open
	for ; i < len(data) && state == open; i++ {
		if inString {
			if i, _ = plainRun(data, i, 0); i == len(data) || data[i] == '\\' && i+1 == len(data) {
				break
			} else if inString = data[i] == '\\'; inString {
				i++
			} else if data[i] != '"' {
				state = neverCloses
			}
			continue
		}
		switch c := data[i]; c {
		case ' ', '\t', '\r', '\n':
			continue
		case '"':
			inString = true
		case '{', '[':
			if depth++; c == '{' && i > 0 && data[i-1] == '\n' && last != ':' && last != ',' && last != '[' {
				m.pos = i - 1
				return neverCloses
			}
		case '}', ']':
			if depth--; depth == 0 {
				state = closed
			}
		}
		last = data[i]
	}
	*m = matcher{i, depth, inString, last}
	return state
}

// fill reads half as much again as is unread, so that time stays linear however long a frame is.
func (s *Stream) fill() error {
	const readSize = 256 << 10
	kept := len(s.unread)
	end := min(kept+max(readSize, kept/2), MaxSize+1)
	if end > cap(s.unread) {
		// Memory that is never read into costs nothing, so a long frame is rarely moved.
		s.unread = append(make([]byte, 0, min(end+16*kept, MaxSize+1)), s.unread...)
	}
	for kept < end && !s.atEOF {
		n, err := s.source.Read(s.unread[kept:end])
		if kept, s.atEOF = kept+n, errors.Is(err, io.EOF); err != nil && !s.atEOF {
			return err
		}
	}
	s.unread = s.unread[:kept]
	return nil
}
