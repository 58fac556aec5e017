// Package lockedfile keeps this process from opening a file on which it holds POSIX locks.
//
// Closing any descriptor of such a file releases them all. SQLite would not notice, and
// another process could then delete the write-ahead log under it. An agent chooses the paths that a probe reads.
package lockedfile

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
)

var registry struct {
	sync.Mutex
	locked []*[]fs.FileInfo
	kept   []*os.File // opened by mistake, and so never closed
}

// Register notes that these files are locked, until release is called.
func Register(files ...fs.FileInfo) (release func()) {
	registry.Lock()
	defer registry.Unlock()
	registry.locked = append(registry.locked, &files)
	return func() {
		registry.Lock()
		defer registry.Unlock()
		registry.locked = slices.DeleteFunc(registry.locked, func(other *[]fs.FileInfo) bool { return other == &files })
	}
}

func isLocked(info fs.FileInfo) bool {
	registry.Lock()
	defer registry.Unlock()
	for _, files := range registry.locked {
		if slices.ContainsFunc(*files, func(locked fs.FileInfo) bool { return os.SameFile(locked, info) }) {
			return true
		}
	}
	return false
}

// A Folder is an [os.Root], or [Anywhere].
type Folder interface {
	Stat(name string) (fs.FileInfo, error)
	OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error)
}

// Anywhere is the whole file system.
type Anywhere struct{}

// Stat is [os.Stat].
func (Anywhere) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

// OpenFile is [os.OpenFile].
func (Anywhere) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(name, flag, perm)
}

// Open opens a file in a folder, unless it is a locked one, by whatever name or link.
func Open(folder Folder, name string, flag int) (*os.File, error) {
	refusal := fmt.Errorf("%s is a file of the ledger, and is not read", name)
	if info, err := folder.Stat(name); err == nil && isLocked(info) {
		return nil, refusal
	}
	file, err := folder.OpenFile(name, flag, 0)
	if err != nil {
		return nil, err
	}
	// A link may have been changed since the check above.
	if info, err := file.Stat(); err != nil || isLocked(info) {
		registry.Lock()
		defer registry.Unlock()
		registry.kept = append(registry.kept, file)
		return nil, refusal
	}
	return file, nil
}
