package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/tallystick-project/tallystick/trust"
)

// Move copies the log, the queue and the memos to a location that holds no
// ledger, and returns the head that it copied. The log must match a checkpoint
// that store trusts. Spent ids are worked out afresh from the entries.
//
// This ledger stays readable, but refuses every later write, so that the log
// cannot fork. After a failure, repeat Move with the same location.
func (l *Ledger) Move(ctx context.Context, location string, store *trust.Store) (Head, error) {
	to, err := connect(location)
	if err != nil {
		return Head{}, err
	}
	defer to.Close()
	switch err := to.checkVersion(ctx); {
	case err == nil:
		return Head{}, fmt.Errorf("%s: %w", to, ErrExists)
	case !errors.Is(err, ErrNoLedger):
		return Head{}, fmt.Errorf("%s: %w", to, err)
	}
	var copied head
	// The source commits first. A crash between the two commits leaves a source
	// that is closed to writers and no copy, never two live ledgers.
	err = to.create(ctx, func(dst *session) error {
		return l.transact(ctx, func(src *session) error {
			h, err := readHead(ctx, src, l.store.dialect().lockHead)
			if err != nil {
				return err
			}
			if h.moved != "" && h.moved != to.String() {
				return h.inService()
			}
			copied, h.moved = h, to.String()
			copied.moved = ""
			if err := copyLedger(ctx, dst, src, copied, store); err != nil {
				return err
			}
			return src.saveHead(ctx, h, true)
		})
	})
	if err == nil && copied.checkpoint == "" {
		err = ErrExists // made since the check above
	}
	if err != nil {
		return Head{}, fmt.Errorf("moving to %s: %w", to, err)
	}
	return Head{copied.checkpoint, copied.size}, nil
}

func copyLedger(ctx context.Context, dst, src *session, h head, store *trust.Store) error {
	signed, err := tree{}.advance(h, store, storedHashes(ctx, src))
	if err != nil {
		return err
	}
	var rebuilt tree
	var batch []row
	var bytes int
	flush := func() error {
		err := dst.store.insert(ctx, dst, batch)
		if errors.Is(err, ErrSpent) {
			return fmt.Errorf("%w: it logs an authorization twice", ErrCorrupt)
		}
		batch, bytes = batch[:0], 0
		return err
	}
	if err := scan(ctx, src.read, h.size+1, func(policy, object []byte) error {
		o, err := parseEntry(object)
		if err != nil {
			return err
		}
		d, err := newDraft(o, append([]byte(nil), policy...))
		if err != nil {
			return fmt.Errorf("%w: %w", ErrCorrupt, err)
		}
		batch = append(batch, d.place(&rebuilt))
		if bytes += len(object); len(batch) < maxBatch && bytes < maxBatchBytes {
			return nil
		}
		return flush()
	}); err != nil {
		return err
	}
	if err := flush(); err != nil {
		return err
	}
	if rebuilt.edge.Root() != signed.Root {
		return fmt.Errorf("%w: its entries do not match its checkpoint", ErrCorrupt)
	}
	for _, table := range []string{"tallystick_requests", "tallystick_memos"} {
		if err := copyTable(ctx, dst, src, table); err != nil {
			return err
		}
	}
	if err := dst.insertHead(ctx, h.checkpoint); err != nil {
		return err
	}
	return dst.saveHead(ctx, h, false)
}

func copyTable(ctx context.Context, dst, src *session, table string) error {
	return src.read(ctx, `SELECT * FROM `+table, nil, func(rows *sql.Rows) error {
		columns, err := rows.Columns()
		if err != nil {
			return err
		}
		values, into := make([]any, len(columns)), make([]any, len(columns))
		for i := range columns {
			into[i] = &values[i]
		}
		if err := rows.Scan(into...); err != nil {
			return err
		}
		_, err = dst.exec(ctx, `INSERT INTO `+table+` VALUES `+placeholders(len(values)), values...)
		return err
	})
}
