package main

import "github.com/spf13/cobra"

func (a *app) gatewayCommands() []*cobra.Command { return nil }
