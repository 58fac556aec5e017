package ledger

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	connectTimeout  = 5 * time.Second
	uniqueViolation = "23505"
)

type postgresStore struct {
	driver.Connector
	config *pgx.ConnConfig
}

func newPostgres(location string) (store, error) {
	// With a reserved character in it, part of a password reads as the host,
	// the database or a parameter, and errors quote those.
	_, rest, _ := strings.Cut(location, "://")
	at := strings.LastIndex(rest, "@")
	config, err := pgx.ParseConfig(location)
	if err != nil || at >= 0 && strings.ContainsAny(rest[:at], "/?#@") {
		return nil, errors.New("the PostgreSQL URL cannot be used: write postgres://USER:PASSWORD@HOST:PORT/DATABASE, " +
			"percent-encode any of @ / ? # % & in its parts, and check its parameters and the files that they name")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	config.RuntimeParams["client_encoding"] = "UTF8"
	return postgresStore{stdlib.GetConnector(*config), config}, nil
}

func (p postgresStore) String() string {
	c := p.config
	u := url.URL{Scheme: "postgres", User: url.User(c.User), Host: net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))), Path: "/" + c.Database}
	if schemas := c.RuntimeParams["search_path"]; schemas != "" {
		u.RawQuery = url.Values{"search_path": {schemas}}.Encode()
	}
	return u.String()
}

func (postgresStore) dialect() dialect {
	return dialect{
		types: []string{"BLOB", "BYTEA"},
		// A commit must be durable whatever the server's default, and a gateway
		// that freezes or vanishes must not keep the others out. A plan made
		// while a table is small must still use its index once it has grown;
		// that makes a scan of the head look costly enough to compile.
		setup: `SELECT set_config('idle_in_transaction_session_timeout', '15s', false),
			set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false),
			set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)`,
		lockSchema: `SELECT pg_advisory_xact_lock(hashtext('tallystick'))`,
		lockHead:   ` FOR UPDATE`,
		notify:     `NOTIFY tallystick`,
		like:       "ILIKE",
		poll:       250 * time.Millisecond, // for Follow, and for a lost notification
	}
}

func (postgresStore) find(ctx context.Context, q querier) error {
	// Unlike to_regclass, this sees tables made while it waited for lockSchema.
	var found, nowhere bool
	err := q.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM pg_tables
		WHERE tablename = 'tallystick_head' AND schemaname = ANY (current_schemas(false))), current_schema() IS NULL`).Scan(&found, &nowhere)
	switch {
	case err != nil || found:
		return err
	case nowhere:
		return errors.New("its search_path names no schema that this user can use: check the name, or run CREATE SCHEMA")
	}
	return ErrNoLedger
}

func (postgresStore) prepare(context.Context, *sql.DB) error { return nil }

// begin names the level, since at any other a writer that waited for the head
// would fail, or miss what the last one wrote.
func (postgresStore) begin(ctx context.Context, s *session) error {
	_, err := s.exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED")
	return err
}

// bound keeps a server that has stopped answering from holding callers for ever.
func (postgresStore) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, lockTimeout)
}

// insert sends a whole batch in one round trip, as an array for each column.
func (postgresStore) insert(ctx context.Context, s *session, rows []row) error {
	_, err := s.exec(ctx, `INSERT INTO tallystick_entries
		SELECT idx, nullif(id, ''), nullif(spends, 0), time, dispatched, decision, tool, server, policy, hashes, object
		FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::bigint[], $5::boolean[], $6::text[], $7::text[], $8::text[], $9::bytea[], $10::bytea[], $11::text[])
		AS batch (idx, id, spends, time, dispatched, decision, tool, server, policy, hashes, object)`,
		column(rows, func(r *row) int64 { return r.index }),
		column(rows, func(r *row) string { return r.id }),
		column(rows, func(r *row) int64 { return r.spends }),
		column(rows, func(r *row) int64 { return r.time }),
		column(rows, func(r *row) bool { return r.dispatched }),
		column(rows, func(r *row) string { return r.decision }),
		column(rows, func(r *row) string { return r.tool }),
		column(rows, func(r *row) string { return r.server }),
		column(rows, func(r *row) []byte { return r.policy }),
		column(rows, func(r *row) []byte { return r.hashes }),
		column(rows, func(r *row) string { return r.object }))
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == uniqueViolation {
		if e.ConstraintName == "tallystick_spent" {
			return ErrSpent
		}
		return errPastCheckpoint
	}
	return err
}

func column[T any](rows []row, field func(*row) T) []T {
	values := make([]T, len(rows))
	for i := range rows {
		values[i] = field(&rows[i])
	}
	return values
}

func (p postgresStore) listen(ctx context.Context, wake func()) {
	for ctx.Err() == nil {
		if conn, err := pgx.ConnectConfig(ctx, p.config); err == nil {
			for _, err = conn.Exec(ctx, "LISTEN tallystick"); err == nil; _, err = conn.WaitForNotification(ctx) {
				wake() // the first time, for what happened before LISTEN
			}
			_ = conn.Close(ctx)
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}
