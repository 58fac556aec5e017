package ledger

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/trust"
)

var errPastCheckpoint = fmt.Errorf("%w: it has entries that its checkpoint does not cover", ErrCorrupt)

// A tree is a head whose signature and hashes have been checked. New heads are
// computed from this alone, so an edit to the database is never signed over.
type tree struct {
	evidence.Checkpoint
	note string
	edge evidence.Frontier
}

// advance returns the tree of a stored head, which must be signed by a trusted
// executor and extend t. Every head extends the zero tree.
func (t tree) advance(h head, store *trust.Store, hashes tlog.HashReader) (tree, error) {
	if t.note != "" && h.checkpoint == t.note && h.size == t.Size {
		return t, nil
	}
	next, _, err := evidence.OpenCheckpoint(h.checkpoint, store)
	switch {
	case err != nil:
		return tree{}, fmt.Errorf("%w: %w", ErrUntrusted, err)
	case next.Size != h.size:
		return tree{}, fmt.Errorf("%w: it claims %d entries, and its checkpoint %d", ErrCorrupt, h.size, next.Size)
	case t.note != "" && next.Origin != t.Origin:
		return tree{}, fmt.Errorf("%w: another log has taken its place", ErrCorrupt)
	}
	if err := checkExtends(next, t.Size, t.Root, hashes); err != nil {
		return tree{}, err
	}
	edge, err := evidence.LoadFrontier(next.Size, hashes)
	if err == nil && edge.Root() != next.Root {
		err = fmt.Errorf("%w: its hashes do not match its checkpoint", ErrCorrupt)
	}
	return tree{next, h.checkpoint, edge}, err
}

// checkExtends proves that the first size entries under c have this root.
func checkExtends(c evidence.Checkpoint, size int64, root tlog.Hash, hashes tlog.HashReader) error {
	if size == 0 {
		return nil
	}
	if c.Size < size {
		return fmt.Errorf("%w: it has shrunk from %d entries to %d", ErrCorrupt, size, c.Size)
	}
	proof, err := tlog.ProveTree(c.Size, size, hashes)
	if err == nil && tlog.CheckTree(proof, c.Size, c.Root, size, root) != nil {
		err = fmt.Errorf("%w: its first %d entries are not the ones that were signed", ErrCorrupt, size)
	}
	return err
}

// add appends a leaf, and gives the row its place and its hashes.
func (t *tree) add(leaf tlog.Hash, r *row) {
	r.index, r.hashes = t.edge.Size(), nil
	for _, hash := range t.edge.Append(leaf) {
		r.hashes = append(r.hashes, hash[:]...)
	}
}

// sign brings the checkpoint up to the edge.
func (t *tree) sign(executor *trust.Signer) (err error) {
	t.Size, t.Root = t.edge.Size(), t.edge.Root()
	t.note, err = t.Sign(executor)
	return err
}

// storedHashes reads the tree's hashes, each row at most once. An entry's row
// holds its leaf, then the root of each subtree that it completes.
func storedHashes(ctx context.Context, from reader) tlog.HashReader {
	known := map[int64][]byte{}
	locate := func(stored int64) (entry int64, offset int) {
		level, n := tlog.SplitStoredHashIndex(stored)
		return (n+1)<<level - 1, level * tlog.HashSize
	}
	return tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		var missing []any
		for _, stored := range indexes {
			if entry, _ := locate(stored); known[entry] == nil && !slices.Contains(missing, any(entry)) {
				missing = append(missing, entry)
			}
		}
		if len(missing) > 0 {
			query := `SELECT idx, hashes FROM tallystick_entries WHERE idx IN ` + placeholders(len(missing))
			if err := from.read(ctx, query, missing, func(rows *sql.Rows) error {
				var entry int64
				var hashes []byte
				err := rows.Scan(&entry, &hashes)
				known[entry] = hashes
				return err
			}); err != nil {
				return nil, err
			}
		}
		hashes := make([]tlog.Hash, len(indexes))
		for i, stored := range indexes {
			entry, offset := locate(stored)
			if len(known[entry]) < offset+tlog.HashSize {
				return nil, fmt.Errorf("%w: entry %d is missing or damaged", ErrCorrupt, entry)
			}
			copy(hashes[i][:], known[entry][offset:])
		}
		return hashes, nil
	})
}
