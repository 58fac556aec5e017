package jcs

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// A respeller rebuilds sent text from canonical text and a spelling, and refuses a spelling that does not fit.
//
// Finding an object's members by skipping their values would read a value again
// for each level above it. So one pass indexes all members, and a second writes them.
type respeller struct {
	text    string // canonical
	orders  string // the items of ORDER that are left
	numbers string // the items of NUMBERS that are left
	out     []byte
	quoted  []int // the offsets in text of the quoted numbers written so far

	members []indexedMember // of all objects, in the order of the canonical text
	stack   []int32         // indexes in members, for the objects that are open

	scanner   scanner // reads one literal at a time
	discarded []byte  // the output of check
}

// An indexedMember locates a member in canonical text.
type indexedMember struct {
	start, value, end int32 // offsets of its name, its value, and the comma or brace that follows
	next              int32 // the index of the first member that is not within this one
}

const noMember = -1

var respellers = sync.Pool{New: func() any { return new(respeller) }}

func (r *respeller) release() {
	r.text = ""
	r.orders = ""
	r.numbers = ""
	r.out = nil
	respellers.Put(r)
}

// check is respell for a caller that does not want the text.
func (r *respeller) check(e Exact) *Error {
	out, err := r.respell(r.discarded[:0], e)
	if err == nil {
		r.discarded = out
	}
	return err
}

func (r *respeller) respell(dst []byte, e Exact) ([]byte, *Error) {
	r.text = e.Value.text
	r.orders, r.numbers, _ = strings.Cut(e.Spelling, ";")
	if strings.HasSuffix(r.orders, ",") || strings.HasSuffix(r.numbers, ",") || strings.HasSuffix(e.Spelling, ";") {
		return nil, errSpelling("a list ends in an empty item")
	}
	r.out = slices.Grow(dst, len(r.text)+len(r.numbers))
	r.quoted = r.quoted[:0]
	r.indexMembers()
	if err := r.value(0, len(r.text), 0); err != nil {
		return nil, err
	}
	if r.orders != "" || r.numbers != "" {
		return nil, errSpelling("items are left over")
	}
	if len(r.out)-len(dst) > MaxSize {
		return nil, errTooLarge()
	}
	return r.out, nil
}

// indexMembers fills in r.members.
func (r *respeller) indexMembers() {
	text := r.text
	r.members = r.members[:0]
	r.stack = r.stack[:0]
	current := int32(noMember) // of the innermost open object; those of the others are on the stack
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '{':
			r.stack = append(r.stack, current)
			current = noMember
		case '}':
			r.endMember(current, i)
			current = r.stack[len(r.stack)-1]
			r.stack = r.stack[:len(r.stack)-1]
		case '"':
			end := stringEnd(text, i)
			if end < len(text) && text[end] == ':' {
				r.endMember(current, i-1)
				current = int32(len(r.members))
				r.members = push(r.members, indexedMember{start: int32(i), value: int32(end + 1)})
			}
			i = end - 1
		}
	}
}

func (r *respeller) endMember(index int32, end int) {
	if index != noMember {
		r.members[index].end = int32(end)
		r.members[index].next = int32(len(r.members))
	}
}

// value writes the value text[start:end]. The members within it start at index firstMember.
func (r *respeller) value(start, end int, firstMember int32) *Error {
	text := r.text
	copied := start // text[copied:i] needs no change, and is not yet written
	for i := start; i < end && (r.orders != "" || r.numbers != ""); {
		c := text[i]
		if c == '{' {
			r.out = append(r.out, text[copied:i]...)
			var err *Error
			i, firstMember, err = r.object(i, firstMember)
			if err != nil {
				return err
			}
			copied = i
			continue
		}
		if c != '"' && c != '-' && (c < '0' || c > '9') {
			i++
			continue
		}

		tokenEnd := end
		if i > start { // within an array
			tokenEnd = valueEnd(text, i)
		}
		if item := nextItem(&r.numbers); item != "" {
			literal, err := r.literal(text[i:tokenEnd], item)
			if err != nil {
				return err
			}
			r.out = append(r.out, text[copied:i]...)
			r.out = append(r.out, literal...)
			copied = tokenEnd
			if item == quotedNumber {
				r.quoted = append(r.quoted, i)
			}
		}
		i = tokenEnd
	}
	r.out = append(r.out, text[copied:end]...)
	return nil
}

