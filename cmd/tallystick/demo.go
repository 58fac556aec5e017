package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/internal/door/demo"
)

func (a *app) demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "See the whole story, with no set-up",
		Long: `Run real calls through a real gate, ledger and observer in a new temporary directory, and
show what the evidence proves about each. Your own state directory is not touched.`,
		Example: "  tallystick demo",
		Args:    cobra.NoArgs,
	}
	format := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := os.MkdirTemp("", "tallystick-demo-")
		if err != nil {
			return err
		}
		dir, err = filepath.Abs(dir)
		if err != nil {
			return err
		}
		steps := 0
		err = demo.Run(cmd.Context(), dir, func(step demo.Step) error {
			steps++
			if *format == formatJSON {
				return printJSON(a.stdout, step)
			}
			_, err := fmt.Fprintf(a.stdout, "%d. %s\n   → %s: %s\n\n",
				steps, step.Story, display.Strong.Paint(a.stdout, step.Verdict), display.Line(step.Message))
			return err
		})
		if err != nil {
			return err
		}
		if *format == formatJSON {
			return printJSON(a.stdout, map[string]string{"dir": dir})
		}
		_, err = fmt.Fprintf(a.stdout, `The keys, policy, ledger and evidence are in %[1]s
Open %[2]s in a browser, or check them yourself
(go install ./cmd/tallystick puts the command on your PATH):

  cd %[1]s
  tallystick log --dir %[3]s
  tallystick policy history --dir %[3]s
  tallystick verify --trust %[4]s %[5]s
  tallystick verify --trust %[4]s %[6]s

To protect a server of your own, start with: tallystick init
`, dir, filepath.Join(dir, demo.ReportFile), demo.StateDir, demo.TrustFile, demo.ExportFile, demo.EditedFile)
		return err
	}
	return cmd
}
