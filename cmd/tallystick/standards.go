package main

import "github.com/spf13/cobra"

func (a *app) standardCommands() []*cobra.Command {
	return []*cobra.Command{
		parentCommand("pic", "Verify PIC/1.0 action proposals", a.picVerifyCommand()),
		parentCommand("trace", "Sign and verify TRACE v0.2 records", a.traceSignCommand(), a.traceVerifyCommand()),
	}
}
