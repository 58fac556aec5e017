package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
)

// An event is one server-sent event. The zero event stands for a comment, which keeps a stream alive.
type event struct {
	id      string
	retry   time.Duration
	data    []byte // empty unless the event is a message
	readErr error  // if set, data is only the [headAndTail] of what was sent
}

// readEvents calls f with each whole event, until the stream ends.
// It returns true if the server closed the stream, and false if it broke.
func readEvents(stream io.Reader, f func(event)) (closed bool) {
	var e event
	var name string
	lines := bufio.NewReaderSize(stream, lineBufferSize)
	for {
		text, err := readLine(lines)
		if errors.Is(err, errTooLong) {
			e.readErr = err
		} else if err != nil {
			return errors.Is(err, io.EOF)
		}
		text = bytes.TrimPrefix(text, []byte("\uFEFF"))
		// A carriage return alone ends a line too.
		for line := range bytes.SplitSeq(text, []byte("\r")) {
			// An empty line ends the event.
			if len(line) == 0 {
				e.data = bytes.TrimSpace(e.data)
				if name != "" && name != "message" {
					e.data = nil
				}
				f(e)
				e = event{}
				name = ""
				continue
			}
			field, value, _ := bytes.Cut(line, []byte(":"))
			value = bytes.TrimPrefix(value, []byte(" "))
			switch string(field) {
			case "data":
				if e.data == nil {
					e.data = value
					continue
				}
				e.data = append(e.data, '\n')
				e.data = append(e.data, value...)
				if len(e.data) > maxMessage {
					e.data = headAndTail(e.data)
					e.readErr = errTooLong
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
		out = fmt.Appendf(out, "id: %s\n", e.id)
	}
	if e.retry != 0 {
		out = fmt.Appendf(out, "retry: %d\n", e.retry.Milliseconds())
	}
	if len(out) == 0 {
		return []byte(":\n\n")
	}
	out = append(out, "data: "...)
	out = append(out, message...)
	return append(out, "\n\n"...)
}
