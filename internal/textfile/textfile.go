// Package textfile reads files as people save them: UTF-8 with or without a
// byte-order mark, or UTF-16 with one.
package textfile

import (
	"bufio"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the longest file that [Read] takes.
const MaxSize = 64 << 20

// NewReader decodes r to UTF-8. Without a byte-order mark, bytes pass unchanged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(bufio.NewReaderSize(r, 64<<10), unicode.BOMOverride(transform.Nop))
}

// Decode is [ReadAll] for a file that is already in memory, with [MaxSize] as the limit.
func Decode(content []byte) ([]byte, error) {
	if len(content) > MaxSize {
		return nil, errTooLarge(MaxSize)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return data, err
}

func errTooLarge(limit int) error {
	return fmt.Errorf("input is larger than the limit of %d bytes", limit)
}

// Read returns a whole file, decoded.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := ReadAll(file, MaxSize)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

// ReadAll returns all of r, decoded, and refuses more than limit bytes.
func ReadAll(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(NewReader(r), int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, errTooLarge(limit)
	}
	return data, nil
}
