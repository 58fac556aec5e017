package ledger

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"io"
	"math"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/evidence"
)

// A Head is the ledger's latest checkpoint, as stored. To check it, use
// [evidence.OpenCheckpoint].
type Head struct {
	Checkpoint string // a signed note
	Size       int64
}

// Head returns the latest checkpoint.
func (l *Ledger) Head(ctx context.Context) (Head, error) {
	h, err := readHead(ctx, l, "")
	return Head{h.checkpoint, h.size}, err
}

// snapshot returns the head and the end of the entries at one instant. Entries
// never change, so these fix a view of the log with no transaction held open.
func (l *Ledger) snapshot(ctx context.Context) (h head, end int64, err error) {
	err = readOne(ctx, l, `SELECT size, checkpoint, moved, (SELECT coalesce(max(idx), -1) + 1 FROM tallystick_entries) FROM tallystick_head`, nil,
		&h.size, &h.checkpoint, &h.moved, &end)
	return h, end, headError(err)
}

// scan calls each with the entries before end, in order. Its arguments last
// until it returns. Short queries keep a slow reader from pinning the
// write-ahead log for a whole export.
func scan(ctx context.Context, read readFunc, end int64, each func(policy, object []byte) error) error {
	const page = 2048
	for last, count := int64(math.MinInt64), page; count == page; {
		count = 0
		var policy, object sql.RawBytes
		err := read(ctx, `SELECT idx, policy, object FROM tallystick_entries WHERE idx > $1 AND idx < $2 ORDER BY idx LIMIT $3`,
			[]any{last, end, page}, func(rows *sql.Rows) error {
				if err := rows.Scan(&last, &policy, &object); err != nil {
					return err
				}
				count++
				return each(policy, object)
			})
		if err != nil {
			return err
		}
	}
	return nil
}

func parseEntry(object []byte) (evidence.Object, error) {
	o, err := evidence.ParseObject(object)
	switch {
	case err != nil:
		return o, fmt.Errorf("%w: an entry cannot be read: %w", ErrCorrupt, err)
	case o.Log == nil:
		return o, fmt.Errorf("%w: an entry has no position", ErrCorrupt)
	}
	return o, nil
}

// ExportOptions say what an export leaves out.
type ExportOptions struct {
	// Withhold replaces arguments, declarations and observations by their digests.
	Withhold bool
}

// An exporter writes evidence as JSON Lines.
type exporter struct {
	*bufio.Writer
	ExportOptions
}

func newExporter(w io.Writer, options ExportOptions) exporter {
	return exporter{bufio.NewWriterSize(w, 64<<10), options}
}

func (e exporter) line(object []byte) error {
	_, _ = e.Write(object) // the error stays, and WriteByte returns it
	return e.WriteByte('\n')
}

func (e exporter) entry(o evidence.Object) error {
	if e.Withhold {
		o = o.Withhold()
	}
	return e.line(o.AppendJSON(e.AvailableBuffer()))
}

func (e exporter) finish(checkpoint string) error {
	if err := e.line(evidence.Object{Checkpoint: checkpoint}.AppendJSON(nil)); err != nil {
		return err
	}
	return e.Flush()
}

// Export writes the whole log as it stood when the call began, and then its
// checkpoint. Writers are not held up. It checks nothing, so that a verifier
// sees what is really stored.
func (l *Ledger) Export(ctx context.Context, w io.Writer, options ExportOptions) error {
	h, end, err := l.snapshot(ctx)
	if err != nil {
		return err
	}
	out := newExporter(w, options)
	if err := scan(ctx, l.stream, end, func(_, object []byte) error {
		if !options.Withhold {
			return out.line(object)
		}
		o, err := parseEntry(object)
		if err != nil {
			return err
		}
		return out.entry(o)
	}); err != nil {
		return err
	}
	return out.finish(h.checkpoint)
}

// Extract writes these calls and their observations, each with a proof of
// inclusion, and then the checkpoint. It leaves out TRACE records, which name
// other calls. If an id is not there, it writes nothing and returns ErrNotFound.
func (l *Ledger) Extract(ctx context.Context, w io.Writer, options ExportOptions, ids ...string) error {
	h, err := readHead(ctx, l, "")
	if err != nil {
		return err
	}
	var indexes []int64
	for _, id := range ids {
		found, err := l.locate(ctx, id, h.size)
		if err != nil {
			return err
		}
		indexes = append(indexes, found...)
	}
	slices.Sort(indexes)
	out, hashes := newExporter(w, options), storedHashes(ctx, l)
	for _, index := range slices.Compact(indexes) {
		o, err := l.entry(ctx, index)
		if err != nil {
			return err
		}
		if o.Log.Proof, err = tlog.ProveRecord(h.size, index, hashes); err != nil {
			return err
		}
		if err := out.entry(o); err != nil {
			return err
		}
	}
	return out.finish(h.checkpoint)
}

// Entries returns a call and its observations in the order logged, unverified,
// or ErrNotFound.
func (l *Ledger) Entries(ctx context.Context, id string) (entries []evidence.Object, err error) {
	err = l.byID(ctx, "object", id, func(rows *sql.Rows) error {
		var object []byte
		if err := rows.Scan(&object); err != nil {
			return err
		}
		o, err := parseEntry(object)
		entries = append(entries, o)
		return err
	})
	if err != nil {
		return nil, err
	} else if entries == nil {
		return nil, errNoCall(id)
	}
	slices.SortFunc(entries, func(a, b evidence.Object) int { return cmp.Compare(a.Log.Index, b.Log.Index) })
	return entries, nil
}

// locate returns the indexes, below end, of the entries with this id.
func (l *Ledger) locate(ctx context.Context, id string, end int64) (indexes []int64, err error) {
	err = l.byID(ctx, "idx", id, func(rows *sql.Rows) error {
		var index int64
		err := rows.Scan(&index)
		if index < end {
			indexes = append(indexes, index)
		}
		return err
	})
	if err == nil && indexes == nil {
		err = errNoCall(id)
	}
	return indexes, err
}

func (l *Ledger) byID(ctx context.Context, column, id string, each func(*sql.Rows) error) error {
	if !storable(id) {
		return nil
	}
	return l.read(ctx, `SELECT `+column+` FROM tallystick_entries WHERE id = $1`, []any{id}, each)
}

func errNoCall(id string) error { return fmt.Errorf("call %q is %w", label(id, maxLabel), ErrNotFound) }

func (l *Ledger) entry(ctx context.Context, index int64) (evidence.Object, error) {
	var object []byte
	if err := readOne(ctx, l, `SELECT object FROM tallystick_entries WHERE idx = $1`, []any{index}, &object); err != nil {
		return evidence.Object{}, err
	}
	return parseEntry(object)
}