// object writes the object at start. It returns the offset and the index of a member that come after it.
func (r *respeller) object(start int, firstMember int32) (end int, nextMember int32, err *Error) {
	outer := len(r.stack) // these belong to the enclosing objects
	last := start + 1     // the closing brace, once the loop has ended
	nextMember = firstMember
	for r.text[last] != '}' {
		r.stack = append(r.stack, nextMember)
		last = int(r.members[nextMember].end)
		nextMember = r.members[nextMember].next
	}
	count := len(r.stack) - outer
	if item := nextItem(&r.orders); item != "" {
		if err := r.pushInSentOrder(r.stack[outer:], item); err != nil {
			return 0, 0, err
		}
	}

	r.out = append(r.out, '{')
	for i, index := range r.stack[len(r.stack)-count:] {
		if i > 0 {
			r.out = append(r.out, ',')
		}
		m := r.members[index]
		r.out = append(r.out, r.text[m.start:m.value]...)
		if err := r.value(int(m.value), int(m.end), index+1); err != nil {
			return 0, 0, err
		}
	}
	r.out = append(r.out, '}')
	r.stack = r.stack[:outer]
	return last + 1, nextMember, nil
}

// pushInSentOrder moves an object's members to the top of the stack, in the order that an item of ORDER gives.
func (r *respeller) pushInSentOrder(canonical []int32, item string) *Error {
	sent := 0
	moved := false
	for start := 0; start <= len(item); sent++ {
		position, end := readPosition(item, start, len(canonical))
		if position == noMember || canonical[position] == noMember {
			return errNotPermutation(item, len(canonical))
		}
		r.stack = append(r.stack, canonical[position])
		canonical[position] = noMember // so that it cannot be taken twice
		moved = moved || position != sent
		start = end + 1
	}
	if sent != len(canonical) {
		return errNotPermutation(item, len(canonical))
	}
	if !moved {
		return errSpelling("%q is the canonical order, which is not written out", abridged(item))
	}
	return nil
}

// readPosition reads up to a space or the end. It gives noMember unless that is
// a position below count, with no leading zero.
func readPosition(item string, start, count int) (position, end int) {
	for end = start; end < len(item) && item[end] != ' '; end++ {
		switch c := item[end]; {
		case '0' <= c && c <= '9':
			position = position*positionBase + int(c-'0')
		case 'a' <= c && c <= 'z':
			position = position*positionBase + int(c-'a') + 10
		default:
			return noMember, end
		}
		if position >= count {
			return noMember, end
		}
	}
	if end == start || (item[start] == '0' && end > start+1) {
		return noMember, end
	}
	return position, end
}

// literal returns the number that an item of NUMBERS puts in place of a canonical string or number.
func (r *respeller) literal(token, item string) (string, *Error) {
	isString := token[0] == '"'
	if isString != (item == quotedNumber) {
		return "", errSpelling("the item %q cannot stand for %s", abridged(item), abridged(token))
	}
	literal := item
	if isString {
		literal = token[1 : len(token)-1]
	}

	// Reading the literal as ParseExact does must give this token and this item again.
	s := &r.scanner
	s.in = append(s.in[:0], literal[:min(len(literal), MaxNumberLength)]...)
	s.pos = 0
	s.out = s.out[:0]
	s.copied = 0
	s.exact = true
	s.notes.reset()
	if s.number() != nil || s.pos != len(literal) {
		return "", errSpelling("%q is not a JSON number within the limits", abridged(literal))
	}
	s.drop(s.pos)
	if string(s.out) != token {
		return "", errSpelling("the number %s is not written %s in a value", abridged(literal), abridged(token))
	}
	if len(s.notes.numbers) == 0 {
		return "", errSpelling("%s is the canonical number, which is not written out", literal)
	}
	return literal, nil
}

// nextItem takes the first item off a list. A list that has run out gives empty items.
func nextItem(list *string) string {
	text := *list
	for i := range len(text) {
		if text[i] == ',' {
			*list = text[i+1:]
			return text[:i]
		}
	}
	*list = ""
	return text
}

func errSpelling(format string, args ...any) *Error {
	return &Error{Fault: Spelling, detail: "the spelling does not fit the value: " + fmt.Sprintf(format, args...)}
}

func errNotPermutation(item string, count int) *Error {
	return errSpelling("%q is not an order of %d members", abridged(item), count)
}
