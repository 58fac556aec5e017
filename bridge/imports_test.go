package bridge_test

import (
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
)

// The standards packages take bytes, keys and times from their callers, so that
// a gate and an offline auditor reach the same result. Every file is checked,
// whichever system it is built for.
func TestStandardsImportNoSystemPackages(t *testing.T) {
	forbidden := []string{"os", "os/exec", "syscall", "net", "net/http"}
	for _, dir := range []string{"jcs", "bridge", "pic", "trace", "trust", "policy"} {
		paths, err := filepath.Glob(filepath.Join("..", dir, "*.go"))
		testkit.Check(t, err)
		if len(paths) == 0 {
			t.Errorf("%s has no Go files", dir)
		}
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
			testkit.Check(t, err)
			for _, spec := range file.Imports {
				imported, err := strconv.Unquote(spec.Path.Value)
				testkit.Check(t, err)
				if slices.Contains(forbidden, imported) {
					t.Errorf("%s imports %s", path, imported)
				}
			}
		}
	}
}
