package console

import (
	"bytes"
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

// A sheet lays out a JSON value as a list of fields, each a path and a plain value.
//
// A long value is divided into parts, which together leave nothing out. A sheet holds
// either one of those parts or an outline: the start of each field, as far as a limit
// allows, with a count of what is left out. The sheet of an absent value is nil.
type sheet struct {
	Key, Title string // Key is the query parameter that selects a part
	Fields     []field

	Omitted     int // fields that are not in the outline
	OmittedPart int // the part in which they start
	Part, Parts int // parts are numbered from 1, and Part is 0 for the outline

	page string // the address of the page that has the parts
}

// A field is a value that holds no others, or as much of it as fits on the sheet.
type field struct {
	Path, Text string
	Kind       fieldKind
	Part       int  // the part in which Text starts
	Continued  bool // Text continues from the part before
	Omitted    int  // bytes that follow Text
}

type fieldKind string

const (
	textField    fieldKind = "text"
	literalField fieldKind = "literal" // a number, true, false, null, {} or []
	nameField    fieldKind = "name"    // all of a member's name that is cut short in paths
)

// An outlineLimit bounds an outline, and each value in it, so that one long value cannot crowd out the others.
type outlineLimit struct{ valueBytes, valueLines, total int }

const (
	partBytes     = 128 << 10
	fieldBytes    = 200 // what a field counts for besides its path and text
	maxNameLength = 64
)

var (
	// listLimit is for the list of requests, and for a past call.
	listLimit = outlineLimit{valueBytes: 3000, valueLines: 30, total: 12 << 10}
	// pageLimit is for the page of one request.
	pageLimit = outlineLimit{valueBytes: 32 << 10, valueLines: 1000, total: partBytes}
)

// fill lays out part s.Part of a JSON value, or its outline. Either way it divides all of it into parts, to count them.
func (s *sheet) fill(value []byte, limit outlineLimit) error {
	s.Parts = 1
	used := 0 // bytes of the last part so far
	return walk(value, func(path []byte, kind fieldKind, text string) {
		// A text that does not fit in one part continues in the next.
		start := 0
		for {
			if used >= partBytes {
				s.Parts++
				used = 0
			}
			piece := firstBytes(text[start:], max(partBytes-used, 1024))
			end := start + len(piece)
			used += fieldBytes + len(path) + len(piece)

			if s.Part == s.Parts {
				s.Fields = append(s.Fields, field{
					Path:      string(path),
					Text:      piece,
					Kind:      kind,
					Part:      s.Parts,
					Continued: start > 0,
					Omitted:   len(text) - end,
				})
			}
			if s.Part == 0 && start == 0 {
				s.addToOutline(path, kind, text, &limit)
			}
			if end == len(text) {
				return
			}
			start = end
		}
	})
}

// addToOutline adds the start of a value, and takes its size from limit.total.
// Once that is used up, it only counts the value as omitted.
func (s *sheet) addToOutline(path []byte, kind fieldKind, text string, limit *outlineLimit) {
	if limit.total <= 0 {
		if s.Omitted == 0 {
			s.OmittedPart = s.Parts
		}
		s.Omitted++
		return
	}
	shown := firstLines(firstBytes(text, limit.valueBytes), limit.valueLines)
	s.Fields = append(s.Fields, field{Path: string(path), Text: shown, Kind: kind, Part: s.Parts, Omitted: len(text) - len(shown)})
	limit.total -= fieldBytes + len(path) + len(shown)
}

// Whole reports whether all of the value is on the sheet. It is true of a nil sheet.
func (s *sheet) Whole() bool {
	if s == nil {
		return true
	}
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

// A sheetBuilder makes the sheets of one request or call. Check err after the last of them.
type sheetBuilder struct {
	page  string
	query url.Values // may ask for a part of any sheet, by its key
	limit outlineLimit
	err   error // the first failure
}

// build returns the sheet for v. It returns nil if v is absent, or an earlier sheet failed.
func (b *sheetBuilder) build(key, title string, v jcs.Value) *sheet {
	return b.buildRaw(key, title, v.AppendTo(nil))
}

// buildRaw is like build for JSON text, whose member order and digits it keeps.
func (b *sheetBuilder) buildRaw(key, title string, value []byte) *sheet {
	if len(value) == 0 || b.err != nil {
		return nil
	}
	s := &sheet{Key: key, Title: title, page: b.page}
	s.Part, _ = strconv.Atoi(b.query.Get(key)) // anything but a number selects the outline
	b.err = s.fill(value, b.limit)
	if s.Part < 0 || s.Part > s.Parts {
		b.err = badRequest("There is no such part.")
		return s
	}
	// On the page of one request, a value that fits in one part is shown whole instead of in outline.
	if b.limit == pageLimit && s.Parts == 1 && !s.Whole() {
		s = &sheet{Key: key, Title: title, Part: 1}
		b.err = s.fill(value, b.limit)
	}
	return s
}

// firstBytes returns at most n bytes of s, in whole characters.
func firstBytes(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

// firstLines returns at most n lines of s.
func firstLines(s string, n int) string {
	end := 0
	for line := range strings.Lines(s) {
		if n == 0 {
			break
		}
		n--
		end += len(line)
	}
	return s[:end]
}

// walk visits the values in JSON text that hold no others, in one pass however deep they lie.
func walk(value []byte, visit func(path []byte, kind fieldKind, text string)) error {
	// Evidence has no duplicate names, so the decoder need not look for them.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true))
	var path []byte
	var starts []int // the length of each open container's path
	for {
		container, index := decoder.StackIndex(decoder.StackDepth())
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		containerPath := 0 // the length of the path of the container that holds token
		if len(starts) > 0 {
			containerPath = starts[len(starts)-1]
		}
		kind := token.Kind()
		if kind == '}' || kind == ']' {
			path = path[:containerPath]
			starts = starts[:len(starts)-1]
			if index == 0 { // the container was empty
				visit(path, literalField, container.String()+kind.String())
			}
			continue
		}
		if container == '[' {
			path = append(path[:containerPath], '[')
			path = strconv.AppendInt(path, index, 10)
			path = append(path, ']')
		}
		switch {
		case container == '{' && index%2 == 0: // a member's name
			name := token.String()
			short := display.Abridge(name, maxNameLength)
			path = appendName(path[:containerPath], short)
			if short != name {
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

// appendName adds a member's name to a path. It quotes any name that could be
// mistaken for a path, or for a name that looks the same in another script.
func appendName(path []byte, name string) []byte {
	unusual := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
	}
	if name == "" || strings.ContainsFunc(name, unusual) {
		path = append(path, '[')
		path = jcs.String(name).AppendTo(path)
		return append(path, ']')
	}
	if len(path) > 0 {
		path = append(path, '.')
	}
	return append(path, name...)
}
