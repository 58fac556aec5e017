package mcp

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Name tells this server from others in the ledger, without the secrets that a command line can hold.
func (c Command) Name() string {
	label := filepath.Base(c.Args[0])
	// Behind a launcher, the package or script says more than the program does.
	launchers := []string{"npx", "bunx", "uvx", "node", "python", "python3"}
	if slices.Contains(launchers, strings.TrimSuffix(label, filepath.Ext(label))) {
		operands := slices.DeleteFunc(slices.Clone(c.Args[1:]), func(arg string) bool {
			return arg == "-y" || arg == "--yes" || arg == "-m"
		})
		if len(operands) > 0 && !strings.HasPrefix(operands[0], "-") && !strings.Contains(operands[0], "://") {
			label = filepath.Base(operands[0])
		}
	}
	dir, _ := os.Getwd() // relative arguments mean something else in another directory
	return fingerprinted(label, append([]string{dir}, c.Args...))
}

// Name tells this server from others in the ledger, without the secrets that a path or a query can hold.
func (u *Upstream) Name() string { return fingerprinted(u.url.Host, []string{u.url.String()}) }

// fingerprinted returns the label followed by a short hash of the identity.
func fingerprinted(label string, identity []string) string {
	sum := sha256.Sum256([]byte(strings.Join(identity, "\x00")))
	return fmt.Sprintf("%s#%x", strings.ToValidUTF8(label, "?"), sum[:6])
}
