package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/internal/testkit"
)

func TestManyDeepArgumentsAreShownWholeInBoundedRoom(t *testing.T) {
	const members, numbers = 200, 5000
	deep := strings.Repeat("[", 200) + strings.Repeat("7,", numbers-1) + "7" + strings.Repeat("]", 200)
	var listed []string
	for i := range members {
		listed = append(listed, fmt.Sprintf(`"%s":%s`, strings.Repeat("n", i+1), deep))
	}
	arguments := "{" + strings.Join(listed, ",") + "}"

	view := &requestView{indentable: maxIndented}
	testkit.Check(t, view.addMembers([]byte(arguments)))
	if got := strings.Count(view.text.String(), "7"); got != members*numbers {
		t.Errorf("%d numbers are shown, want %d", got, members*numbers)
	}
	if limit := len(arguments) + 256*maxIndented; view.text.Len() > limit {
		t.Errorf("%d bytes of arguments take %d, want at most %d", len(arguments), view.text.Len(), limit)
	}
}
