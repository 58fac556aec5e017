package main

import "github.com/spf13/cobra"

func (a *app) policyCommands() []*cobra.Command {
	return []*cobra.Command{
		a.observerCommand(),
		parentCommand("policy", "Check and draft the rules that decide calls", a.policyCheckCommand(), a.policyDraftCommand()),
	}
}
