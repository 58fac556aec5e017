package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trace"
	"github.com/tallystick-project/tallystick/trust"
)

type recordVerdict struct {
	Record   evidence.State `json:"record"`
	Reason   trace.Reason   `json:"reason,omitzero"`
	Message  string         `json:"message"`
	Executor string         `json:"executor,omitzero"`
	Notes    []string       `json:"notes,omitzero"`
}

func (a *app) traceVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Verify one record against the trusted executors",
		Long: `Verify one TRACE record, bare or under "trace" with its "tool_transcript". Its key must be an
executor's in the trust store. Exit 1 if it is invalid, and 3 if the transcript does not fit it.
To check it against the calls that it cites, use tallystick verify.`,
		Example: `  tallystick trace verify record.json
  tallystick trace verify record.json --trust trust.json --at 2027-01-31T09:00:00Z`,
		Args: cobra.ExactArgs(1),
	}
	var options trace.Options
	var at timeFlag
	trustPath, format := cmd.Flags().String("trust", "", "trust store `file` (default: the state directory's)"), formatFlag(cmd)
	cmd.Flags().Var(&at, "at", "judge it at this time, in Unix seconds or RFC 3339 (default now)")
	cmd.Flags().DurationVar(&options.MaxAge, "max-age", 24*time.Hour, "how old it may be")
	cmd.Flags().StringVar(&options.Nonce, "nonce", "", "the `nonce` that it must carry")

	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := refuseEmptyFlags(cmd, "trust", "nonce"); err != nil {
			return err
		}
		store, _, err := a.trustStore(*trustPath)
		if err != nil {
			return err
		}
		value, err := a.readJSON(args[0], jcs.SafeIntegers)
		if value.IsZero() {
			return err
		}
		options.Now, options.MaxAge = at.orNow(), max(options.MaxAge, time.Nanosecond) // zero would mean the default
		verdict := recordVerdict{Record: evidence.Invalid, Reason: trace.Malformed, Message: fmt.Sprint(err)}
		if err == nil {
			verdict = judgeRecord(store, value, options)
		}
		exit := int((&evidence.Result{Authorization: verdict.Record}).Exit())
		if *format == formatJSON {
			return withExit(exit, printJSON(a.stdout, verdict))
		}
		if verdict.Reason == trace.Stale && at.IsZero() {
			defer a.printHint("to judge it as of the time when it was made, pass --at TIME")
		}
		first := strings.TrimSpace(fmt.Sprint(verdict.Record, " ", verdict.Reason)) + ": " + display.Line(verdict.Message)
		_, err = fmt.Fprintln(a.stdout, strings.Join(append([]string{first}, verdict.Notes...), "\nNote: "))
		return withExit(exit, err)
	}
	return cmd
}

func judgeRecord(store *trust.Store, value jcs.Value, options trace.Options) recordVerdict {
	var transcript jcs.Value
	if !value.Get("trace").IsZero() && value.Get("eat_profile").IsZero() {
		value, transcript = value.Get("trace"), value.Get("tool_transcript")
	}
	var citations []trace.Citation
	record, err := trace.Verify(store, value, options)
	if err == nil {
		citations, err = record.Citations(transcript)
	}
	if err != nil {
		verdict := recordVerdict{Record: evidence.Invalid, Message: err.Error()}
		if refusal, ok := errors.AsType[*trace.Error](err); ok {
			verdict.Reason = refusal.Reason
		}
		if verdict.Reason == trace.TranscriptMismatch {
			verdict.Record = evidence.Mismatch
		}
		return verdict
	}
	return recordVerdict{
		Record: evidence.Verified, Executor: record.Executor(), Notes: record.Notes(),
		Message: record.Executor() + " signed it, citing " + counted(len(citations), "call", "calls"),
	}
}
