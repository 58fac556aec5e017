package main

import "github.com/spf13/cobra"

func (a *app) consoleCommands() []*cobra.Command { return nil }
