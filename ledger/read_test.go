package ledger

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/testkit"
)

func objects(t testing.TB, export []byte) (all []evidence.Object) {
	t.Helper()
	for line := range bytes.Lines(export) {
		o, err := evidence.ParseObject(line)
		testkit.Check(t, err)
		all = append(all, o)
	}
	return all
}

// writerFunc lets a test act in the middle of an export.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func testExportDuringWrites(t *testing.T, fresh place) {
	w := newWriter(t, fresh(t))
	entries := []Entry{allowed("a")}
	testkit.Check(t, w.Append(t.Context(), append(entries, slices.Repeat([]Entry{observed("a")}, 2100)...)...))
	before := exported(t, w.Ledger, ExportOptions{})
	var during bytes.Buffer
	testkit.Check(t, w.Export(t.Context(), writerFunc(func(p []byte) (int, error) {
		testkit.Check(t, w.Append(t.Context(), allowed(newID())))
		return during.Write(p)
	}), ExportOptions{}))
	wantEqual(t, "lines", bytes.Count(before, []byte("\n")), 2102)
	wantEqual(t, "same snapshot", bytes.Equal(during.Bytes(), before), true)
}

func idsOf(calls []Call) string {
	var ids []string
	for _, c := range calls {
		ids = append(ids, c.ID)
	}
	return strings.Join(ids, " ")
}

func testCalls(t *testing.T, fresh place) {
	w, ctx := newWriter(t, fresh(t)), t.Context()
	testkit.Check(t, w.Append(ctx,
		decided(unsigned("read_file", `C:\Notes "100%".md`), "one", bridge.Allow, then), observed("one"),
		decided(unsigned("readXfile", "signature"), "two", bridge.Deny, then+10),
		decided(unsigned("write_file", "é\x00"), "three", bridge.Allow, then+20),
		decided(unsigned("é\x00"+strings.Repeat("é", 9000), "100 x"), "four", bridge.Allow, then+30)))
	for f, want := range map[Filter]string{
		{}:                                   "four three two one",
		{Limit: 2}:                           "four three",
		{Before: 4}:                          "two one",
		{After: 3}:                           "four three",
		{ID: "one"}:                          "one",
		{ID: "\x00\xff"}:                     "",
		{Tool: "read_*"}:                     "one",
		{Tool: "*FILE"}:                      "three two one",
		{Tool: "read"}:                       "",
		{Server: "files", Limit: 1}:          "four",
		{Server: "file"}:                     "",
		{Decision: bridge.Deny}:              "two",
		{Since: then + 10, Until: then + 20}: "three two",
		{Search: `c:\notes "1`}:              "one",
		{Search: "100%"}:                     "one",
		{Search: "é\x00"}:                    "four three",
		{Search: "thre"}:                     "three",
		{Search: "signature", Limit: 1}:      "two",
		{Search: "' OR ''='"}:                "",
	} {
		wantEqual(t, fmt.Sprintf("%+v", f), idsOf(testkit.Must(w.Calls(ctx, f))), want)
	}
	wantEqual(t, "call", testkit.Must(w.Calls(ctx, Filter{ID: "two"}))[0], Call{3, "two", "readXfile", "files", then + 10, bridge.Deny, false})
}

func testSearchPages(t *testing.T, fresh place) {
	w, ctx := newWriter(t, fresh(t)), t.Context()
	grow(t, w, 1700, unverifiable()) // enough for three windows
	var found []Call
	for f := (Filter{Search: "secret", Limit: 1600, After: 2}); ; f.Before = found[len(found)-1].Cursor {
		page := testkit.Must(w.Calls(ctx, f))
		if found = append(found, page...); len(page) < f.Limit {
			break
		}
	}
	wantEqual(t, "same as the list", slices.Equal(found, testkit.Must(w.Calls(ctx, Filter{Limit: 1698}))), true)
}

func testFollow(t *testing.T, fresh place) {
	location := fresh(t)
	w := newWriter(t, location)
	fill(t, w, 3)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var seen []Call
	err := newReader(t, location).Follow(ctx, Filter{After: 2, Tool: "write_*"}, func(calls []Call) error {
		if seen = append(seen, calls...); len(seen) > 2 {
			cancel()
			return nil
		}
		return w.Append(ctx, decided(unsigned("read", "x"), "other", bridge.Allow, then), allowed("new"), observed("call-0"))
	})
	wantErr(t, err, context.Canceled)
	wantEqual(t, "calls", idsOf(seen), "call-1 call-2 call-0 new")
}

func testLongSearch(t *testing.T, fresh place) {
	w, long := newWriter(t, fresh(t)), "x"+strings.Repeat("é", 30_000)
	for _, id := range []string{"a", "b"} {
		testkit.Check(t, w.Append(t.Context(), decided(unsigned("write_file", long+id), id, "allow", then)))
	}
	wantEqual(t, "calls", idsOf(testkit.Must(w.Calls(t.Context(), Filter{Search: long + "a"}))), "a")
}

func testMove(t *testing.T, fresh place) {
	ctx, from, to := t.Context(), newFile(t), fresh(t)
	w := newWriter(t, from)
	fill(t, w, 3)
	testkit.Check(t, w.Seal(ctx, signRecord))
	r := ask(t, w, "files", unsigned("pay", "1"))
	e := allowed("unsealed")
	e.Remember = []Memo{{"key", []byte("value"), r.ExpiresAt}}
	testkit.Check(t, w.Append(ctx, e))

	// A ledger that was edited stays where it is.
	edit(t, w.Ledger, `UPDATE tallystick_entries SET object = replace(object, 'secret', 'sacred')`)
	wantErr(t, errOf(w.Move(ctx, to, trusted)), ErrCorrupt)
	wantErr(t, errOf(Open(ctx, to)), ErrNoLedger)
	testkit.Check(t, w.Ping(ctx))
	edit(t, w.Ledger, `UPDATE tallystick_entries SET object = replace(object, 'sacred', 'secret'), id = id || '-unspent'`)

	wantEqual(t, "head", testkit.Must(w.Move(ctx, to, trusted)), testkit.Must(w.Head(ctx)))
	wantErr(t, errOf(w.Move(ctx, to, trusted)), ErrExists)
	wantErr(t, errOf(w.Move(ctx, fresh(t), trusted)), ErrMoved)
	wantErr(t, w.Append(ctx, allowed("a")), ErrMoved)
	wantErr(t, errOf(OpenWriter(ctx, from, gateKey, trusted)), ErrMoved)

	moved := newWriter(t, to)
	wantEqual(t, "export", string(exported(t, moved.Ledger, ExportOptions{})), string(exported(t, w.Ledger, ExportOptions{})))
	wantErr(t, moved.Append(ctx, allowed("call-1")), ErrSpent)
	wantEqual(t, "memo", string(testkit.Must(moved.Memo(ctx, "key"))), "value")
	wantEqual(t, "request", testkit.Must(moved.Request(ctx, r.ID)).Digest(), r.Digest())
	testkit.Check(t, moved.Seal(ctx, signRecord))
	all := objects(t, exported(t, moved.Ledger, ExportOptions{}))
	sealed := all[len(all)-2].ToolTranscript.String()
	wantEqual(t, "only the last call is sealed", strings.Contains(sealed, "unsealed") && !strings.Contains(sealed, "call-"), true)
	wantWhole(t, moved.Ledger)
}
