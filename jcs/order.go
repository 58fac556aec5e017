package jcs

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Sorting an object's bytes in place would move its contents once for each
// level above them. Instead the output is cut into a linked list of pieces,
// sorting relinks them, and assemble copies each byte once.
type piece struct {
	start int32 // in the output; it ends where the piece after it in the slice starts
	next  int32
	lead  byte // if not 0, replaces the first byte: the '{' or ',' before a member
}

type member struct {
	name        span
	first, last int32 // its pieces
}

// A span locates a member's name. It holds no pointer, which keeps a wide object's members small.
type span struct {
	start int32 // in the input
	end   int32 // in the input or, if negative, the complement of an index in scanner.unescaped
}

func (s *scanner) text(name span) []byte {
	if name.end < 0 {
		return s.unescaped[^name.end]
	}
	return s.in[name.start:name.end]
}

// push is append with faster growth, which a wide object would spend a third of its time on.
func push[T piece | member](stack []T, top T) []T {
	if len(stack) == cap(stack) {
		stack = append(make([]T, 0, 8*len(stack)+16), stack...)
	}
	return append(stack, top)
}

// cut starts a piece with the last n bytes of the output.
func (s *scanner) cut(n int) int32 {
	index := int32(len(s.pieces))
	s.pieces = push(s.pieces, piece{start: int32(len(s.out) + s.pos - s.copied - n), next: index + 1})
	return index
}

// order links the members of the object just closed in canonical order.
func (s *scanner) order(members []member) *Error {
	first := members[0].first
	ordered := true
	for i := 1; i < len(members) && ordered; i++ {
		ordered = compareNames(s.text(members[i-1].name), s.text(members[i].name)) < 0
	}
	if ordered {
		if int(first)+len(members) == len(s.pieces) { // nothing inside moved either
			s.pieces = s.pieces[:first]
		}
		return nil
	}

	ranks, indexMask, err := s.sort(members)
	if err != nil {
		return err
	}
	closing := s.cut(1)
	previous, lead := first-1, byte('{')
	for _, rank := range ranks {
		m := &members[rank&indexMask]
		s.pieces[previous].next, s.pieces[m.first].lead = m.first, lead
		previous, lead = m.last, ','
	}
	s.pieces[previous].next = closing
	return nil
}

// sort returns the members' indexes in canonical order, each in the low bits of a
// rank. The high bits hold the start of the name, so most of the work is on integers.
func (s *scanner) sort(members []member) (ranks []uint64, indexMask uint64, err *Error) {
	indexMask = 1<<bits.Len(uint(len(members))) - 1
	ranks = s.ranks[:0]
	for i := range members {
		ranks = append(ranks, prefix(s.text(members[i].name))&^indexMask|uint64(i))
	}
	s.ranks = ranks
	slices.Sort(ranks)

	for start, end := 0, 1; end < len(ranks); start, end = end, end+1 {
		for end < len(ranks) && ranks[start]^ranks[end] <= indexMask {
			end++
		}
		if end-start == 1 {
			continue
		}
		tied := ranks[start:end]
		byName := func(a, b uint64) int {
			return compareNames(s.text(members[a&indexMask].name), s.text(members[b&indexMask].name))
		}
		slices.SortFunc(tied, byName)
		for i := 1; i < len(tied); i++ {
			if byName(tied[i-1], tied[i]) == 0 {
				later := members[max(tied[i-1], tied[i])&indexMask]
				return nil, 0, errDuplicate(string(s.text(later.name)), int(later.name.start))
			}
		}
	}
	return ranks, indexMask, nil
}

// prefix packs the start of a name, such that names with different prefixes sort
// as those do. It ends at the first byte that is not ASCII, which counts as 0x80.
func prefix(name []byte) uint64 {
	if cap(name) < 8 {
		name = append(make([]byte, 0, 8), name...)
	}
	packed := binary.BigEndian.Uint64(name[:8]) &^ (^uint64(0) >> (8 * min(len(name), 8)))
	if high := packed & highBits; high != 0 {
		packed &^= 1<<(bits.Len64(high)-1) - 1
	}
	return packed
}

func (s *scanner) assemble(text []byte) string {
	if len(s.pieces) == 1 {
		return string(text)
	}
	end := int32(len(s.pieces))
	s.pieces = append(s.pieces, piece{start: int32(len(text))})
	s.ordered = slices.Grow(s.ordered[:0], len(text))[:len(text)]
	pieces, rest := s.pieces, s.ordered
	for i := int32(0); i != end; i = pieces[i].next {
		n := copy(rest, text[pieces[i].start:pieces[i+1].start])
		if lead := pieces[i].lead; lead != 0 {
			rest[0] = lead
		}
		rest = rest[n:]
	}
	return string(s.ordered)
}

// compareNames orders UTF-8 names by their UTF-16 code units. That is byte
// order, except that U+E000 to U+FFFF (lead bytes EE and EF) come after the
// characters that take a surrogate pair (F0 to F4).
func compareNames[Name string | []byte](a, b Name) int {
	for i := range min(len(a), len(b)) {
		if x, y := int(a[i]), int(b[i]); x != y {
			if min(x, y) >= 0xEE && (x >= 0xF0) != (y >= 0xF0) {
				return y - x
			}
			return x - y
		}
	}
	return len(a) - len(b)
}
