package jcs

import (
	"slices"
	"strings"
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
	name        []byte // unescaped
	offset      int32  // in the input
	first, last int32  // its pieces
}

// cut starts a piece with the last n bytes of the output.
func (s *scanner) cut(n int) int32 {
	index := int32(len(s.pieces))
	s.pieces = append(s.pieces, piece{start: int32(len(s.out) + s.pos - s.copied - n), next: index + 1})
	return index
}

// order links the members of the object just closed in canonical order.
func (s *scanner) order(members []member) *Error {
	first := members[0].first
	if firstDisorder(members) < 0 {
		if int(first)+len(members) == len(s.pieces) { // nothing inside moved either
			s.pieces = s.pieces[:first]
		}
		return nil
	}
	slices.SortFunc(members, func(a, b member) int { return compareNames(a.name, b.name) })
	if i := firstDisorder(members); i >= 0 {
		return errDuplicate(string(members[i].name), int(max(members[i-1].offset, members[i].offset)))
	}
	closing := s.cut(1)
	previous, lead := first-1, byte('{')
	for _, m := range members {
		s.pieces[previous].next, s.pieces[m.first].lead = m.first, lead
		previous, lead = m.last, ','
	}
	s.pieces[previous].next = closing
	return nil
}

// firstDisorder returns the first member that does not sort strictly after the one before, or -1.
func firstDisorder(members []member) int {
	for i := 1; i < len(members); i++ {
		if compareNames(members[i-1].name, members[i].name) >= 0 {
			return i
		}
	}
	return -1
}

func (s *scanner) assemble(text []byte) string {
	if len(s.pieces) == 1 {
		return string(text)
	}
	var ordered strings.Builder
	ordered.Grow(len(text))
	end := int32(len(s.pieces))
	s.pieces = append(s.pieces, piece{start: int32(len(text))})
	for i := int32(0); i != end; i = s.pieces[i].next {
		part := text[s.pieces[i].start:s.pieces[i+1].start]
		if lead := s.pieces[i].lead; lead != 0 {
			ordered.WriteByte(lead)
			part = part[1:]
		}
		ordered.Write(part)
	}
	return ordered.String()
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
