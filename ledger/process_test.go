package ledger_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/ledgertest"
	"github.com/tallystick-project/tallystick/ledger"
)

// TestMain doubles as the child process of the tests below. The child logs the
// ids on its standard input from four goroutines, and prints those acknowledged.
func TestMain(m *testing.M) {
	location := os.Getenv("LEDGER_TEST_CHILD")
	if location == "" {
		os.Exit(m.Run())
	}
	w := testkit.Must(ledger.OpenWriter(context.Background(), location, ledgertest.GateKey, ledgertest.Trusted))
	slots := make(chan struct{}, 4)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		slots <- struct{}{}
		go func(id string) {
			if err := w.Append(context.Background(), ledgertest.Allowed(id)); err == nil {
				fmt.Println(id)
			} else if !errors.Is(err, ledger.ErrSpent) {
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
		ids[i] = ledgertest.NewID()
	}
	return ids
}

func testKilled(t *testing.T, fresh ledgertest.Place) {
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
	logged := ledgertest.WantWhole(t, ledgertest.NewWriter(t, location).Ledger)
	for _, id := range acknowledged {
		if !slices.Contains(logged, id) {
			t.Fatalf("%s was acknowledged, and is lost", id)
		}
	}
}

func testProcessesRace(t *testing.T, fresh ledgertest.Place) {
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
	ledgertest.WantEqual(t, "calls", len(ledgertest.WantWhole(t, ledgertest.NewReader(t, location))), len(ids))
}
