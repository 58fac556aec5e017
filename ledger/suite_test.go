package ledger

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/pgtest"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trace"
	"github.com/tallystick-project/tallystick/trust"
)

// A place returns a location that holds no ledger.
type place func(testing.TB) string

// suite is run on both stores.
var suite = map[string]func(*testing.T, place){
	"OpenNeverCreates":     testOpenNeverCreates,
	"ConcurrentFirstUse":   testConcurrentFirstUse,
	"NewerSchema":          testNewerSchema,
	"SpendOnce":            testSpendOnce,
	"BatchSurvivesRefusal": testBatchSurvivesRefusal,
	"UnloggableEntries":    testUnloggableEntries,
	"CancelWhileLocked":    testCancelWhileLocked,
	"Memos":                testMemos,
	"KeyRotation":          testKeyRotation,
	"EditedHead":           testEditedHead,
	"EditedEntries":        testEditedEntries,
	"RollbackUnderWriter":  testRollbackUnderWriter,
	"ExportDuringWrites":   testExportDuringWrites,
	"Extract":              testExtract,
	"Judge":                testJudge,
	"Tampering":            testTampering,
	"Withhold":             testWithhold,
	"Calls":                testCalls,
	"SearchPages":          testSearchPages,
	"LongSearch":           testLongSearch,
	"Follow":               testFollow,
	"SealOnce":             testSealOnce,
	"SealRefusesEdits":     testSealRefusesEdits,
	"Approval":             testApproval,
	"ChangedRequest":       testChangedRequest,
	"Expiry":               testExpiry,
	"QueueBounds":          testQueueBounds,
	"Move":                 testMove,
	"StorageFaults":        testStorageFaults,
	"Killed":               testKilled,
	"ProcessesRace":        testProcessesRace,
}

func TestSQLite(t *testing.T) { runSuite(t, newFile) }

func TestPostgres(t *testing.T) { runSuite(t, pgtest.Start(t).NewDatabase) }

func runSuite(t *testing.T, fresh place) {
	for name, test := range suite {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fresh)
		})
	}
}

// newFile has characters that mean something in a URI.
func newFile(t testing.TB) string { return filepath.Join(t.TempDir(), "a #1 100%.db") }

// The keys are fixed, so that child processes and the fixtures share them.
var (
	gateKey, nextKey, approverKey = signer("gate"), signer("next"), signer("approver")
	trusted                       = trusting(func(*trust.Entry) {})
)

func signer(name string) *trust.Signer {
	seed := jcs.Sum([]byte(name))
	return testkit.Must(trust.NewSigner(name, name+".example", ed25519.NewKeyFromSeed(seed[:])))
}

// trusting returns a store of the three keys, after changing the gate's.
func trusting(change func(gate *trust.Entry)) *trust.Store {
	entry := func(s *trust.Signer, roles ...trust.Role) trust.Entry {
		return trust.Entry{ID: s.ID(), Identity: s.Identity(), PublicKey: s.PublicKey(), Roles: roles}
	}
	gate := entry(gateKey, trust.Executor, trust.Observer)
	change(&gate)
	return testkit.Must(trust.NewStore(gate, entry(nextKey, trust.Executor), entry(approverKey, trust.Authorizer)))
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func newWriter(t testing.TB, location string) *Writer {
	t.Helper()
	w, err := OpenWriter(t.Context(), location, gateKey, trusted)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, w.Close()) })
	return w
}

func newReader(t testing.TB, location string) *Ledger {
	t.Helper()
	l, err := Open(t.Context(), location)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, l.Close()) })
	return l
}

// edit changes the database behind the ledger's back.
func edit(t testing.TB, l *Ledger, statement string, args ...any) {
	t.Helper()
	testkit.Check(t, errOf(l.db.ExecContext(t.Context(), statement, args...)))
}

func newID() string { return testkit.Must(uuid.NewV7()).String() }

func unsigned(tool, path string) evidence.Object {
	return testkit.Must(evidence.NewCall(
		jcs.Object(jcs.M("impact", jcs.String("write")), jcs.M("server", jcs.String("files"))),
		jcs.Object(jcs.M("name", jcs.String(tool)), jcs.M("arguments", jcs.Object(jcs.M("path", jcs.String(path)))))))
}

// decided signs a call at a time, for a minute.
func decided(call evidence.Object, id string, decision bridge.Decision, at int64) Entry {
	signed := testkit.Must(call.Authorize(approverKey, bridge.Terms{
		ID: id, Decision: decision, AuthorizedAt: at, ExpiresAt: at + 60, Tools: []string{call.Tool()}, Impacts: []string{"write"},
	}))
	return Entry{Object: signed, Time: at, Dispatched: decision == bridge.Allow}
}

// then is long enough ago that only a proved time lets an authorization verify.
const then = 1_750_000_000

func allowed(id string) Entry {
	return decided(unsigned("write_file", "secret-"+id), id, bridge.Allow, then)
}

func observed(id string) Entry {
	result := jcs.Object(jcs.M("result", jcs.Object(jcs.M("status", jcs.String("succeeded")))))
	return Entry{Object: testkit.Must(evidence.Observe(gateKey, id, result, then+1)), Time: then + 1}
}

func signRecord(policy jcs.Digest, calls []trace.Call) (o evidence.Object, err error) {
	o.Trace, o.ToolTranscript, err = trace.Sign(gateKey, trace.Run{IssuedAt: time.Now().Unix(), PolicyHash: policy, Calls: calls})
	return o, err
}

// fill logs calls named call-0 and so on, each followed by an observation.
func fill(t testing.TB, w *Writer, calls int) {
	t.Helper()
	for i := range calls {
		id := fmt.Sprint("call-", i)
		testkit.Check(t, w.Append(t.Context(), allowed(id), observed(id)))
	}
}

func exported(t testing.TB, l *Ledger, options ExportOptions) []byte {
	t.Helper()
	var out bytes.Buffer
	testkit.Check(t, l.Export(t.Context(), &out, options))
	return out.Bytes()
}
