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
	formatHTML = "html"
)

// formatFlag adds --format, which takes text, json and any further formats.
func formatFlag(cmd *cobra.Command, further ...string) *string {
	return choiceFlag(cmd, "format", "output format", append([]string{formatText, formatJSON}, further...)...)
}

// choiceFlag adds a flag that takes one of the choices. The first is the default.
func choiceFlag(cmd *cobra.Command, name, usage string, choices ...string) *string {
	c := &choice{value: choices[0], choices: choices}
	cmd.Flags().Var(c, name, usage)
	complete := cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc(name, complete) // it cannot fail for a flag that was just added
	return &c.value
}

// A choice is the value of a choiceFlag.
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
type timeFlag struct {
	time.Time
	takesDuration bool // it also takes a duration, counted back from now
}

func (t *timeFlag) Type() string { return "time" }

func (t *timeFlag) String() string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func (t *timeFlag) Set(value string) error {
	if t.takesDuration {
		if ago, err := time.ParseDuration(value); err == nil && ago > 0 {
			t.Time = time.Now().Add(-ago)
			return nil
		}
	}
	var parsed time.Time
	seconds, err := strconv.ParseInt(value, 10, 64)
	if err == nil {
		parsed = time.Unix(seconds, 0)
	} else {
		parsed, err = time.Parse(time.RFC3339, value)
	}
	if err != nil || parsed.Unix() < 0 || parsed.Year() > 9999 {
		message := "want Unix seconds, or RFC 3339 such as 2027-01-31T09:00:00Z"
		if t.takesDuration {
			message += ", or a duration such as 90m or 48h"
		}
		return errors.New(message)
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

// orZero returns the flag's value in Unix seconds. It returns 0 only if the flag was not set.
func (t *timeFlag) orZero() int64 {
	if t.IsZero() {
		return 0
	}
	return max(t.Unix(), 1)
}

// refuseEmptyFlags keeps an unset shell variable from quietly turning a check off.
func refuseEmptyFlags(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}
