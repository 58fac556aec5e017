package ledger

import (
	"bufio"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/pgtest"
)

var errInjected = errors.New("injected fault")

// A faulty store fails its nth operation or, with after, carries out its nth
// BEGIN or COMMIT and then reports a failure, as when a reply is lost.
type faulty struct {
	driver.Connector
	countdown atomic.Int64
	after     bool
}

func (f *faulty) do(query string, operation func() error) error {
	if f.after && query != "COMMIT" && !strings.HasPrefix(query, "BEGIN") || f.countdown.Add(-1) != 0 {
		return operation()
	}
	if f.after {
		_ = operation()
	}
	return errInjected
}

func (f *faulty) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := f.Connector.Connect(ctx)
	return faultyConn{conn, f}, err
}

// faultyConn hides the driver's short cuts, so that every operation is a faultyStmt.
type faultyConn struct {
	driver.Conn
	*faulty
}

func (c faultyConn) Prepare(query string) (driver.Stmt, error) {
	stmt, err := c.Conn.Prepare(query)
	return faultyStmt{stmt, c.faulty, query}, err
}

func (c faultyConn) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := c.Conn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return driver.ErrSkip
}

type faultyStmt struct {
	driver.Stmt
	*faulty
	query string
}

func (s faultyStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (result driver.Result, err error) {
	err = s.do(s.query, func() error {
		result, err = s.Stmt.(driver.StmtExecContext).ExecContext(ctx, args)
		return err
	})
	return result, err
}

func (s faultyStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	if err := s.do(s.query, func() error { return nil }); err != nil {
		return nil, err
	}
	return s.Stmt.(driver.StmtQueryContext).QueryContext(ctx, args)
}

// testStorageFaults fails each operation of a ledger's first use in turn.
func testStorageFaults(t *testing.T, fresh place) {
	for _, after := range []bool{false, true} {
		uncertain := 0
		for n, reached := int64(1), true; reached; n++ {
			if !t.Run(fmt.Sprint("after=", after, "/", n), func(t *testing.T) {
				location := fresh(t)
				l := testkit.Must(connect(location))
				f := &faulty{Connector: l.store, after: after}
				f.countdown.Store(n)
				testkit.Check(t, l.db.Close())
				l.db = sql.OpenDB(f)
				err := survive(t, l, location)
				if reached = f.countdown.Load() <= 0; errors.Is(err, ErrUncertain) {
					uncertain++
				}
			}) {
				return
			}
		}
		wantEqual(t, "failed commits", uncertain, 3) // of the schema, the request and the call
	}
}

// survive opens l, takes an approval on it, checks what is left, and returns the first error.
func survive(t *testing.T, l *Ledger, location string) error {
	ctx := t.Context()
	w, err := startWriter(ctx, l, gateKey, trusted)
	other := newWriter(t, location)
	fill(t, other, 1)
	var r *Request
	if err == nil {
		defer w.Close()
		r, _, err = w.Ask(ctx, "files", unsigned("pay", "1"), time.Now().Unix()+60)
	}
	if err != nil {
		wantErr(t, err, errInjected)
		wantWhole(t, other.Ledger)
		return err
	}
	e := approval(r)
	e.Remember = []Memo{{"key", []byte("value"), r.ExpiresAt}}
	testkit.Check(t, other.Answer(ctx, r.ID, r.Digest(), e.Object.Bridge, ""))

	err = w.Append(ctx, e)
	logged := errOf(other.Entries(ctx, e.Object.AuthorizationID())) == nil
	if !errors.Is(err, ErrUncertain) {
		wantEqual(t, "logged", logged, err == nil)
	}
	wantEqual(t, "taken", errOf(other.Request(ctx, r.ID)) != nil, logged)
	wantEqual(t, "remembered", errOf(other.Memo(ctx, "key")) == nil, logged)
	if err != nil {
		wantErr(t, err, errInjected)
		wantEqual(t, "a retry is refused", w.Append(ctx, e) != nil, logged)
		testkit.Check(t, w.Append(ctx, allowed("later")))
	}
	wantWhole(t, other.Ledger)
	return err
}

// TestMain doubles as the child process of the tests below. The child logs the
// ids on its standard input from four goroutines, and prints those acknowledged.
func TestMain(m *testing.M) {
	location := os.Getenv("LEDGER_TEST_CHILD")
	if location == "" {
		os.Exit(m.Run())
	}
	w := testkit.Must(OpenWriter(context.Background(), location, gateKey, trusted))
	slots := make(chan struct{}, 4)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		slots <- struct{}{}
		go func(id string) {
			if err := w.Append(context.Background(), allowed(id)); err == nil {
				fmt.Println(id)
			} else if !errors.Is(err, ErrSpent) {
				panic(err)
			}
			<-slots
		}(lines.Text())
	}
	for range cap(slots) {
		slots <- struct{}{}
	}
}

func startChild(t *testing.T, location string, ids []string) (*exec.Cmd, *bufio.Reader) {
	child := exec.CommandContext(t.Context(), testkit.Must(os.Executable()))
	child.Env = append(os.Environ(), "LEDGER_TEST_CHILD="+location)
	child.Stdin, child.Stderr = strings.NewReader(strings.Join(ids, "\n")), os.Stderr
	acknowledged := bufio.NewReader(testkit.Must(child.StdoutPipe()))
	testkit.Check(t, child.Start())
	return child, acknowledged
}

