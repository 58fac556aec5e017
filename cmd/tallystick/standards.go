package main

import "github.com/spf13/cobra"

func (a *app) standardCommands() []*cobra.Command { return nil }
