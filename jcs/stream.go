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

// An expectation says what may come next, between frames.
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
			if isSpace(s.unread[0]) {
				rest := bytes.TrimLeft(s.unread, " \t\r\n")
				s.take(len(s.unread) - len(rest))
				continue
			}
			if s.acceptPunctuation() {
				continue
			}
			if s.want == commaOrEnd {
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
			s.unread = nil
			s.atEOF = true
			s.want = topLevel
			return Frame{Line: s.line, Err: errTooLarge()}, nil
		}
		if err := s.fill(); err != nil {
			return Frame{}, err
		}
	}
}

// acceptPunctuation passes the next byte if it belongs to an enclosing array, and reports whether it did.
func (s *Stream) acceptPunctuation() bool {
	c := s.unread[0]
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
	s.take(1)
	return true
}

// fault returns a frame for a syntax error, and sets what may follow it.
func (s *Stream) fault(detail string, then expectation) Frame {
	s.want = then
	return Frame{Line: s.line, Err: &Error{Fault: Syntax, detail: detail}}
}

// take removes the first size bytes from unread, and returns them as a frame.
func (s *Stream) take(size int) Frame {
	frame := Frame{Data: s.unread[:size:size], Line: s.line}
	s.unread = s.unread[size:]
	s.broken = max(s.broken-size, 0)
	s.match = matcher{}
	s.line += bytes.Count(frame.Data, []byte("\n"))
	return frame
}

// frameSize returns the length of the frame that unread starts with, or 0 if that takes more input.
func (s *Stream) frameSize() int {
	if s.unread[0] == '{' && s.broken == 0 {
		finished := s.match.advance(s.unread)
		if finished && s.match.depth == 0 {
			return s.match.pos
		}
		if !finished && !s.atEOF {
			return 0
		}
		s.broken = s.match.pos
	}
	// This is no whole object, so the frame runs up to the next line that starts one.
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

// advance reads on through data, and reports false if it needs more. Otherwise
// the object ends at pos: it is closed if depth is 0, and is broken if not.
func (m *matcher) advance(data []byte) (finished bool) {
	for m.pos < len(data) {
		if m.inString {
			m.pos, _ = plainRun(data, m.pos, 0)
			rest := data[m.pos:]
			switch {
			case len(rest) == 0 || string(rest) == `\`:
				return false
			case rest[0] == '\\':
				m.pos += 2
			case rest[0] == '"':
				m.pos++
				m.inString = false
			default: // a control character, such as the newline after a string that was cut off
				m.pos++
				return true
			}
			continue
		}

		c := data[m.pos]
		switch c {
		case ' ', '\t', '\r', '\n':
			m.pos++
			continue
		case '"':
			m.inString = true
		case '{':
			startsLine := m.pos > 0 && data[m.pos-1] == '\n'
			valueIsDue := m.last == ':' || m.last == ',' || m.last == '['
			if startsLine && !valueIsDue { // so this starts the next object
				m.pos--
				return true
			}
			m.depth++
		case '[':
			m.depth++
		case '}', ']':
			m.depth--
		}
		m.last = c
		m.pos++
		if m.depth == 0 {
			return true
		}
	}
	return false
}

// fill reads half as much again as is unread, so that time stays linear however long a frame is.
func (s *Stream) fill() error {
	const readSize = 256 << 10
	kept := len(s.unread)
	end := min(kept+max(readSize, kept/2), MaxSize+1)
	if end > cap(s.unread) {
		// Spare capacity takes no memory until it is read into, and saves moving a long frame often.
		grown := make([]byte, 0, min(end+16*kept, MaxSize+1))
		s.unread = append(grown, s.unread...)
	}
	for kept < end && !s.atEOF {
		n, err := s.source.Read(s.unread[kept:end])
		kept += n
		s.atEOF = errors.Is(err, io.EOF)
		if err != nil && !s.atEOF {
			return err
		}
	}
	s.unread = s.unread[:kept]
	return nil
}
