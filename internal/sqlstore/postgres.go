package sqlstore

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

type postgres struct {
	driver.Connector
	config *pgx.ConnConfig
}

func newPostgres(location string) (dialect, error) {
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
	return postgres{stdlib.GetConnector(*config), config}, nil
}

func (p postgres) String() string {
	c := p.config
	host := net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port)))
	u := url.URL{Scheme: "postgres", User: url.User(c.User), Host: host, Path: "/" + c.Database}
	if schemas := c.RuntimeParams["search_path"]; schemas != "" {
		u.RawQuery = url.Values{"search_path": {schemas}}.Encode()
	}
	return u.String()
}

// postgresPoll is for followers of the log, and for a lost notification.
const postgresPoll = 250 * time.Millisecond

var postgresPhrases = phrases{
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
	among:      "= ANY (ARRAY(%s))", // for IN, the planner may read the whole table into a join
}

func (postgres) find(ctx context.Context, q querier) error {
	// Unlike to_regclass, this sees tables made while it waited for lockSchema.
	var found, nowhere bool
	const query = `SELECT EXISTS (SELECT FROM pg_tables
		WHERE tablename = 'tallystick_head' AND schemaname = ANY (current_schemas(false))), current_schema() IS NULL`
	err := q.QueryRowContext(ctx, query).Scan(&found, &nowhere)
	switch {
	case err != nil || found:
		return err
	case nowhere:
		return errors.New("its search_path names no schema that this user can use: check the name, or run CREATE SCHEMA")
	}
	return ErrNoLedger
}

func (postgres) prepare(context.Context, *sql.DB) error { return nil }

// begin names the level, since at any other a writer that waited for the head
// would fail, or miss what the last one wrote.
func (postgres) begin(ctx context.Context, tx *Tx) error {
	_, err := tx.exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED")
	return err
}

// bound keeps a server that has stopped answering from holding callers for ever.
func (postgres) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, lockTimeout)
}

// insert sends a whole batch in one round trip, as an array for each column.
func (postgres) insert(ctx context.Context, tx *Tx, rows []Row) error {
	_, err := tx.exec(ctx, `INSERT INTO tallystick_entries
		SELECT idx, nullif(id, ''), nullif(spends, 0), time, dispatched, decision, tool, server, policy, hashes, object,
			kind, order_time, impact, signers, executor, salt
		FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::bigint[], $5::boolean[],
			$6::text[], $7::text[], $8::text[], $9::bytea[], $10::bytea[], $11::text[],
			$12::text[], $13::bigint[], $14::text[], $15::text[], $16::text[], $17::bytea[])
		AS batch (idx, id, spends, time, dispatched, decision, tool, server, policy, hashes, object,
			kind, order_time, impact, signers, executor, salt)`,
		column(rows, func(r *Row) int64 { return r.Index }),
		column(rows, func(r *Row) string { return r.ID }),
		column(rows, func(r *Row) int64 { return r.Spends }),
		column(rows, func(r *Row) int64 { return r.Time }),
		column(rows, func(r *Row) bool { return r.Dispatched }),
		column(rows, func(r *Row) string { return string(r.Decision) }),
		column(rows, func(r *Row) string { return r.Tool }),
		column(rows, func(r *Row) string { return r.Server }),
		column(rows, func(r *Row) []byte { return r.Policy }),
		column(rows, func(r *Row) []byte { return r.Hashes }),
		column(rows, func(r *Row) string { return string(r.Object) }),
		column(rows, func(r *Row) string { return string(r.Kind) }),
		column(rows, func(r *Row) int64 { return r.Order }),
		column(rows, func(r *Row) string { return r.Impact }),
		column(rows, func(r *Row) string { return r.Signers }),
		column(rows, func(r *Row) string { return r.Executor }),
		column(rows, func(r *Row) []byte { return r.Salt }))
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == uniqueViolation {
		if e.ConstraintName == "tallystick_spent" {
			return ErrSpent
		}
		return ErrPastCheckpoint
	}
	return err
}

func column[T any](rows []Row, field func(*Row) T) []T {
	values := make([]T, len(rows))
	for i := range rows {
		values[i] = field(&rows[i])
	}
	return values
}

func (p postgres) listen(ctx context.Context, wake func()) {
	for ctx.Err() == nil {
		if conn, err := pgx.ConnectConfig(ctx, p.config); err == nil {
			_, err = conn.Exec(ctx, "LISTEN tallystick")
			for err == nil {
				wake() // the first time, for what happened before LISTEN
				_, err = conn.WaitForNotification(ctx)
			}
			_ = conn.Close(ctx)
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}
