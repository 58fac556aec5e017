package evidence

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
)

// A spool moves to a temporary file past spoolMemory. It then writes in pieces
// that stay in the cache, and that keep no core waiting for work.
const spoolMemory, spoolWrite = 4 << 20, 256 << 10

// A spool keeps objects between Verify's passes. Reading a file twice would not
// do: it may be a pipe, or may change after its log was proved.
// Reading is safe for concurrent use once adding has ended.
type spool struct {
	file    *os.File
	flushed int64  // bytes in the file
	tail    []byte // what follows them
}

// An item is an object's bytes and where they came from.
type item struct {
	data     []byte
	kept     uint32 // from 1, if the object is in run.kept and not in data
	source   uint32
	segment  uint32 // the stretch of log that it claims to be in, from 1; 0 if none
	line     int
	subject  int32 // for a call
	previous ref   // the item before it on the same subject
}

// A ref is an item's offset plus one, so that 0 means none.
type ref int64

const itemHeader = 36

func (s *spool) size() int64 { return s.flushed + int64(len(s.tail)) }

func (s *spool) add(it item) (ref, error) {
	if len(s.tail) > spoolMemory || len(s.tail) > spoolWrite && s.file != nil {
		if err := s.flush(); err != nil {
			return 0, fmt.Errorf("keeping evidence in a temporary file (set TMPDIR to put it elsewhere): %w", err)
		}
	}
	at := ref(s.size() + 1)
	for _, word := range []uint32{uint32(len(it.data)), it.source, it.segment, uint32(it.subject), it.kept} {
		s.tail = binary.LittleEndian.AppendUint32(s.tail, word)
	}
	s.tail = binary.LittleEndian.AppendUint64(s.tail, uint64(it.line))
	s.tail = binary.LittleEndian.AppendUint64(s.tail, uint64(it.previous))
	s.tail = append(s.tail, it.data...)
	return at, nil
}

// decodeItem returns the item that b starts with and its length, which may be more than b holds.
func decodeItem(b []byte) (it item, length int) {
	word, long := binary.LittleEndian.Uint32, binary.LittleEndian.Uint64
	length = itemHeader + int(word(b))
	return item{
		data: b[itemHeader:min(length, len(b))], source: word(b[4:]), segment: word(b[8:]), subject: int32(word(b[12:])),
		kept: word(b[16:]), line: int(long(b[20:])), previous: ref(long(b[28:])),
	}, length
}

func (s *spool) flush() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "tallystick-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // so that a crash leaves nothing; Windows refuses until close
	}
	n, err := s.file.Write(s.tail)
	s.flushed, s.tail = s.flushed+int64(n), s.tail[:0]
	return err
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}

// read returns at least one whole item from this offset, and about want bytes. It may reuse buffer.
func (s *spool) read(offset int64, want int, buffer []byte) ([]byte, error) {
	if offset >= s.flushed {
		rest := s.tail[offset-s.flushed:]
		_, length := decodeItem(rest)
		return append(buffer[:0], rest[:min(max(want, length), len(rest))]...), nil
	}
	for {
		want = int(min(int64(want), s.flushed-offset))
		buffer = slices.Grow(buffer[:0], want)[:want]
		if _, err := s.file.ReadAt(buffer, offset); err != nil {
			return nil, err
		}
		_, length := decodeItem(buffer)
		if length <= want {
			return buffer, nil
		}
		want = length
	}
}

// chain visits the item at last, and each one before it on the same subject.
func (s *spool) chain(last ref, visit func(item)) (err error) {
	var buffer []byte
	for last != 0 {
		if buffer, err = s.read(int64(last-1), 1024, buffer); err != nil {
			return err
		}
		it, _ := decodeItem(buffer)
		visit(it)
		last = it.previous
	}
	return nil
}

// batches returns a function that fills a batch with the next items, in the order in which they were added.
func (s *spool) batches() func(*batch) error {
	var offset int64
	return func(b *batch) (err error) {
		if offset == s.size() {
			return nil
		}
		if b.memory, err = s.read(offset, batchSize, b.memory); err != nil {
			return err
		}
		for rest := b.memory; len(rest) >= itemHeader; {
			it, length := decodeItem(rest)
			if length > len(rest) {
				break
			}
			b.items, rest, offset = append(b.items, it), rest[length:], offset+int64(length)
		}
		return nil
	}
}
