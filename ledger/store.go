package ledger

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	schemaVersion  = 1
	maxConnections = 6
	lockTimeout    = 10 * time.Second // the longest wait for another writer
	maxLabel       = 256              // bytes of an id, a tool or a server in an index
)

// A store is what differs between SQLite and PostgreSQL. Both run the rest of
// the package's SQL as it is written.
type store interface {
	driver.Connector
	fmt.Stringer
	dialect() dialect
	// find returns ErrNoLedger if the tables are yet to be made.
	find(context.Context, querier) error
	// prepare makes a place for a ledger that is absent or of this version.
	prepare(context.Context, *sql.DB) error
	// begin starts a write transaction. Every statement in it runs under the
	// context that bound returns.
	begin(context.Context, *session) error
	bound(context.Context) (context.Context, context.CancelFunc)
	// insert adds entries. It returns ErrSpent if a call's id is taken.
	insert(context.Context, *session, []row) error
	// listen calls wake when the queue may have changed, until ctx ends.
	listen(ctx context.Context, wake func())
}

// A dialect holds the words on which the stores disagree.
type dialect struct {
	types      []string      // pairs: a column type in the schema, and its name here
	setup      string        // run once on the connection that writes
	lockSchema string        // makes concurrent first uses take turns
	lockHead   string        // ends the query that makes writers take turns
	notify     string        // wakes listeners at commit
	like       string        // LIKE, ignoring case
	poll       time.Duration // how often waiters look for a change
}

// schema is described in docs/ledger.md. Wide columns come last, so that
// SQLite reads the others without following a chain of overflow pages.
const schema = `
CREATE TABLE tallystick_head (
	version    BIGINT PRIMARY KEY,
	size       BIGINT NOT NULL,
	checkpoint TEXT NOT NULL,
	sealed     BIGINT NOT NULL DEFAULT 0,
	queue      BIGINT NOT NULL DEFAULT 0,
	answers    BIGINT NOT NULL DEFAULT 0,
	moved      TEXT NOT NULL DEFAULT '');
CREATE TABLE tallystick_entries (
	idx        BIGINT PRIMARY KEY,
	id         TEXT,
	spends     BIGINT,
	time       BIGINT NOT NULL,
	dispatched BOOLEAN NOT NULL,
	decision   TEXT NOT NULL,
	tool       TEXT NOT NULL,
	server     TEXT NOT NULL,
	policy     BLOB,
	hashes     BLOB NOT NULL,
	object     TEXT NOT NULL);
CREATE UNIQUE INDEX tallystick_spent ON tallystick_entries (id, spends);
CREATE INDEX tallystick_calls ON tallystick_entries (idx, spends, time, dispatched, decision, tool, server, id) WHERE spends = 1;
CREATE TABLE tallystick_requests (
	seq     BIGINT PRIMARY KEY,
	id      TEXT NOT NULL UNIQUE,
	key     BLOB NOT NULL UNIQUE,
	created BIGINT NOT NULL,
	expires BIGINT NOT NULL,
	size    BIGINT NOT NULL,
	server  TEXT NOT NULL,
	tool    TEXT NOT NULL,
	impact  TEXT NOT NULL,
	preview TEXT NOT NULL,
	answer  TEXT NOT NULL,
	reason  TEXT NOT NULL,
	object  TEXT NOT NULL);
CREATE INDEX tallystick_requests_expiry ON tallystick_requests (expires);
CREATE INDEX tallystick_requests_size ON tallystick_requests (size);
CREATE TABLE tallystick_memos (
	key     BLOB PRIMARY KEY,
	expires BIGINT NOT NULL,
	value   BLOB);
CREATE INDEX tallystick_memos_expiry ON tallystick_memos (expires)`

// create makes the tables, and then calls fill to finish the same transaction.
// It does neither if another process got there first.
func (l *Ledger) create(ctx context.Context, fill func(*session) error) error {
	if err := l.store.prepare(ctx, l.db); err != nil {
		return err
	}
	return l.transact(ctx, func(s *session) error {
		d := l.store.dialect()
		if err := s.execIfAny(ctx, d.lockSchema); err != nil {
			return err
		}
		if err := l.store.find(ctx, s.conn); !errors.Is(err, ErrNoLedger) {
			return err
		}
		for statement := range strings.SplitSeq(strings.NewReplacer(d.types...).Replace(schema), ";") {
			if _, err := s.exec(ctx, statement); err != nil {
				return err
			}
		}
		return fill(s)
	})
}

