package ledger

import (
	"bufio"
	"context"
	"io"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/sqlstore"
)

// ExportOptions say what an export leaves out.
type ExportOptions struct {
	// Withhold replaces arguments, declarations and observations by their digests.
	Withhold bool
}

const exportBuffer = 64 << 10

// Export writes the whole log as it stood when the call began, and then its
// checkpoint. Writers are not held up. It checks nothing, so that a verifier
// sees what is really stored.
func (l *Ledger) Export(ctx context.Context, w io.Writer, options ExportOptions) error {
	head, end, err := l.db.Snapshot(ctx)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, exportBuffer)
	err = l.db.ScanObjects(ctx, 0, end, func(row *sqlstore.Row) error {
		if !options.Withhold {
			_, _ = out.Write(row.Object) // the error stays, and WriteByte returns it
			return out.WriteByte('\n')
		}
		o, err := parseEntry(row.Object)
		if err != nil {
			return err
		}
		return options.write(out, o)
	})
	if err != nil {
		return err
	}
	if err := options.write(out, evidence.Object{Checkpoint: head.Checkpoint}); err != nil {
		return err
	}
	return out.Flush()
}

// Extract writes these calls and their observations, each with a proof of
// inclusion, and then the checkpoint. It leaves out TRACE records, which name
// other calls. If an id is not there, it writes nothing and returns ErrNotFound.
func (l *Ledger) Extract(ctx context.Context, w io.Writer, options ExportOptions, ids ...string) error {
	head, err := l.db.Head(ctx)
	if err != nil {
		return err
	}
	var indexes []int64
	for _, id := range ids {
		found, err := l.db.IndexesOf(ctx, id)
		if err != nil {
			return err
		}
		found = slices.DeleteFunc(found, func(index int64) bool { return index >= head.Size })
		if len(found) == 0 {
			return errNoCall(id)
		}
		indexes = append(indexes, found...)
	}
	slices.Sort(indexes)
	out := bufio.NewWriterSize(w, exportBuffer)
	hashes := l.db.Hashes(ctx)
	for _, index := range slices.Compact(indexes) {
		o, err := l.entry(ctx, index)
		if err != nil {
			return err
		}
		if o.Log.Proof, err = tlog.ProveRecord(head.Size, index, hashes); err != nil {
			return err
		}
		if err := options.write(out, o); err != nil {
			return err
		}
	}
	if err := options.write(out, evidence.Object{Checkpoint: head.Checkpoint}); err != nil {
		return err
	}
	return out.Flush()
}

// write writes one line of an export.
func (options ExportOptions) write(out *bufio.Writer, o evidence.Object) error {
	if options.Withhold {
		o = o.Withhold()
	}
	_, err := out.Write(append(o.AppendJSON(out.AvailableBuffer()), '\n'))
	return err
}
