package executable

import (
	"os"
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
)

func TestDigestIsThatOfTheProgram(t *testing.T) {
	self := testkit.Must(os.Executable())
	if got, err := Digest(); err != nil || got != jcs.Sum(testkit.ReadFile(t, self)) {
		t.Errorf("got %v, %v", got, err)
	}
}
