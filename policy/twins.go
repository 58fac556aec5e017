package policy

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/jcs"
)

// A TwinError reports two members of one object whose names differ only in
// case. A program that ignores case reads them as one, and may take either value.
type TwinError struct{ First, Second string }

func (e *TwinError) Error() string {
	return fmt.Sprintf("the members %.64q and %.64q differ only in case", e.First, e.Second)
}

// CheckTwins returns a [*TwinError] if an object in v has two names that are
// equal under Unicode simple folding, as in Go's encoding/json. It looks depth
// levels down: 1 for v's own members, [jcs.MaxDepth] for all.
func CheckTwins(v jcs.Value, depth int) error {
	// One pass over the canonical text: walking members would read a value
	// again for each level above it.
	var open []map[string]string // for each open bracket, the names so far by their folded form
	text := v.String()
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '{', '[':
			open = append(open, nil)
		case '}', ']':
			open = open[:len(open)-1]
		case '"':
			start := i
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			if len(open) == 0 || len(open) > depth || text[i+1] != ':' {
				continue
			}
			unquoted, _ := jsontext.AppendUnquote(nil, text[start:i+1]) // canonical, so valid
			name, seen := string(unquoted), &open[len(open)-1]
			folded := fold(name)
			if first, ok := (*seen)[folded]; ok {
				return &TwinError{first, name}
			}
			if *seen == nil {
				*seen = map[string]string{}
			}
			(*seen)[folded] = name
		}
	}
	return nil
}

// fold gives the same result for two names exactly when [strings.EqualFold] holds.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		for {
			next := unicode.SimpleFold(r)
			if next <= r {
				return next // the cycle has wrapped round to its smallest member
			}
			r = next
		}
	}, name)
}
