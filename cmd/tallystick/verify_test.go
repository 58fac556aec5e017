package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/sample"
	"github.com/tallystick-project/tallystick/trust"
)

func writeStore(t testing.TB, store *trust.Store) string {
	path := filepath.Join(t.TempDir(), "trust.json")
	data, err := store.MarshalJSON()
	testkit.Check(t, err)
	testkit.Check(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestVerifyMatchesTheBridgeVectors(t *testing.T) {
	for _, v := range sample.BridgeVectors(t) {
		cmd := exec.Command(testkit.Binary(t), "verify", "--format=json", "--trust", writeStore(t, v.Store), "--at", fmt.Sprint(v.Context.Now),
			"--max-age", v.MaxAge().String(), "--executor", v.Context.Executor, fmt.Sprint("--allow-self-observation=", !v.Context.Independent),
			"--expect", "observation."+v.Context.Predicate, "-")
		cmd.Stdin = bytes.NewReader(v.Evidence.AppendTo(nil))
		output, err := cmd.Output()
		first, _, _ := bytes.Cut(output, []byte("\n"))
		var row struct {
			Authorization string  `json:"authorization"`
			Successor     *string `json:"successor"`
			Outcome       *string `json:"outcome"`
			Reason        string  `json:"reason"`
		}
		testkit.Check(t, json.Unmarshal(first, &row))
		got := sample.Expectation{AuthorizationBound: row.Authorization == "verified", Outcome: row.Outcome, Reason: row.Reason}
		if row.Successor != nil {
			got.SuccessorBound = new(*row.Successor == "bound")
		}
		v.Check(t, got)
		if (err == nil) != (row.Reason == "predicate-satisfied") {
			t.Errorf("%s: %s, and the exit status is %v", v.ID, row.Reason, err)
		}
	}
}

func TestACheckpointAsPeopleSaveIt(t *testing.T) {
	parties := sample.NewParties(t)
	signed := new(sample.Log).Checkpoint(t, parties).Checkpoint
	a := &app{stdin: strings.NewReader("\ufeff\r\n  " + strings.ReplaceAll(signed, "\n", " \r\n  "))}
	if got, err := a.readCheckpoint("-", sample.Store(t, parties.Entries())); got != signed {
		t.Errorf("got %q (%v), want %q", got, err, signed)
	}
}
