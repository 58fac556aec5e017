package ledger

import (
	"bytes"
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/pgtest"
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
		if _, err := connect(location); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", location, err)
		}
	}
	for _, location := range []string{"postgres://u:hunter2@127.0.0.1:9/db", "postgresql://127.0.0.1:9/db?user=u&password=hunter2"} {
		l := testkit.Must(connect(location))
		wantEqual(t, "name", l.String(), "postgres://u@127.0.0.1:9/db")
		testkit.Check(t, l.Close())
	}
}

func TestFilesArePrivateAndSynced(t *testing.T) {
	path := newFile(t)
	w := newWriter(t, path)
	fill(t, w, 1)
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "fullfsync": "1"} {
		var got string
		testkit.Check(t, readOne(t.Context(), w.session, "PRAGMA "+pragma, nil, &got))
		wantEqual(t, pragma, got, want)
	}
	files := testkit.Must(os.ReadDir(filepath.Dir(path)))
	wantEqual(t, "files", len(files), 3)
	for _, file := range files {
		if mode := testkit.Must(file.Info()).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", file.Name(), mode)
		}
	}
}

func TestOtherFilesAreLeftUntouched(t *testing.T) {
	for want, content := range map[string]string{
		"newer version": `CREATE TABLE tallystick_head (version); INSERT INTO tallystick_head VALUES (2)`,
		"not a ledger":  `CREATE TABLE recipes (name)`,
	} {
		path := filepath.Join(t.TempDir(), "other.db")
		db := testkit.Must(sql.Open("sqlite", path))
		testkit.Must(db.Exec(content))
		testkit.Check(t, db.Close())
		before := testkit.ReadFile(t, path)
		if _, err := OpenWriter(t.Context(), path, gateKey, trusted); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		wantEqual(t, "untouched", bytes.Equal(testkit.ReadFile(t, path), before), true)
	}
}

func TestFileRemovedUnderWriter(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not remove an open file")
	}
	path := newFile(t)
	w := newWriter(t, path)
	fill(t, w, 1)
	testkit.Check(t, os.Rename(path, path+".old"))
	wantErr(t, w.Append(t.Context(), allowed("a")), ErrCorrupt)
	wantErr(t, w.Ping(t.Context()), ErrCorrupt)
	testkit.Check(t, os.WriteFile(path, nil, 0o600))
	wantErr(t, w.Append(t.Context(), allowed("a")), ErrCorrupt)
}

func TestBackup(t *testing.T) {
	w, backup := newWriter(t, newFile(t)), newFile(t)
	fill(t, w, 2)
	edit(t, w.Ledger, `VACUUM INTO $1`, backup)
	restored := newWriter(t, backup)
	wantErr(t, restored.Append(t.Context(), allowed("call-1")), ErrSpent)
	wantEqual(t, "calls", len(wantWhole(t, restored.Ledger)), 2)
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
	w, backup := newWriter(t, location), filepath.Join(t.TempDir(), "backup.sql")
	fill(t, w, 2)
	client("pg_dump", "--table", "*.tallystick_*", "--file", backup)
	edit(t, w.Ledger, `DROP SCHEMA `+schema+` CASCADE; CREATE SCHEMA `+schema)
	client("psql", "-1", "-v", "ON_ERROR_STOP=1", "-f", backup)
	restored := newWriter(t, location)
	wantErr(t, restored.Append(t.Context(), allowed("call-1")), ErrSpent)
	wantEqual(t, "calls", len(wantWhole(t, restored.Ledger)), 2)
}
