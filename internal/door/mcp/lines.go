package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"runtime"
	"sync"
)

// A lineReader cuts a stream at line feeds, in bounded memory.
type lineReader struct{ *bufio.Reader }

func newLineReader(r io.Reader) lineReader { return lineReader{bufio.NewReaderSize(r, 64<<10)} }

// next returns a line of the caller's own, without its ending. One past
// [maxMessage] is read to its end, and its [ends] come with errTooLong.
func (r lineReader) next() ([]byte, error) {
	var parts [][]byte
	for size := 0; ; {
		part, err := r.ReadSlice('\n')
		parts, size = append(parts, bytes.Clone(part)), size+len(part)
		if size > maxMessage && len(parts) > 3 {
			parts = [][]byte{parts[0], parts[len(parts)-2], parts[len(parts)-1]}
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case size == 0:
			return nil, err
		case size > maxMessage:
			return ends(bytes.Join(parts, nil)), errTooLong
		case len(parts) == 1:
			return bytes.TrimRight(parts[0], "\r\n"), nil
		default:
			return bytes.TrimRight(bytes.Join(parts, nil), "\r\n"), nil
		}
	}
}

// each calls f with every line that is not blank, until the stream ends.
func (r lineReader) each(f func(line []byte, fault error)) {
	for {
		line, err := r.next()
		if err != nil && !errors.Is(err, errTooLong) {
			return
		}
		if line = bytes.TrimSpace(line); len(line) > 0 {
			f(line, err)
		}
		if r.Buffered() == 0 {
			// The next read may block this thread. What f started would then have to wait for another to wake.
			runtime.Gosched()
		}
	}
}

// A lineWriter keeps the lines of several goroutines apart.
type lineWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (w *lineWriter) write(message []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.w.Write(append(message, '\n'))
	return err
}
