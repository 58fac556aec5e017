package main

import "github.com/spf13/cobra"

func (a *app) serviceCommands() []*cobra.Command {
	return []*cobra.Command{a.serveCommand(), a.hookCommand()}
}
