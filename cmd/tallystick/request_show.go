package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/jcs"
)

// requestError adds the request's id to an error from reviewing or answering it, and a hint if one applies.
func requestError(id string, err error) error {
	err = fmt.Errorf("request %.80s: %w", id, err)
	switch {
	case errors.Is(err, gate.ErrNoRequest):
		return withHint(err, "it may have been used or have expired; tallystick pending lists those that wait")
	case errors.Is(err, gate.ErrExpired):
		return withHint(err, "have the agent repeat its call, which asks again")
	case errors.Is(err, gate.ErrAnswered):
		return withHint(err, "the agent gets that answer when it repeats its call")
	case errors.Is(err, gate.ErrChanged), errors.Is(err, gate.ErrMalformedRequest):
		return withHint(err, "no answer was stored; find out who else can write to the ledger")
	}
	return err
}

// showRequest writes everything that an answer to r signs.
func showRequest(w io.Writer, r *gate.Request) error {
	var out strings.Builder
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&out, "%s %s\n", display.Faint.Paint(w, fmt.Sprintf("%-8s", name)), display.Line(value))
		}
	}
	section := func(title string, object jcs.Value) {
		fmt.Fprintf(&out, "\n%s\n", display.Strong.Paint(w, title))
		for name, value := range object.Members() {
			showMember(&out, name, value)
		}
	}
	rule := "the policy's default"
	if r.Rule != 0 {
		rule = fmt.Sprintf("line %d of the policy", r.Rule)
	}
	field("Request", r.ID)
	field("Server", r.Server)
	field("Tool", r.Tool)
	field("Impact", r.Impact)
	field("Rule", rule)
	field("Expires", "in "+shortDuration(time.Until(r.ExpiresAt)))
	field("Digest", r.Digest.String())
	if r.Intent != "" {
		section("In the agent's own words", jcs.Object(jcs.M("intent", jcs.String(r.Intent))))
	}
	if claims := r.Claims(); !claims.IsZero() {
		section("What the agent's proposal claims", claims)
	}
	if r.Arguments.Equal(jcs.Object()) {
		section("No arguments", r.Arguments)
	} else {
		section("Arguments", r.Arguments)
	}
	if extra := r.Extra(); !extra.IsZero() {
		section("Also sent to the tool", extra)
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// showMember writes a member as JSON. Text of several lines is written as it is, with a
// margin before each line, so that no line can be mistaken for another member.
func showMember(out *strings.Builder, name string, value jcs.Value) {
	fmt.Fprintf(out, "  %s:", display.JSON(jcs.String(name).AppendTo(nil)))
	if text, _ := value.Text(); strings.Contains(text, "\n") {
		fmt.Fprintf(out, "\n    | %s\n", strings.ReplaceAll(display.Block(text), "\n", "\n    | "))
		return
	}
	shown := jsontext.Value(display.JSON(value.AppendTo(nil)))
	if len(shown) <= 64<<10 { // indenting can make deep JSON hundreds of times longer
		_ = shown.Indent(jsontext.WithIndentPrefix("  "), jsontext.WithIndent("  ")) // it is valid JSON
	}
	fmt.Fprintf(out, " %s\n", shown)
}

// shortDuration writes a duration as 45s, 12m, 2h or 2h5m.
func shortDuration(d time.Duration) string {
	if d < time.Minute {
		return max(d, 0).Truncate(time.Second).String()
	}
	text := strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	return strings.Replace(text, "h0m", "h", 1)
}
