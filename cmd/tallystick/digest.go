package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/jcs"
)

// exitNoCanonicalForm is for JSON that has no digest.
const exitNoCanonicalForm = 1

func (a *app) digestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "digest [FILE]",
		Short: "Print a JSON value's digest or canonical bytes",
		Long: `Print the SHA-256 digest of a JSON value's RFC 8785 form, to compare with another
implementation. With no file, read standard input. Exit 1 if there is no canonical form.`,
		Example: `  tallystick digest call.json
  echo '{"b": 1e2, "a": "é"}' | tallystick digest --canonical
  tallystick digest --numbers pic --format json args.json`,
		Args: cobra.MaximumNArgs(1),
	}
	format := formatFlag(cmd)
	numbers := choiceFlag(cmd, "numbers", "whose rule to apply to whole numbers beyond 2^53", "bridge", "pic", "rfc8785")
	canonical := cmd.Flags().Bool("canonical", false,
		"print the canonical bytes instead; only a terminal gets hidden characters escaped")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		rule := jcs.SafeIntegers
		switch *numbers {
		case "pic":
			rule = jcs.SafeLiterals
		case "rfc8785":
			rule = jcs.AnyDouble
		}
		value, err := a.readJSON(fileOrStdin(args), rule)
		if _, refused := errors.AsType[*jcs.Error](err); refused {
			return withExit(exitNoCanonicalForm, err)
		}
		if err != nil {
			return err
		}
		switch {
		case *format == formatJSON:
			err = printJSON(a.stdout, struct {
				Canonical string `json:"canonical"`
				Digest    string `json:"digest"`
			}{Canonical: value.String(), Digest: value.Digest().String()})
		case *canonical && display.IsTerminal(a.stdout):
			_, err = fmt.Fprintf(a.stdout, "%s\n", display.JSON(value.AppendTo(nil)))
		case *canonical:
			_, err = fmt.Fprint(a.stdout, value)
		default:
			_, err = fmt.Fprintln(a.stdout, value.Digest())
		}
		return err
	}
	return cmd
}
