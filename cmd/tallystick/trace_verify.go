package main

import (
	"cmp"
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
	Line     int            `json:"line,omitzero"`
	Executor string         `json:"executor,omitzero"`
	Notes    []string       `json:"notes,omitzero"`
}

func (a *app) traceVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Verify records against the trusted executors",
		Long: `Verify each TRACE record in a file, bare or in evidence such as an export. Its key must be an
executor's in the trust store. Exit 1 if one is invalid or there is none, and 3 if a transcript does not fit.
To check records against the calls that they cite, use tallystick verify.`,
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
		if options.MaxAge <= 0 {
			return errors.New("--max-age must be positive")
		}
		store, _, err := a.trustStore(*trustPath)
		if err != nil {
			return err
		}
		options.Now = at.orNow()
		seen, stale := map[evidence.State]bool{}, false
		report := func(verdict recordVerdict) error {
			seen[verdict.Record], stale = true, stale || verdict.Reason == trace.Stale
			if *format == formatJSON {
				return printJSON(a.stdout, verdict)
			}
			_, err := fmt.Fprintln(a.stdout, verdict.text(inputName(args[0])))
			return err
		}
		err = a.eachFrame(args[0], func(frame jcs.Frame) error {
			o, line, err := recordIn(frame)
			verdict := recordVerdict{Record: evidence.Invalid, Reason: trace.Malformed, Message: fmt.Sprint(err)}
			if err == nil {
				if !o.IsRecord() {
					return nil
				}
				verdict = judgeRecord(store, o.Trace, o.ToolTranscript, options)
			}
			verdict.Line = line
			return report(verdict)
		})
		if err == nil && len(seen) == 0 {
			err = report(recordVerdict{Record: evidence.Invalid, Reason: trace.Malformed, Message: inputName(args[0]) + " holds no TRACE record"})
		}
		if stale && at.IsZero() && *format != formatJSON {
			a.printHint("to judge a record as of the time when it was made, pass --at TIME")
		}
		switch {
		case err != nil:
			return err
		case seen[evidence.Invalid]:
			return withExit(int(evidence.ExitInvalid), nil)
		case seen[evidence.Mismatch]:
			return withExit(int(evidence.ExitMismatch), nil)
		}
		return nil
	}
	return cmd
}

func (v recordVerdict) text(file string) string {
	if v.Record != evidence.Verified && v.Line > 0 {
		v.Message = fmt.Sprintf("%s:%d: %s", file, v.Line, v.Message)
	}
	first := strings.TrimSpace(fmt.Sprint(v.Record, " ", v.Reason)) + ": " + display.Line(v.Message)
	return strings.Join(append([]string{first}, v.Notes...), "\nNote: ")
}

// recordIn reads an evidence object or a bare record. The line is that of the fault, if there is one.
func recordIn(frame jcs.Frame) (o evidence.Object, line int, err error) {
	if o, err = evidence.ParseObject(frame.Data); err == nil || frame.Err != nil {
		return o, frame.Line, cmp.Or(frame.Err, err)
	}
	bare, fault := jcs.Parse(frame.Data)
	if refusal, ok := errors.AsType[*jcs.Error](fault); ok {
		return o, frame.Line + refusal.Line(frame.Data) - 1, fault
	}
	if bare.Get("eat_profile").IsZero() {
		return o, frame.Line, err
	}
	return evidence.Object{Trace: bare}, frame.Line, nil
}

func judgeRecord(store *trust.Store, value, transcript jcs.Value, options trace.Options) recordVerdict {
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
	notes := record.Notes()
	if transcript.IsZero() && !value.Get("tool_transcript").IsZero() {
		notes = append(notes, "no tool_transcript came with the record, so its hash was not checked")
	}
	return recordVerdict{
		Record: evidence.Verified, Executor: record.Executor(), Notes: notes,
		Message: record.Executor() + " signed it, citing " + counted(len(citations), "call", "calls"),
	}
}
