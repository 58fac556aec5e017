package trust

import (
	"errors"
	"fmt"

	"github.com/gobwas/glob"
)

// A Glob is a compiled pattern for tool names. The zero Glob matches nothing.
type Glob struct{ pattern *glob.Pattern }

// CompileGlob compiles a pattern, in which * is any run of characters (slashes,
// dots and newlines included), ? is any one, [a-z] is one of a class, {a,b} is
// either, and \ makes the next character literal.
func CompileGlob(pattern string) (Glob, error) {
	if pattern == "" {
		return Glob{}, errors.New("a tool pattern is empty")
	}
	compiled, err := glob.Compile(pattern)
	if err != nil {
		return Glob{}, fmt.Errorf("tool pattern %q: %w", pattern, err)
	}
	return Glob{compiled}, nil
}

// Match reports whether the whole name fits the pattern. Case matters.
func (g Glob) Match(name string) bool { return g.pattern != nil && g.pattern.Match(name) }