func newIDs(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = newID()
	}
	return ids
}

func testKilled(t *testing.T, fresh place) {
	location, random := fresh(t), rand.New(rand.NewPCG(5, 5))
	var acknowledged []string
	for round := range 16 {
		child, out := startChild(t, location, newIDs(2000))
		if round >= 4 { // the first few die while starting, or making the ledger
			testkit.Must(out.Peek(1))
		}
		time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
		testkit.Check(t, child.Process.Kill())
		acknowledged = append(acknowledged, strings.Fields(string(testkit.Must(io.ReadAll(out))))...)
		_ = child.Wait() // it was killed
	}
	logged := wantWhole(t, newWriter(t, location).Ledger)
	for _, id := range acknowledged {
		if !slices.Contains(logged, id) {
			t.Fatalf("%s was acknowledged, and is lost", id)
		}
	}
}

func testProcessesRace(t *testing.T, fresh place) {
	location, ids := fresh(t), newIDs(100)
	children := map[*exec.Cmd]io.Reader{}
	for range 4 {
		child, out := startChild(t, location, ids)
		children[child] = out
	}
	var won []string
	for child, out := range children {
		won = append(won, strings.Fields(string(testkit.Must(io.ReadAll(out))))...)
		testkit.Check(t, child.Wait())
	}
	slices.Sort(won)
	if !slices.Equal(won, ids) {
		t.Fatalf("%d wins for %d authorizations", len(won), len(ids))
	}
	wantEqual(t, "calls", len(wantWhole(t, newReader(t, location))), len(ids))
}

func TestDiskFull(t *testing.T) {
	w, ctx := newWriter(t, newFile(t)), t.Context()
	fill(t, w, 1)
	testkit.Must(w.session.exec(ctx, "PRAGMA max_page_count = 1")) // which SQLite raises to the present size
	big := decided(unsigned("write_file", strings.Repeat("x", 1<<16)), "big", "allow", then)
	if err := w.Append(ctx, big); err == nil || !strings.Contains(err.Error(), "disk is full") {
		t.Fatalf("got %v, want a full disk", err)
	}
	wantEqual(t, "calls", len(wantWhole(t, w.Ledger)), 1)
	w.dropSession() // and with it the limit
	testkit.Check(t, w.Append(ctx, big))
}

func TestPostgresRestart(t *testing.T) {
	cluster, ctx := pgtest.Start(t), t.Context()
	location := cluster.NewDatabase(t)
	if _, err := OpenWriter(ctx, location+"_misspelt", gateKey, trusted); err == nil || !strings.Contains(err.Error(), "names no schema") {
		t.Errorf("with no such schema, got %v", err)
	}
	// Only a notification can wake this writer's waiter.
	l := testkit.Must(connect(location))
	l.store = neverPolls{l.store}
	w := testkit.Must(startWriter(ctx, l, gateKey, trusted))
	defer w.Close()
	fill(t, w, 1)
	r := ask(t, w, "files", unsigned("pay", "1"))
	woken := make(chan error, 1)
	go func() { woken <- errOf(w.Wait(ctx, r)) }()
	for seen := false; !seen; time.Sleep(time.Millisecond) {
		w.watch.mu.Lock()
		seen = w.watch.head.size > 0
		w.watch.mu.Unlock()
	}

	cluster.Stop(t)
	for _, err := range []error{w.Append(ctx, allowed("a")), w.Ping(ctx), errOf(Open(ctx, location))} {
		if err == nil || strings.Contains(err.Error(), cluster.Password) {
			t.Fatalf("with the database away, got %v", err)
		}
	}
	cluster.Resume(t)
	testkit.Check(t, w.Append(ctx, allowed("a")))
	cluster.Restart(t)
	wantErr(t, w.Append(ctx, allowed("a")), ErrSpent)
	testkit.Check(t, newReader(t, location).Answer(ctx, r.ID, r.Digest(), approval(r).Object.Bridge, ""))
	testkit.Check(t, <-woken)
	wantEqual(t, "calls", len(wantWhole(t, newReader(t, location))), 2)
}

func TestPostgresStopsAnswering(t *testing.T) {
	ctx, location := t.Context(), pgtest.Start(t).NewDatabase(t)
	locker := testkit.Must(newWriter(t, location).db.BeginTx(ctx, nil))
	defer func() { testkit.Check(t, locker.Rollback()) }()
	testkit.Must(locker.ExecContext(ctx, `LOCK tallystick_memos, tallystick_entries`))
	l := newReader(t, location)
	l.store = impatient{l.store}
	wantErr(t, errOf(l.Memo(ctx, "key")), ErrBusy)
	wantErr(t, errOf(l.Entries(ctx, "id")), ErrBusy)
}

type impatient struct{ store }

func (impatient) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, 100*time.Millisecond)
}

type neverPolls struct{ store }

func (s neverPolls) dialect() dialect {
	d := s.store.dialect()
	d.poll = 24 * time.Hour
	return d
}
