package observer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/tallystick-project/tallystick/jcs"
)

// checkPath refuses a relative path: the tool may start it from anywhere, and a
// look at the wrong file would contradict an honest call.
func checkPath(path string) error {
	if !filepath.IsAbs(path) {
		return fmt.Errorf(`the file probe needs an absolute path, not %.100q; a rule can add the base, as in '"/srv/" + args.path'`, path)
	}
	return nil
}

// resolveLinks gives one name to a file, whether or not it exists yet.
func resolveLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolveLinks(parent), filepath.Base(path))
	}
	return path
}

func (p *probe) lookAtFile(ctx context.Context) (jcs.Value, error) {
	type answer struct {
		seen jcs.Value
		err  error
	}
	done := make(chan answer, 1)
	go func() { // a system call on a dead network share cannot be interrupted
		seen, err := p.hashFile(ctx)
		done <- answer{seen, err}
	}()
	select {
	case a := <-done:
		return a.seen, a.err
	case <-ctx.Done():
		return jcs.Value{}, ctx.Err()
	}
}

func (p *probe) hashFile(ctx context.Context) (jcs.Value, error) {
	info, err := os.Stat(p.location)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return withoutContent(false)
	case err != nil:
		return jcs.Value{}, err
	case info.IsDir():
		return withoutContent(true)
	case !info.Mode().IsRegular():
		return jcs.Value{}, fmt.Errorf("%s is a pipe, socket or device, and is not read", p.location)
	case info.Size() > p.MaxSize:
		return jcs.Value{}, p.tooLarge()
	}
	file, err := os.OpenFile(p.location, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may be a pipe by now
	if err != nil {
		return jcs.Value{}, err
	}
	defer file.Close()
	if opened, err := file.Stat(); err != nil || !opened.Mode().IsRegular() {
		return jcs.Value{}, fmt.Errorf("%s was replaced while it was being opened", p.location)
	}
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // ends the copy
	hash := sha256.New()
	size, err := io.Copy(hash, io.LimitReader(file, p.MaxSize+1))
	if size > p.MaxSize {
		err = p.tooLarge()
	}
	return fileState(true, jcs.Int(size), jcs.String(hex.EncodeToString(hash.Sum(nil)))), err
}

// withoutContent gives nulls, not absent members, so that comparing them is
// false and not undecidable: a file that was never written is a contradiction.
func withoutContent(exists bool) (jcs.Value, error) { return fileState(exists, null(), null()), nil }

func fileState(exists bool, size, sum jcs.Value) jcs.Value {
	return jcs.Object(jcs.M("exists", jcs.Bool(exists)), jcs.M("size", size), jcs.M("sha256", sum))
}

func null() jcs.Value {
	v, _ := jcs.Parse([]byte("null"))
	return v
}
