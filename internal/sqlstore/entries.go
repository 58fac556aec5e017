package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// ErrPastCheckpoint means that someone has added rows to the log's table.
var ErrPastCheckpoint = fmt.Errorf("%w: it has entries that its checkpoint does not cover", ErrCorrupt)

// A Row is an entry as it is stored. Only Object is evidence. The rest is derived from it, but for Policy.
type Row struct {
	Index      int64
	ID         string // the authorization of a call or an observation
	Spends     int64  // 1 for a call; 0 is stored as NULL, which is never a duplicate
	Time       int64
	Dispatched bool
	Decision   string
	Tool       string
	Server     string
	Policy     []byte
	Hashes     []byte // its leaf, then the root of each subtree that it completes
	Object     []byte
}

// Insert adds entries. It returns ErrSpent if a call's id is taken.
func (tx *Tx) Insert(ctx context.Context, rows []Row) error {
	return tx.db.dialect.insert(ctx, tx, rows)
}

// Scan visits the entries from start to before end, in order. A row has its Index, Dispatched,
// Policy, Hashes and Object, and lasts until visit returns.
func (r Reader) Scan(ctx context.Context, start, end int64, visit func(*Row) error) error {
	var row Row
	into := []any{&row.Index, (*sql.RawBytes)(&row.Object), &row.Dispatched, (*sql.RawBytes)(&row.Policy), (*sql.RawBytes)(&row.Hashes)}
	return r.scan(ctx, "idx, object, dispatched, policy, hashes", into, &row, start, end, visit)
}

// ScanObjects is like [Reader.Scan], but a row has only its Index and Object.
func (r Reader) ScanObjects(ctx context.Context, start, end int64, visit func(*Row) error) error {
	var row Row
	return r.scan(ctx, "idx, object", []any{&row.Index, (*sql.RawBytes)(&row.Object)}, &row, start, end, visit)
}

func (r Reader) scan(ctx context.Context, columns string, into []any, row *Row, start, end int64, visit func(*Row) error) error {
	// Short queries keep a slow reader from pinning the write-ahead log for a whole export.
	const page = 2048
	query := `SELECT ` + columns + ` FROM tallystick_entries WHERE idx >= $1 AND idx < $2 ORDER BY idx LIMIT $3`
	if start == 0 {
		start = math.MinInt64 // a row that was put before the first must not go unseen
	}
	for count := page; count == page; {
		count = 0
		err := r.stream(ctx, query, []any{start, end, page}, func(rows *sql.Rows) error {
			if err := rows.Scan(into...); err != nil {
				return err
			}
			count++
			start = row.Index + 1
			return visit(row)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// RowsOf returns the Index and Object of each entry with this id, in order.
func (r Reader) RowsOf(ctx context.Context, id string) (found []Row, err error) {
	if id == "" || Label(id, MaxLabel) != id {
		return nil, nil
	}
	err = r.lookup(ctx, `SELECT idx, object FROM tallystick_entries WHERE id = $1`, []any{id}, func(rows *sql.Rows) error {
		var row Row
		err := rows.Scan(&row.Index, &row.Object)
		found = append(found, row)
		return err
	})
	slices.SortFunc(found, func(a, b Row) int { return cmp.Compare(a.Index, b.Index) })
	return found, err
}

// IndexesOf is like [Reader.RowsOf], but reads only the index.
func (r Reader) IndexesOf(ctx context.Context, id string) (indexes []int64, err error) {
	if id == "" || Label(id, MaxLabel) != id {
		return nil, nil
	}
	err = r.lookup(ctx, `SELECT idx FROM tallystick_entries WHERE id = $1`, []any{id}, func(rows *sql.Rows) error {
		var index int64
		err := rows.Scan(&index)
		indexes = append(indexes, index)
		return err
	})
	return indexes, err
}

// Object returns the entry at an index.
func (r Reader) Object(ctx context.Context, index int64) (object []byte, err error) {
	err = r.one(ctx, sql.ErrNoRows, `SELECT object FROM tallystick_entries WHERE idx = $1`, []any{index}, &object)
	return object, err
}

// DispatchedRange returns the range of entries that holds the first dispatched calls from start
// to before end, up to a limit. The range is empty if there are none.
func (r Reader) DispatchedRange(ctx context.Context, start, end int64, limit int) (from, to int64, err error) {
	const query = `SELECT coalesce(min(idx), 0), coalesce(max(idx) + 1, 0) FROM (SELECT idx FROM tallystick_entries
		WHERE spends = 1 AND dispatched AND idx >= $1 AND idx < $2 ORDER BY idx LIMIT $3) AS found`
	err = r.one(ctx, sql.ErrNoRows, query, []any{start, end, limit}, &from, &to)
	return from, to, err
}

// Hashes returns a reader of the tree's stored hashes, which reads each row at most once.
func (r Reader) Hashes(ctx context.Context) tlog.HashReader {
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
			err := r.lookup(ctx, query, missing, func(rows *sql.Rows) error {
				var entry int64
				var hashes []byte
				err := rows.Scan(&entry, &hashes)
				known[entry] = hashes
				return err
			})
			if err != nil {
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
