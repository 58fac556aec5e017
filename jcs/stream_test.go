package jcs_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
)

// frames returns "line:canonical form" for each good frame, and "line:!" for each bad one.
func frames(t testing.TB, r io.Reader) (found []string) {
	stream := jcs.NewStream(r)
	for {
		frame, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return found
		}
		testkit.Check(t, err)
		shown := "!"
		if v, err := jcs.Parse(frame.Data); err == nil && frame.Err == nil {
			shown = v.String()
		}
		found = append(found, fmt.Sprintf("%d:%s", frame.Line, shown))
	}
}

func TestStream(t *testing.T) {
	for input, want := range map[string]string{
		"":                                    ``,
		"[]":                                  ``,
		"{}\r\n\r\n{\"a\":\"}\\\"\\\\\"}{}":   `1:{} 3:{"a":"}\"\\"} 3:{}`,
		"{\n\"a\":\n{\"b\":[\n{}]}\n}\n{}":    `1:{"a":{"b":[{}]}} 6:{}`,
		"[\n  {},\n  {}\n]\n[{}]":             `2:{} 3:{} 5:{}`,
		"[{},\n{}":                            `1:{} 2:{} 2:!`,
		"[{} {}]":                             `1:{} 1:! 1:{}`,
		"[{},]":                               `1:{} 1:!`,
		"{\"a\":\"cut\n{}\n":                  `1:! 2:{}`,
		"{\"a\":1\n{}\n":                      `1:! 2:{}`,
		"{\"a\":\n{}\n{}\n":                   `1:! 2:{} 3:{}`,
		"{}\nnot JSON\n{}\n{\"a\":\"\\":       `1:{} 2:! 3:{} 4:!`,
		"{\"a\":tru}\n{\"b\":[1,2],\"c\":{}}": `1:! 2:{"b":[1,2],"c":{}}`,
	} {
		if got := strings.Join(frames(t, iotest.OneByteReader(strings.NewReader(input))), " "); got != want {
			t.Errorf("%q: got %s, want %s", input, got, want)
		}
	}
}

func TestStreamAcrossReads(t *testing.T) {
	var input strings.Builder
	var want []string
	for i := range 40 {
		object := fmt.Sprintf(`{"a":"%s"}`, strings.Repeat(`\"}`, i*i*100+i))
		input.WriteString(object + "\n")
		want = append(want, fmt.Sprintf("%d:%s", i+1, object))
	}
	if !slices.Equal(frames(t, strings.NewReader(input.String())), want) {
		t.Error("objects changed where reads met")
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestStreamStopsAtTheLimit(t *testing.T) {
	frame, err := jcs.NewStream(io.MultiReader(strings.NewReader(`{"a":"`), endless('x'))).Next()
	testkit.Check(t, err)
	wantFault(t, frame.Err, jcs.TooLarge, "")
}
