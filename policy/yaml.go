package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An Error is a fault in a policy or probe file.
type Error struct {
	File    string
	Line    int // 0 if it concerns the whole file
	Message string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Message
	}
	return fmt.Sprintf("%s: line %d: %s", e.File, e.Line, e.Message)
}

// A reader takes values from a YAML file. It keeps the first fault and goes on
// with zero values, so its callers check once, at the end.
type reader struct {
	file      string
	lines     []string
	nameLines map[string]int // where the rule of each `name` starts
	err       error
}

func (r *reader) fail(line int, format string, args ...any) {
	if r.err == nil {
		r.err = &Error{File: r.file, Line: line, Message: fmt.Sprintf(format, args...)}
	}
}

// document returns the root of the file's only document.
func (r *reader) document(text []byte) *yaml.Node {
	// YAML counts all of these as line breaks.
	breaks := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n")
	r.lines = strings.Split(breaks.Replace(string(text)), "\n")
	first, second, err := decodeTwo(text)
	switch {
	case err == nil:
		r.fail(second.Line, "a second YAML document starts here; remove the ---")
	case !errors.Is(err, io.EOF):
		r.failSyntax(err)
	case len(first.Content) == 0:
		r.fail(0, "the file is empty")
	default:
		return first.Content[0]
	}
	return &yaml.Node{}
}

// decodeTwo reads up to two documents. A good file has one, and gives io.EOF.
func decodeTwo(text []byte) (first, second yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err = decoder.Decode(&first)
	if err == nil {
		err = decoder.Decode(&second)
	}
	return first, second, err
}

// failSyntax reports the YAML parser's error or, if there is one, a common mistake in pasting that explains it.
func (r *reader) failSyntax(err error) {
	for i, text := range r.lines {
		if strings.HasPrefix(text, "```") {
			r.fail(i+1, "not valid YAML: remove the ``` lines")
			return
		}
		code, _, _ := strings.Cut(text, "#")
		if strings.ContainsRune(code, '\u00a0') {
			r.fail(i+1, "not valid YAML: replace the non-breaking space with a plain one")
			return
		}
	}
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(message, "line ") {
		_, message, _ = strings.Cut(message, ": ")
	}
	const advice = `indent with spaces, and put 'single quotes' round a value that starts with * ! or " or holds ": "`
	r.fail(r.syntaxErrorLine(), "not valid YAML: %.200s (%s)", message, advice)
}

// syntaxErrorLine returns the first line after which the file, cut off there, fails as the whole does.
// The parser's own line is often where the enclosing list began, far above the fault.
func (r *reader) syntaxErrorLine() int {
	failure := func(count int) string {
		// The blank first line makes the parser's message the same wherever the file ends.
		_, _, err := decodeTwo([]byte("\n" + strings.Join(r.lines[:count], "\n") + "\n"))
		return fmt.Sprint(err)
	}
	whole := failure(len(r.lines))
	return sort.Search(len(r.lines), func(count int) bool { return failure(count) == whole })
}

// resolve follows an alias, and refuses a tag: YAML would drop the ! of
// `when: ! has(args.x)` in silence, and so reverse the rule.
func (r *reader) resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node.Style&yaml.TaggedStyle != 0 || (node.Kind == yaml.ScalarNode && r.startsWithTag(node)) {
		r.fail(node.Line, "YAML reads a leading ! as a tag; put 'single quotes' round the value")
	}
	return node
}

// startsWithTag looks in the file's text, because the parser keeps no trace of a lone !.
func (r *reader) startsWithTag(node *yaml.Node) bool {
	if node.Line < 1 || node.Line > len(r.lines) {
		return false
	}
	line := r.lines[node.Line-1]
	column := 0 // in characters
	for i := range line {
		column++
		if column == node.Column {
			rest := strings.TrimPrefix(line[i:], "&"+node.Anchor)
			return strings.HasPrefix(strings.TrimLeft(rest, " \t"), "!")
		}
	}
	return false
}

// A mapping is the entries of a YAML mapping whose keys are all known.
type mapping struct {
	*reader
	line    int
	entries map[string]*yaml.Node
}

// mapping reads a node that may have only these keys. what names it in a message.
func (r *reader) mapping(node *yaml.Node, what string, keys ...string) mapping {
	node = r.resolve(node)
	m := mapping{reader: r, line: node.Line, entries: make(map[string]*yaml.Node, len(node.Content)/2)}
	if node.Kind != yaml.MappingNode {
		r.fail(node.Line, "%s must be a mapping, with keys among: %s", what, strings.Join(keys, ", "))
		return m
	}
	for pair := range slices.Chunk(node.Content, 2) {
		keyNode, valueNode := pair[0], pair[1]
		key := keyNode.Value
		if !slices.Contains(keys, key) {
			r.fail(keyNode.Line, "unknown key %.64q; %s takes: %s", key, what, strings.Join(keys, ", "))
		} else if m.has(key) {
			r.fail(keyNode.Line, "%s has `%s` twice", what, key)
		}
		m.entries[key] = r.resolve(valueNode)
	}
	return m
}

func (m mapping) has(key string) bool { return m.entries[key] != nil }

// reject reports a fault in the value of a key that is present.
func (m mapping) reject(key, format string, args ...any) {
	m.fail(m.entries[key].Line, "`%s`: %s", key, fmt.Sprintf(format, args...))
}

// text returns a value as it was written, or "" if the key is absent.
func (m mapping) text(key string) string {
	if !m.has(key) {
		return ""
	}
	return m.scalar(key, m.entries[key])
}

func (r *reader) scalar(key string, node *yaml.Node) string {
	if node.Kind != yaml.ScalarNode {
		r.fail(node.Line, "`%s` takes a single value; put 'single quotes' round one that starts with [ or {", key)
	} else if strings.TrimSpace(node.Value) == "" || node.Tag == "!!null" {
		r.fail(node.Line, "`%s` has no value", key)
	}
	return node.Value
}

// texts returns a list, or a single value as a list of one.
func (m mapping) texts(key string) []string {
	node := m.entries[key]
	if node.Kind != yaml.SequenceNode {
		return []string{m.text(key)}
	}
	if len(node.Content) == 0 {
		m.reject(key, "the list is empty")
	}
	list := make([]string, len(node.Content))
	for i, item := range node.Content {
		list[i] = m.scalar(key, m.resolve(item))
	}
	return list
}

func (m mapping) flag(key string, otherwise bool) bool {
	if m.text(key) == "" {
		return otherwise
	}
	value := otherwise
	if err := m.entries[key].Decode(&value); err != nil {
		m.reject(key, "write true or false")
	}
	return value
}

// list returns the items of a sequence that may be absent or left blank.
func (m mapping) list(key string) []*yaml.Node {
	node := m.entries[key]
	if node == nil || node.Tag == "!!null" {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		m.reject(key, `this must be a list: start each item with "- "`)
		return nil
	}
	return node.Content
}
