package merklelog_test

import (
	"slices"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/internal/merklelog"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/sample"
)

func TestFrontierAgreesWithTlog(t *testing.T) {
	var tree merklelog.Frontier
	var stored sample.Hashes
	for size := range int64(70) {
		root, err := tlog.TreeHash(size, stored)
		testkit.Check(t, err)
		if loaded, err := merklelog.LoadFrontier(size, stored); err != nil || loaded.Root() != root || tree.Root() != root {
			t.Fatalf("size %d: wrong root (%v)", size, err)
		}
		want, err := tlog.StoredHashes(size, []byte{byte(size)}, stored)
		if got := tree.Append(tlog.RecordHash([]byte{byte(size)})); err != nil || !slices.Equal(got, want) {
			t.Fatalf("size %d: wrong stored hashes (%v)", size, err)
		}
		stored = append(stored, want...)
	}
}
