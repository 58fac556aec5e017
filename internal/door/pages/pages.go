// Package pages holds what the console and the report share: a layout, a
// stylesheet, the badges of verdicts, and the way that untrusted text is shown.
package pages

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/tallystick-project/tallystick/internal/display"
)

var (
	//go:embed layout.html
	layout string
	//go:embed style.css
	stylesheet string
)

// Parse returns the shared templates together with the *.html of files.
// They are part of the binary, so a fault in one is a panic.
func Parse(files fs.FS, funcs template.FuncMap) *template.Template {
	shared := template.New("layout").Funcs(template.FuncMap{
		"stylesheet": func() template.CSS { return template.CSS(stylesheet) },
		"line":       Line,
		"block_text": Block,
		"abridge":    func(n int, s string) string { return display.Abridge(s, n) },
		"number":     Number[int],
		"count":      Count,
		"sentence":   sentence,
		"badge":      BadgeOf,
		"utc":        func(unix int64) string { return time.Unix(unix, 0).UTC().Format(time.DateTime) },
	}).Funcs(funcs)
	return template.Must(template.Must(shared.Parse(layout)).ParseFS(files, "*.html"))
}

// Policy returns a content security policy that allows the stylesheet and nothing else.
func Policy() string {
	return "default-src 'none'; base-uri 'none'; img-src data:; style-src " + Source(stylesheet)
}

// Source names an inline style or script in a content security policy.
func Source(inline string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(inline, "\r\n", "\n"))) // as a browser reads it
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Line shows untrusted text. Hidden characters become marked escapes, which no
// text can imitate, and right-to-left text cannot reorder what stands round it.
func Line(s string) template.HTML { return marked(s, "") }

// Block is like [Line], but keeps newlines and tabs.
func Block(s string) template.HTML { return marked(s, "\n\t") }

func marked(s, kept string) template.HTML {
	hidden := func(r rune) bool { return display.Hidden(r) && !strings.ContainsRune(kept, r) }
	var b strings.Builder
	b.WriteString(`<bdi dir="ltr">`)
	for s = strings.ToValidUTF8(s, "\uFFFD"); s != ""; {
		plain := prefix(s, hidden)
		run := prefix(s[len(plain):], func(r rune) bool { return !hidden(r) })
		b.WriteString(template.HTMLEscapeString(plain))
		if run != "" {
			b.WriteString("<mark>" + template.HTMLEscapeString(display.Line(run)) + "</mark>")
		}
		s = s[len(plain)+len(run):]
	}
	b.WriteString("</bdi>")
	return template.HTML(b.String())
}

func prefix(s string, until func(rune) bool) string {
	if i := strings.IndexFunc(s, until); i >= 0 {
		return s[:i]
	}
	return s
}

// Number writes a count with thousands separators.
func Number[N int | int64](n N) string {
	if n < 1000 {
		return strconv.FormatInt(int64(n), 10)
	}
	return fmt.Sprintf("%s,%03d", Number(n/1000), n%1000)
}

// Count reads like "1 call" or "1,200 calls".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// sentence ends a message with a full stop. The first word is capitalized only
// if it is an article or the like, since any other may be a name.
func sentence(message string) string {
	switch first, _, _ := strings.Cut(message, " "); first {
	case "":
		return message
	case "a", "an", "the", "this", "no", "nothing", "there", "it", "if", "to", "content", "what", "nobody":
		message = strings.ToUpper(message[:1]) + message[1:]
	}
	return strings.TrimSuffix(message, ".") + "."
}
