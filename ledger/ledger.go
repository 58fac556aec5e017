// Package ledger is the durable log of evidence, and the queue of calls that
// wait for a person, on SQLite or PostgreSQL.
//
// Entries form a Merkle tree whose head is signed at every commit. Logging a
// call spends its authorization id in the same transaction, so a call that is
// dispatched only after [Writer.Append] succeeds runs at most once. Any number
// of processes may share a ledger.
//
// Reading proves nothing: to trust what a ledger holds, give its export to an
// [evidence.Verifier]. docs/ledger.md specifies the format.
package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
)

// Errors of the log. Test for them with [errors.Is].
var (
	ErrNoLedger  = errors.New("no ledger has been written there yet")
	ErrExists    = errors.New("a ledger is there already")
	ErrNotFound  = errors.New("not in the ledger")
	ErrSpent     = errors.New("the authorization has already been used")
	ErrRepeat    = errors.New("the key has already been used")
	ErrBusy      = errors.New("the ledger is busy")
	ErrUncertain = errors.New("the commit failed, and may or may not have been stored")
	ErrCorrupt   = errors.New("the ledger has been altered")
	ErrUntrusted = errors.New("nothing vouches for the ledger")
	ErrNewer     = errors.New("the ledger was written by a newer version")
	ErrMoved     = errors.New("the ledger has moved")
	ErrClosed    = errors.New("the ledger is closed")
)

// A Ledger reads the log and answers requests for approval. It holds no key.
// It is safe for concurrent use.
type Ledger struct {
	store      store
	db         *sql.DB
	statements sync.Map // of db, by their text, which never holds a value

	turn    chan struct{} // held for the length of a write transaction
	session *session      // the connection that writes; guarded by turn
	watch   watcher

	life    context.Context // ends at Close
	end     context.CancelFunc
	workers sync.WaitGroup
}

// Open opens the ledger at location, which is the path of a SQLite file or a
// postgres:// URL. It never creates one.
func Open(ctx context.Context, location string) (*Ledger, error) {
	l, err := connect(location)
	if err != nil {
		return nil, err
	}
	if err := l.checkVersion(ctx); err != nil {
		return nil, l.abandon(err)
	}
	return l, nil
}

// IsPostgres reports whether a location is a PostgreSQL URL.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// connect prepares to reach a location, without touching it.
func connect(location string) (*Ledger, error) {
	var s store
	var err error
	switch {
	case IsPostgres(location):
		s, err = newPostgres(location)
	case location == "", strings.Contains(location, ":/") && strings.Contains(location, "@"),
		strings.Contains(location, "://"), strings.Contains(location, "password="):
		// The location is not quoted, as it may hold a password.
		err = errors.New("a ledger's location is a file path, or a URL that starts with postgres://")
	default:
		s, err = newSQLite(location)
	}
	if err != nil {
		return nil, err
	}
	l := &Ledger{store: s, db: sql.OpenDB(s), turn: make(chan struct{}, 1)}
	l.db.SetMaxOpenConns(maxConnections)
	l.db.SetMaxIdleConns(maxConnections)
	l.watch.wake = make(chan struct{}, 1)
	l.life, l.end = context.WithCancel(context.Background())
	return l, nil
}

// abandon closes a ledger that failed to open, and names it in the error.
func (l *Ledger) abandon(err error) error {
	_ = l.Close()
	return fmt.Errorf("ledger %s: %w", l, err)
}

func (l *Ledger) checkVersion(ctx context.Context) error {
	if err := l.store.find(ctx, l.db); err != nil {
		return err
	}
	var version int
	err := l.db.QueryRowContext(ctx, `SELECT version FROM tallystick_head`).Scan(&version)
	switch {
	case err != nil:
		return headError(err)
	case version > schemaVersion:
		return fmt.Errorf("%w: its schema is %d, and this version knows %d", ErrNewer, version, schemaVersion)
	}
	return nil
}

// String returns the ledger's location, without any password.
func (l *Ledger) String() string { return l.store.String() }

// Ping reports whether the ledger can be reached, and is still in service.
func (l *Ledger) Ping(ctx context.Context) error {
	h, err := readHead(ctx, l, "")
	if err != nil {
		return err
	}
	return h.inService()
}

// Ping reports whether an append would be taken now. It goes through a commit that changes nothing.
func (w *Writer) Ping(ctx context.Context) error {
	return w.submit(ctx, &job{first: func(ctx context.Context, s *session, _ *head) error {
		_, err := s.exec(ctx, `UPDATE tallystick_head SET size = size WHERE false`) // only a write finds out a read-only file
		return err
	}})
}

// Close lets a commit in progress finish, and fails what has not begun.
func (l *Ledger) Close() error {
	l.watch.mu.Lock() // so that the watcher does not start after this
	l.end()
	l.watch.mu.Unlock()
	l.workers.Wait()
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	l.dropSession()
	return l.db.Close()
}
