package sqlstore_test

import (
	"bytes"
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/internal/sqlstore"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/ledgertest"
	"github.com/tallystick-project/tallystick/internal/testkit/pgtest"
	"github.com/tallystick-project/tallystick/ledger"
)

func TestBadLocationsKeepTheirPasswords(t *testing.T) {
	for _, location := range []string{
		"postgress://u:hunter2@127.0.0.1/db",
		"postgres:/u:hunter2@127.0.0.1/db",
		"host=127.0.0.1 password=hunter2",
		"postgres://u:1/hunter2@127.0.0.1/db",
		"postgres://u:a@hunter2@127.0.0.1/db",
		"postgres://u:1?hunter2@127.0.0.1/db",
		"postgres://u:1/hunter2&x@127.0.0.1/db",
		"postgres://u:hunter2%@127.0.0.1/db",
		"postgres://127.0.0.1/db?password=hunter2&sslmode=maybe",
	} {
		if _, err := sqlstore.Connect(location); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", location, err)
		}
	}
	for _, location := range []string{"postgres://u:hunter2@127.0.0.1:9/db", "postgresql://127.0.0.1:9/db?user=u&password=hunter2"} {
		l := testkit.Must(sqlstore.Connect(location))
		ledgertest.WantEqual(t, "name", l.String(), "postgres://u@127.0.0.1:9/db")
		testkit.Check(t, l.Close())
	}
}

func TestFilesArePrivateAndSynced(t *testing.T) {
	path := ledgertest.NewFile(t)
	w := ledgertest.NewWriter(t, path)
	ledgertest.Fill(t, w, 1)
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "fullfsync": "1"} {
		ledgertest.WantEqual(t, pragma, testkit.Must(w.Store().OnWriter(t.Context(), "PRAGMA "+pragma)), want)
	}
	files := testkit.Must(os.ReadDir(filepath.Dir(path)))
	ledgertest.WantEqual(t, "files", len(files), 3)
	for _, file := range files {
		if mode := testkit.Must(file.Info()).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", file.Name(), mode)
		}
	}
}

func TestOtherFilesAreLeftUntouched(t *testing.T) {
	for want, content := range map[string]string{
		"newer version": `CREATE TABLE tallystick_head (version); INSERT INTO tallystick_head VALUES (1000)`,
		"not a ledger":  `CREATE TABLE recipes (name)`,
	} {
		path := filepath.Join(t.TempDir(), "other.db")
		db := testkit.Must(sql.Open("sqlite", path))
		testkit.Must(db.Exec(content))
		testkit.Check(t, db.Close())
		before := testkit.ReadFile(t, path)
		if _, err := ledger.OpenWriter(t.Context(), path, ledgertest.GateKey, ledgertest.Trusted); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		ledgertest.WantEqual(t, "untouched", bytes.Equal(testkit.ReadFile(t, path), before), true)
	}
}

func TestFileRemovedUnderWriter(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not remove an open file")
	}
	path := ledgertest.NewFile(t)
	w := ledgertest.NewWriter(t, path)
	ledgertest.Fill(t, w, 1)
	testkit.Check(t, os.Rename(path, path+".old"))
	ledgertest.WantErr(t, w.Append(t.Context(), ledgertest.Allowed("a")), ledger.ErrCorrupt)
	ledgertest.WantErr(t, w.Ping(t.Context()), ledger.ErrCorrupt)
	testkit.Check(t, os.WriteFile(path, nil, 0o600))
	ledgertest.WantErr(t, w.Append(t.Context(), ledgertest.Allowed("a")), ledger.ErrCorrupt)
}

func TestBackup(t *testing.T) {
	w, backup := ledgertest.NewWriter(t, ledgertest.NewFile(t)), ledgertest.NewFile(t)
	ledgertest.Fill(t, w, 2)
	ledgertest.Edit(t, w.Ledger, `VACUUM INTO $1`, backup)
	restored := ledgertest.NewWriter(t, backup)
	ledgertest.WantErr(t, restored.Append(t.Context(), ledgertest.Allowed("call-1")), ledger.ErrSpent)
	ledgertest.WantEqual(t, "calls", len(ledgertest.WantWhole(t, restored.Ledger)), 2)
}

// TestPostgresBackup runs the commands of docs/ledger.md.
func TestPostgresBackup(t *testing.T) {
	location := pgtest.Start(t).NewDatabase(t)
	url, schema, _ := strings.Cut(location, "&search_path=")
	client := func(program string, args ...string) {
		output, err := exec.Command(filepath.Join(os.Getenv("TALLYSTICK_TEST_POSTGRES"), program), append(args, url)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", program, err, output)
		}
	}
	w, backup := ledgertest.NewWriter(t, location), filepath.Join(t.TempDir(), "backup.sql")
	ledgertest.Fill(t, w, 2)
	client("pg_dump", "--table", "*.tallystick_*", "--file", backup)
	ledgertest.Edit(t, w.Ledger, `DROP SCHEMA `+schema+` CASCADE; CREATE SCHEMA `+schema)
	client("psql", "-1", "-v", "ON_ERROR_STOP=1", "-f", backup)
	restored := ledgertest.NewWriter(t, location)
	ledgertest.WantErr(t, restored.Append(t.Context(), ledgertest.Allowed("call-1")), ledger.ErrSpent)
	ledgertest.WantEqual(t, "calls", len(ledgertest.WantWhole(t, restored.Ledger)), 2)
}
