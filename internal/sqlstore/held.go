package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tallystick-project/tallystick/internal/lockedfile"
)

// heldFiles are a SQLite database, its write-ahead log and its index, while a writer is open.
// SQLite deletes the last two only when no connection is left, and these keep one. So if either goes, something else took it.
type heldFiles struct {
	connection *sql.DB
	paths      []string
	files      []fs.FileInfo
	release    func()
}

func holdFiles(ctx context.Context, connector driver.Connector, path string) (*heldFiles, error) {
	h := &heldFiles{connection: sql.OpenDB(connector), paths: []string{path, path + "-wal", path + "-shm"}}
	if target, err := filepath.EvalSymlinks(path); err == nil { // SQLite puts the others beside the file itself
		h.paths = []string{target, target + "-wal", target + "-shm"}
	}
	// The first read opens all three.
	if _, err := h.connection.ExecContext(ctx, "PRAGMA schema_version"); err != nil {
		return nil, errors.Join(err, h.connection.Close())
	}
	for _, path := range h.paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, errors.Join(err, h.connection.Close())
		}
		h.files = append(h.files, info)
	}
	h.release = lockedfile.Register(h.files...)
	return h, nil
}

// check refuses a commit that no other process would see. With no files held, there is nothing to check.
func (h *heldFiles) check() error {
	if h == nil {
		return nil
	}
	for i := 1; i < len(h.paths); i++ { // the database itself is checked for readers too
		if err := checkInPlace(h.paths[i], h.files[i]); err != nil {
			return err
		}
	}
	return nil
}

func (h *heldFiles) close() error {
	if h == nil {
		return nil
	}
	defer h.release()
	return h.connection.Close()
}

func checkInPlace(path string, opened fs.FileInfo) error {
	now, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(opened, now) {
		return fmt.Errorf("%w: its file %s was removed or replaced while in use", ErrCorrupt, filepath.Base(path))
	}
	return err
}
