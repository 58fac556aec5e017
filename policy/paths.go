package policy

import (
	"fmt"
	"path"
	"strings"
)

// Paths are judged by their text alone, the same on every system, so that an
// auditor's answer is the gate's.

func hasDrive(name string) bool {
	return len(name) >= 3 && name[1] == ':' && (name[2] == '/' || name[2] == '\\') && 'a' <= name[0]|0x20 && name[0]|0x20 <= 'z'
}

func slashed(name string) string { return strings.ReplaceAll(name, `\`, "/") }

// cleanPath resolves ".", ".." and repeated slashes.
func cleanPath(name string) string {
	if hasDrive(name) {
		return name[:2] + path.Clean(slashed(name[2:]))
	}
	return path.Clean(name)
}

// within reports whether name is dir or lies below it. Where the answer depends
// on the tool's working directory or file system it is an error, since a guess
// of false would slip past a deny rule as surely as one of true past an allow.
func within(name, dir string) (bool, error) {
	doubt := func(why string) (bool, error) {
		return false, fmt.Errorf("cannot tell whether %.100q is within %.100q: %s", name, dir, why)
	}
	switch {
	case name == "" || dir == "" || strings.ContainsRune(name, 0):
		return doubt("it is not a path")
	case hasDrive(name) != hasDrive(dir) || path.IsAbs(name) != path.IsAbs(dir):
		return doubt("give the path in full")
	case hasDrive(dir):
		return below(fold(cleanPath(name)), fold(cleanPath(dir))), nil
	case !path.IsAbs(name) && (name[0] == '~' || below(path.Clean(slashed(name)), "..") || path.IsAbs(slashed(name)) || below(path.Clean(name), "..")):
		return doubt("it leaves the working directory")
	}
	inside := below(path.Clean(name), path.Clean(dir))
	if inside != below(fold(path.Clean(slashed(name))), fold(path.Clean(slashed(dir)))) {
		return doubt("that depends on how the file system treats case or backslashes")
	}
	return inside, nil
}

// below takes clean paths.
func below(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}
