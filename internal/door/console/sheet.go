package console

import (
	"errors"
	"io"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/jcs"
)

// A sheet lays out a JSON value as a list of paths and plain values. It is either an
// outline, which counts what it leaves out, or one of the parts that together leave out nothing.
type sheet struct {
	Key, Title string
	Fields     []field

	Omitted     int // fields that are not in the outline
	OmittedPart int // where they start
	Part, Parts int // Part is 0 for the outline

	page string // the address of the page that has the parts
}

type field struct {
	Path, Text string
	Kind       fieldKind
	Part       int  // where it starts
	Continued  bool // from the part before
	Omitted    int  // bytes that follow Text
}

type fieldKind string

const (
	textField    fieldKind = "text"
	literalField fieldKind = "literal" // a number, true, false, null, {} or []
	nameField    fieldKind = "name"    // all of a member's name that is cut short in paths
)

// A size bounds an outline. No value may take so much of it that the others are hidden.
type size struct{ valueBytes, valueLines, total int }

const (
	partBytes   = 128 << 10
	fieldBytes  = 200 // what a field counts for besides its path and text
	longestName = 64
)

var (
	listSize = size{valueBytes: 3000, valueLines: 30, total: 12 << 10}
	pageSize = size{valueBytes: 32 << 10, valueLines: 1000, total: partBytes}
)

// fill lays out s.Part of v, or its outline.
func (s *sheet) fill(v jcs.Value, limit size) error {
	used := 0
	s.Parts = 1
	return walk(v, func(path []byte, kind fieldKind, text string) {
		for rest, first := text, true; first || rest != ""; first = false {
			if used >= partBytes {
				s.Parts, used = s.Parts+1, 0
			}
			piece := head(rest, max(partBytes-used, 1024))
			rest, used = rest[len(piece):], used+fieldBytes+len(path)+len(piece)
			switch {
			case s.Part == s.Parts:
				s.Fields = append(s.Fields, field{string(path), piece, kind, s.Parts, !first, len(rest)})
			case s.Part != 0 || !first:
			case limit.total > 0:
				shown := firstLines(head(text, limit.valueBytes), limit.valueLines)
				s.Fields = append(s.Fields, field{string(path), shown, kind, s.Parts, false, len(text) - len(shown)})
				limit.total -= fieldBytes + len(path) + len(shown)
			default:
				if s.Omitted++; s.Omitted == 1 {
					s.OmittedPart = s.Parts
				}
			}
		}
	})
}

// Whole reports whether all of the value is on the sheet.
func (s *sheet) Whole() bool {
	for _, f := range s.Fields {
		if f.Omitted > 0 {
			return false
		}
	}
	return s.Omitted == 0 && (s.Part == 0 || s.Parts == 1)
}

// Link returns the address of the part that lies offset parts after this one.
func (s *sheet) Link(part, offset int) string {
	return s.page + "&" + s.Key + "=" + strconv.Itoa(part+offset) + "#" + s.Key
}

// sheets makes those of one request or call.
type sheets struct {
	page  string
	query url.Values // may ask for a part of any sheet, by its key
	limit size
	err   error
}

// of returns nil for an absent value.
func (m *sheets) of(key, title string, v jcs.Value) *sheet {
	if v.IsZero() || m.err != nil {
		return nil
	}
	s := &sheet{Key: key, Title: title, page: m.page}
	s.Part, _ = strconv.Atoi(m.query.Get(key))
	if m.err = s.fill(v, m.limit); s.Part < 0 || s.Part > s.Parts {
		m.err = badRequest("There is no such part.")
	} else if m.limit == pageSize && s.Parts == 1 && !s.Whole() {
		s = &sheet{Key: key, Title: title, Part: 1} // what fits on a page needs no outline
		m.err = s.fill(v, m.limit)
	}
	return s
}

// head returns at most n bytes of s, in whole characters.
func head(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

func firstLines(s string, n int) string {
	end := 0
	for line := range strings.Lines(s) {
		if n--; n < 0 {
			break
		}
		end += len(line)
	}
	return s[:end]
}

// walk visits the values in v that hold no others, in one pass however deep they lie.
func walk(v jcs.Value, visit func(path []byte, kind fieldKind, text string)) error {
	decoder := jsontext.NewDecoder(strings.NewReader(v.String()), jsontext.AllowDuplicateNames(true)) // v has none
	var path []byte
	var starts []int // the length of each open container's path
	for {
		container, index := decoder.StackIndex(decoder.StackDepth())
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		kind := token.Kind()
		if kind == '}' || kind == ']' {
			path, starts = path[:starts[len(starts)-1]], starts[:len(starts)-1]
			if index == 0 {
				visit(path, literalField, container.String()+kind.String())
			}
			continue
		}
		if container == '[' {
			path = append(strconv.AppendInt(append(path[:starts[len(starts)-1]], '['), index, 10), ']')
		}
		switch {
		case container == '{' && index%2 == 0:
			name := token.String()
			short := display.Abridge(name, longestName)
			if path = appendName(path[:starts[len(starts)-1]], short); short != name {
				visit(path, nameField, name)
			}
		case kind == '{' || kind == '[':
			starts = append(starts, len(path))
		case kind == '"':
			visit(path, textField, token.String())
		default:
			visit(path, literalField, token.String())
		}
	}
}

// appendName quotes any name that could pass for a path, or for another name in a different script.
func appendName(path []byte, name string) []byte {
	unusual := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
	}
	if name == "" || strings.ContainsFunc(name, unusual) {
		return append(jcs.String(name).AppendTo(append(path, '[')), ']')
	}
	if len(path) > 0 {
		path = append(path, '.')
	}
	return append(path, name...)
}
