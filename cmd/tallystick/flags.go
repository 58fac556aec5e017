package main

import (
	"fmt"
	"slices"
	"strings"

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

// refuseEmptyFlags keeps an unset shell variable from quietly turning a check off.
func refuseEmptyFlags(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}
