package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"
)

// lineBufferSize is the size of the buffer through which a stream's lines are read.
const lineBufferSize = 64 << 10

// readLine returns the next line, without its ending, in memory that the caller owns.
// A line longer than [maxMessage] is read to its end in bounded memory, and only
// its [headAndTail] is returned, with errTooLong.
func readLine(r *bufio.Reader) ([]byte, error) {
	var parts [][]byte
	size := 0
	for {
		part, err := r.ReadSlice('\n')
		parts = append(parts, bytes.Clone(part))
		size += len(part)
		if size > maxMessage && len(parts) > 3 {
			// The last part may be too short for a tail, so keep the one before it too.
			parts = [][]byte{parts[0], parts[len(parts)-2], parts[len(parts)-1]}
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		switch {
		case size == 0:
			return nil, err
		case size > maxMessage:
			return headAndTail(bytes.Join(parts, nil)), errTooLong
		case len(parts) == 1:
			return bytes.TrimRight(parts[0], "\r\n"), nil
		default:
			return bytes.TrimRight(bytes.Join(parts, nil), "\r\n"), nil
		}
	}
}

// eachLine calls f with every line that is not blank, until the stream ends.
// The error that f gets is nil or errTooLong.
func eachLine(stream io.Reader, f func(line []byte, readErr error)) {
	r := bufio.NewReaderSize(stream, lineBufferSize)
	for {
		line, err := readLine(r)
		if err != nil && !errors.Is(err, errTooLong) {
			return
		}
		line = bytes.TrimSpace(line)
		if len(line) > 0 {
			f(line, err)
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
