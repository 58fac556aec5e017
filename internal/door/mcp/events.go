package mcp

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// An event is one server-sent event. The zero event stands for a comment, which keeps a stream alive.
type event struct {
	id    string
	retry time.Duration
	data  []byte // empty unless the event is a message
	fault error  // the data is only the [ends] of what was sent
}

// readEvents calls f with each whole event, until the stream ends. It reports whether the server closed it, or it broke.
func readEvents(stream io.Reader, f func(event)) (closed bool) {
	var e event
	var name string
	lines := newLineReader(stream)
	for {
		lineOrLines, err := lines.next()
		if errors.Is(err, errTooLong) {
			e.fault = err
		} else if err != nil {
			return errors.Is(err, io.EOF)
		}
		// A carriage return alone ends a line too.
		for line := range bytes.SplitSeq(bytes.TrimPrefix(lineOrLines, []byte("\uFEFF")), []byte("\r")) {
			field, value, _ := bytes.Cut(line, []byte(":"))
			value = bytes.TrimPrefix(value, []byte(" "))
			switch string(field) {
			case "data":
				if e.data == nil {
					e.data = value
				} else if e.data = append(append(e.data, '\n'), value...); len(e.data) > maxMessage {
					e.data, e.fault = ends(e.data), errTooLong
				}
			case "event":
				name = string(value)
			case "id":
				e.id = string(value)
			case "retry":
				if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
					e.retry = time.Duration(ms) * time.Millisecond
				}
			}
			if len(line) == 0 {
				if e.data = bytes.TrimSpace(e.data); name != "" && name != "message" {
					e.data = nil
				}
				f(e)
				e, name = event{}, ""
			}
		}
	}
}

// encode writes the event with one message, which holds no line break, as its data.
func (e event) encode(message []byte) []byte {
	out := make([]byte, 0, len(message)+len(e.id)+64)
	if message != nil {
		out = append(out, "event: message\n"...)
	}
	if e.id != "" {
		out = append(append(append(out, "id: "...), e.id...), '\n')
	}
	if e.retry != 0 {
		out = append(strconv.AppendInt(append(out, "retry: "...), e.retry.Milliseconds(), 10), '\n')
	}
	if len(out) == 0 {
		return []byte(":\n\n")
	}
	return append(append(append(out, "data: "...), message...), "\n\n"...)
}
