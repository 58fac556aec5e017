package display

import (
	"strings"
	"testing"
)

func TestEscaping(t *testing.T) {
	for _, test := range []struct{ got, want string }{
		{Line("café 金額 😀"), "café 金額 😀"},
		{Line("a\x1b[2J\r\n\u009b\xff"), `a\x1b[2J\r\n\u009b\xff`},
		{Line("pay\u202e\u200b\u00a0\u3164\ufe0f\U000e0041"), `pay\u202e\u200b\u00a0\u3164\ufe0f\U000e0041`},
		{Block("a\n\tb\r"), "a\n\tb\\r"},
		{string(JSON([]byte("{\"é\":\"\u202e\U000e0041\"}"))), `{"é":"\u202e\udb40\udc41"}`},
		{Abridge("金額金額", 4), "金額金額"},
		{Abridge("金額金額", 3), "金額…"},
	} {
		if test.got != test.want {
			t.Errorf("got %q, want %q", test.got, test.want)
		}
	}
}

func TestTableAlignsByWidthOnScreen(t *testing.T) {
	table := NewTable("TOOL", "VERDICT")
	table.AddText("金額金", "ok")
	table.Add(Cell{"a\n", Bad}, Cell{"no", Bad})
	var got strings.Builder
	if err := table.Flush(&got); err != nil || got.String() != "TOOL    VERDICT\n金額金  ok\na\\n     no\n" {
		t.Errorf("got %q, %v", got.String(), err)
	}
}
