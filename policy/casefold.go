package policy

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/jcs"
)

// CheckCaseCollisions returns an error if an object in v has two names that are equal
// under Unicode simple folding. A reader such as Go's encoding/json may take either value.
// It looks depth levels down: 1 for v's own members, [jcs.MaxDepth] for all.
func CheckCaseCollisions(v jcs.Value, depth int) error {
	// One pass over the canonical text: walking members would read a value
	// again for each level above it.
	type name struct{ folded, written string }
	var names []name // of all the open objects
	var open []int   // for each open bracket, where its names start
	text := v.String()
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '{', '[':
			open = append(open, len(names))
		case '}', ']':
			start := open[len(open)-1]
			siblings := names[start:]
			slices.SortFunc(siblings, func(a, b name) int { return strings.Compare(a.folded, b.folded) })
			for k := 1; k < len(siblings); k++ {
				a, b := siblings[k-1], siblings[k]
				if a.folded == b.folded {
					first, second := min(a.written, b.written), max(a.written, b.written)
					return fmt.Errorf("the members %.64q and %.64q differ only in case", first, second)
				}
			}
			names = names[:start]
			open = open[:len(open)-1]
		case '"':
			start := i
			escaped := false
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					escaped = true
					i++
				}
			}
			isName := len(open) > 0 && text[i+1] == ':'
			if !isName || len(open) > depth {
				continue
			}
			written := text[start+1 : i]
			if escaped {
				unquoted, _ := jsontext.AppendUnquote(nil, text[start:i+1]) // canonical, so valid
				written = string(unquoted)
			}
			names = append(names, name{folded: fold(written), written: written})
		}
	}
	return nil
}

// fold gives the same result for two names exactly when [strings.EqualFold] holds.
// It leaves lower-case ASCII as it is, which spares most names a copy.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		for r >= utf8.RuneSelf {
			previous := r
			r = unicode.SimpleFold(r)
			if r <= previous {
				break // the cycle has wrapped round to its smallest member
			}
		}
		if 'A' <= r && r <= 'Z' {
			r += 'a' - 'A'
		}
		return r
	}, name)
}
