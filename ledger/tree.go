package ledger

import (
	"context"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/merklelog"
	"github.com/tallystick-project/tallystick/internal/sqlstore"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

// A tree is a head whose signature and hashes have been checked. New heads are
// computed from this alone, so an edit to the database is never signed over.
type tree struct {
	merklelog.Checkpoint
	note string
	edge merklelog.Frontier
}

// advance returns the tree of a stored head, which must be signed by a trusted
// executor and extend t. Every head extends the zero tree.
func (t tree) advance(h sqlstore.Head, store *trust.Store, hashes tlog.HashReader) (tree, error) {
	if t.note != "" && h.Checkpoint == t.note && h.Size == t.Size {
		return t, nil
	}
	next, _, err := merklelog.OpenCheckpoint(h.Checkpoint, store)
	switch {
	case err != nil:
		return tree{}, fmt.Errorf("%w: %w", ErrUntrusted, err)
	case next.Size != h.Size:
		return tree{}, fmt.Errorf("%w: it claims %d entries, and its checkpoint %d", ErrCorrupt, h.Size, next.Size)
	case t.note != "" && next.Origin != t.Origin:
		return tree{}, fmt.Errorf("%w: another log has taken its place", ErrCorrupt)
	}
	if err := checkExtends(next, t.Size, t.Root, hashes); err != nil {
		return tree{}, err
	}
	edge, err := merklelog.LoadFrontier(next.Size, hashes)
	if err != nil {
		return tree{}, err
	}
	if edge.Root() != next.Root {
		return tree{}, fmt.Errorf("%w: its hashes do not match its checkpoint", ErrCorrupt)
	}
	return tree{Checkpoint: next, note: h.Checkpoint, edge: edge}, nil
}

// checkExtends proves that the first size entries under c have this root.
func checkExtends(c merklelog.Checkpoint, size int64, root tlog.Hash, hashes tlog.HashReader) error {
	if size == 0 {
		return nil
	}
	if c.Size < size {
		return fmt.Errorf("%w: it has shrunk from %d entries to %d", ErrCorrupt, size, c.Size)
	}
	proof, err := tlog.ProveTree(c.Size, size, hashes)
	if err != nil {
		return err
	}
	if tlog.CheckTree(proof, c.Size, c.Root, size, root) != nil {
		return fmt.Errorf("%w: its first %d entries are not the ones that were signed", ErrCorrupt, size)
	}
	return nil
}

// sign brings the checkpoint up to the edge, and puts it in the head.
func (t *tree) sign(executor *trust.Signer, head *sqlstore.Head) (err error) {
	t.Size = t.edge.Size()
	t.Root = t.edge.Root()
	t.note, err = t.Sign(executor)
	head.Size = t.Size
	head.Checkpoint = t.note
	return err
}

// ProveDispatched visits the dispatched calls among the entries from start to before end, each
// with the policy that decided it. Only if it returns nil are they proved to be under the checkpoint.
func (w *Writer) ProveDispatched(ctx context.Context, start, end int64, visit func(*evidence.Call, jcs.Digest)) error {
	head, err := w.db.Head(ctx)
	if err != nil {
		return err
	}
	hashes := w.db.Hashes(ctx)
	signed, err := tree{}.advance(head, w.keys.Load().store, hashes)
	if err != nil {
		return err
	}
	edge, err := merklelog.LoadFrontier(start, hashes)
	if err != nil {
		return err
	}
	err = w.db.Scan(ctx, start, end, func(row *sqlstore.Row) error {
		if !row.Dispatched {
			var leaf tlog.Hash
			copy(leaf[:], row.Hashes)
			edge.Append(leaf)
			return nil
		}
		o, err := parseEntry(row.Object)
		if err != nil {
			return err
		}
		if !o.Log.Dispatched {
			return fmt.Errorf("%w: its index misdescribes entry %d", ErrCorrupt, edge.Size())
		}
		edge.Append(o.Leaf())
		var policy jcs.Digest
		copy(policy[:], row.Policy)
		visit(o.Call(), policy)
		return nil
	})
	if err != nil {
		return err
	}
	return checkExtends(signed.Checkpoint, end, edge.Root(), hashes)
}
