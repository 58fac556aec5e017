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

// CheckTwins returns an error if an object in v has two names that are equal under
// Unicode simple folding. A reader such as Go's encoding/json may take either value.
// It looks depth levels down: 1 for v's own members, [jcs.MaxDepth] for all.
func CheckTwins(v jcs.Value, depth int) error {
	// One pass over the canonical text: walking members would read a value
	// again for each level above it.
	type name struct{ folded, own string }
	var names []name // of all the open objects
	var open []int   // for each open bracket, where its names start
	text := v.String()
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '{', '[':
			open = append(open, len(names))
		case '}', ']':
			start := open[len(open)-1]
			closed := names[start:]
			slices.SortFunc(closed, func(a, b name) int { return strings.Compare(a.folded, b.folded) })
			for k := 1; k < len(closed); k++ {
				if a, b := closed[k-1], closed[k]; a.folded == b.folded {
					return fmt.Errorf("the members %.64q and %.64q differ only in case", min(a.own, b.own), max(a.own, b.own))
				}
			}
			names, open = names[:start], open[:len(open)-1]
		case '"':
			start, escaped := i, false
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i, escaped = i+1, true
				}
			}
			if len(open) == 0 || len(open) > depth || text[i+1] != ':' {
				continue
			}
			own := text[start+1 : i]
			if escaped {
				unquoted, _ := jsontext.AppendUnquote(nil, text[start:i+1]) // canonical, so valid
				own = string(unquoted)
			}
			names = append(names, name{fold(own), own})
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
			if r = unicode.SimpleFold(r); r <= previous {
				break // the cycle has wrapped round to its smallest member
			}
		}
		if 'A' <= r && r <= 'Z' {
			r += 'a' - 'A'
		}
		return r
	}, name)
}
