package pages

import (
	"html"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/internal/display"
)

func TestHiddenCharactersAreMarkedAndTheirImitationsAreNot(t *testing.T) {
	const text = "a\u202e\u200b \\u202e <mark>\n"
	for got, want := range map[string]string{
		string(Line(text)):  `a<mark>\u202e\u200b</mark> \u202e &lt;mark&gt;<mark>\n</mark>`,
		string(Block(text)): `a<mark>\u202e\u200b</mark> \u202e &lt;mark&gt;` + "\n",
	} {
		if want = `<bdi dir="ltr">` + want + "</bdi>"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add("<script>&amp;\"'\x00\xff\r\u2066")
	f.Fuzz(func(t *testing.T, text string) {
		shown := strings.NewReplacer(`<bdi dir="ltr">`, "", "</bdi>", "", "<mark>", "", "</mark>", "").Replace(string(Line(text)))
		if strings.ContainsAny(shown, `<>"'`) || html.UnescapeString(shown) != display.Line(strings.ToValidUTF8(text, "\uFFFD")) {
			t.Errorf("%q is shown as %q", text, shown)
		}
	})
}
