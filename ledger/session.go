package ledger

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
)

// A session is the connection that writes, with its prepared statements.
type session struct {
	store      store
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

func (s *session) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt := s.statements[query]; stmt != nil {
		return stmt, nil
	}
	stmt, err := s.conn.PrepareContext(ctx, query)
	if err == nil {
		s.statements[query] = stmt
	}
	return stmt, err
}

// exec runs a statement and reports whether it changed a row.
func (s *session) exec(ctx context.Context, query string, args ...any) (changed bool, err error) {
	ctx, cancel := s.store.bound(ctx)
	defer cancel()
	stmt, err := s.statement(ctx, query)
	if err != nil {
		return false, err
	}
	result, err := stmt.ExecContext(ctx, args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// change runs a statement, and returns refusal if it changed no row.
func (s *session) change(ctx context.Context, refusal error, query string, args ...any) error {
	changed, err := s.exec(ctx, query, args...)
	if err == nil && !changed {
		return refusal
	}
	return err
}

func (s *session) execIfAny(ctx context.Context, query string) (err error) {
	if query != "" {
		_, err = s.exec(ctx, query)
	}
	return err
}

func (s *session) read(ctx context.Context, query string, args []any, each func(*sql.Rows) error) error {
	ctx, cancel := s.store.bound(ctx)
	defer cancel()
	stmt, err := s.statement(ctx, query)
	if err != nil {
		return err
	}
	rows, err := stmt.QueryContext(ctx, args...)
	if err != nil {
		return err
	}
	return drain(rows, each)
}

// write runs change in a transaction that excludes every other writer, and
// stores what it did to the head.
func (l *Ledger) write(ctx context.Context, change func(*session, *head) error) error {
	var queueChanged bool
	err := l.transact(ctx, func(s *session) error {
		before, err := readHead(ctx, s, l.store.dialect().lockHead)
		if err != nil {
			return err
		}
		if err := before.inService(); err != nil {
			return err
		}
		h := before
		if err := change(s, &h); err != nil || h == before {
			return err
		}
		queueChanged = h.queue != before.queue
		return s.saveHead(ctx, h, queueChanged)
	})
	if queueChanged {
		l.watch.poke()
	}
	return err
}

func (s *session) insertHead(ctx context.Context, checkpoint string) error {
	_, err := s.exec(ctx, `INSERT INTO tallystick_head (version, size, checkpoint) VALUES ($1, 0, $2)`, schemaVersion, checkpoint)
	return err
}

func (s *session) saveHead(ctx context.Context, h head, notify bool) error {
	_, err := s.exec(ctx, `UPDATE tallystick_head SET size = $1, checkpoint = $2, sealed = $3, queue = $4, answers = $5, moved = $6`,
		h.size, h.checkpoint, h.sealed, h.queue, h.answers, h.moved)
	if err != nil || !notify {
		return err
	}
	return s.execIfAny(ctx, s.store.dialect().notify)
}

// transact runs body in a transaction, which is durable if it returns nil.
// A crash before the commit leaves nothing, and one during it all or nothing.
func (l *Ledger) transact(ctx context.Context, body func(*session) error) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if l.life.Err() != nil {
		return ErrClosed
	}
	reused := l.session != nil
	err := l.begin(ctx)
	if err != nil && reused && !errors.Is(err, ErrBusy) {
		err = l.begin(ctx) // the database may have restarted since the last write
	}
	if err != nil {
		return err
	}
	err = ownTimeout(ctx, body(l.session))
	// From here on, the caller's giving up must not leave the outcome in doubt.
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		if _, failed := l.session.exec(ctx, "ROLLBACK"); failed != nil {
			l.dropSession()
		}
		return err
	}
	if _, err := l.session.exec(ctx, "COMMIT"); err != nil {
		l.dropSession()
		return fmt.Errorf("%w: %w", ErrUncertain, ownTimeout(ctx, err))
	}
	return nil
}

// ownTimeout keeps the store's deadline from passing for the caller's.
func ownTimeout(ctx context.Context, err error) error {
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return fmt.Errorf("%w: the database did not answer in time", ErrBusy)
	}
	return err
}

func (l *Ledger) begin(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			err = ownTimeout(ctx, err)
			l.dropSession()
		}
	}()
	if l.session == nil {
		conn, err := l.db.Conn(ctx)
		if err != nil {
			return err
		}
		l.session = &session{l.store, conn, map[string]*sql.Stmt{}}
		if _, err := l.session.exec(ctx, l.store.dialect().setup); err != nil {
			return err
		}
	}
	return l.store.begin(ctx, l.session)
}

// dropSession closes the connection, which ends any transaction on it.
func (l *Ledger) dropSession() {
	if s := l.session; s != nil {
		for _, stmt := range s.statements {
			_ = stmt.Close()
		}
		_ = s.conn.Raw(func(any) error { return driver.ErrBadConn }) // keeps it out of the pool
		l.session = nil
	}
}
