package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// The values of --format.
const (
	formatText = "text"
	formatJSON = "json"
)

// formatFlag adds --format, which takes text, json and any further formats.
func formatFlag(cmd *cobra.Command, further ...string) *string {
	return choiceFlag(cmd, "format", "output format", append([]string{formatText, formatJSON}, further...)...)
}

// choiceFlag adds a flag that takes one of the choices. The first is the default.
func choiceFlag(cmd *cobra.Command, name, usage string, choices ...string) *string {
	c := &choice{value: choices[0], choices: choices}
	cmd.Flags().Var(c, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return &c.value
}

type choice struct {
	value   string
	choices []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.choices, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.choices, value) {
		return fmt.Errorf("want one of %s", strings.Join(c.choices, ", "))
	}
	c.value = value
	return nil
}

// A timeFlag takes Unix seconds or RFC 3339. It is the zero Time until it is set.
type timeFlag struct{ time.Time }

func (t *timeFlag) Type() string { return "time" }

func (t *timeFlag) String() string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func (t *timeFlag) Set(value string) error {
	parsed, err := time.Parse(time.RFC3339, value)
	if seconds, notNumber := strconv.ParseInt(value, 10, 64); notNumber == nil {
		parsed, err = time.Unix(seconds, 0), nil
	}
	if err != nil || parsed.Unix() < 0 || parsed.Year() > 9999 {
		return errors.New("want Unix seconds, or RFC 3339 such as 2027-01-31T09:00:00Z")
	}
	t.Time = parsed
	return nil
}

// orNow returns the flag's value in Unix seconds, or the present if it was not set.
func (t *timeFlag) orNow() int64 {
	if t.IsZero() {
		return time.Now().Unix()
	}
	return t.Unix()
}