// A head is the one row that every write locks.
type head struct {
	size       int64
	checkpoint string
	sealed     int64  // TRACE records cover every dispatched call before this entry
	queue      int64  // counts changes to the queue
	answers    int64  // counts those that a waiting caller cares about
	moved      string // where the ledger went
}

func readHead(ctx context.Context, r reader, lock string) (h head, err error) {
	var version int
	err = readOne(ctx, r, `SELECT version, size, checkpoint, sealed, queue, answers, moved FROM tallystick_head`+lock, nil,
		&version, &h.size, &h.checkpoint, &h.sealed, &h.queue, &h.answers, &h.moved)
	if version > schemaVersion {
		return h, ErrNewer
	}
	return h, headError(err)
}

func headError(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("%w: its checkpoint is missing", ErrCorrupt)
	}
	return err
}

func (h head) inService() error {
	if h.moved != "" {
		return fmt.Errorf("%w to %s", ErrMoved, h.moved)
	}
	return nil
}

// A querier is a pool or one of its connections.
type querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// A reader calls each for every row of a query, inside a write transaction
// (a session) or outside one (a Ledger).
type reader interface {
	read(ctx context.Context, query string, args []any, each func(*sql.Rows) error) error
}

// A readFunc is such a method by itself.
type readFunc func(ctx context.Context, query string, args []any, each func(*sql.Rows) error) error

// read is for a lookup, on which a call may be waiting. It gives up on a database that has stopped answering.
func (l *Ledger) read(ctx context.Context, query string, args []any, each func(*sql.Rows) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	bounded, cancel := l.store.bound(ctx)
	defer cancel()
	return ownTimeout(ctx, l.stream(bounded, query, args, each))
}

// stream is for a query that takes as long as the log is large, or its consumer slow.
func (l *Ledger) stream(ctx context.Context, query string, args []any, each func(*sql.Rows) error) error {
	rows, err := l.query(ctx, query, args)
	if err != nil && ctx.Err() == nil {
		// If the database has restarted, every idle connection is dead.
		l.db.SetMaxIdleConns(0)
		l.db.SetMaxIdleConns(maxConnections)
		rows, err = l.query(ctx, query, args)
	}
	if err != nil {
		return err
	}
	return drain(rows, each)
}

// query prepares each statement once, as SQLite takes longer to parse a lookup than to run it.
func (l *Ledger) query(ctx context.Context, query string, args []any) (*sql.Rows, error) {
	stmt, known := l.statements.Load(query)
	if !known {
		prepared, err := l.db.PrepareContext(ctx, query)
		if err != nil {
			return nil, err
		}
		if stmt, known = l.statements.LoadOrStore(query, prepared); known {
			_ = prepared.Close()
		}
	}
	return stmt.(*sql.Stmt).QueryContext(ctx, args...)
}

func drain(rows *sql.Rows, each func(*sql.Rows) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// readOne scans a query's only row, or returns sql.ErrNoRows.
func readOne(ctx context.Context, r reader, query string, args []any, into ...any) error {
	missing := sql.ErrNoRows
	if err := r.read(ctx, query, args, func(rows *sql.Rows) error {
		missing = nil
		return rows.Scan(into...)
	}); err != nil {
		return err
	}
	return missing
}

// placeholders returns "($1, $2, … $n)".
func placeholders(n int) string {
	list := make([]string, n)
	for i := range list {
		list[i] = "$" + strconv.Itoa(i+1)
	}
	return "(" + strings.Join(list, ", ") + ")"
}

// label fits text for a column that is listed or indexed: PostgreSQL refuses
// NUL, invalid UTF-8 and long index rows.
func label(s string, limit int) string {
	if len(s) > limit {
		s = strings.ToValidUTF8(s[:limit-len("…")], "") + "…"
	}
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

// storable reports whether id can be stored, and so looked up, as it is.
func storable(id string) bool { return id != "" && label(id, maxLabel) == id }
