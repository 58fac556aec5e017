package evidence_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
)

// The verifier is to run in a browser too, so it must stay free of what only a host has. CI builds it for js/wasm.
func TestLinksNoSSHNetworkOrDatabase(t *testing.T) {
	list := exec.Command("go", "list", "-deps", ".")
	list.Env = append(os.Environ(), "GOOS=js", "GOARCH=wasm")
	output, err := list.Output()
	testkit.Check(t, err)
	for linked := range strings.FieldsSeq(string(output)) {
		if strings.Contains(linked, "/ssh") || linked == "database/sql" || linked == "net/http" || linked == "os/exec" {
			t.Errorf("the verifier links %s", linked)
		}
	}
}
