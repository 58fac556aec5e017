package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/internal/merklelog"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trust"
)

const formatHTML = "html"

type verifyFlags struct {
	trust, policy, expect, executor, since string
	at                                     timeFlag
	maxAge                                 time.Duration
	allowSelfObservation                   bool
}

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [FILE...]",
		Short: "Check that each call was approved, ran once, and had its effect",
		Long: `Verify evidence offline. "-" is standard input; with no file, verify the ledger.
Without --trust, the trust store and policy are the state directory's. With it, only flags count.

Exit codes (the smallest that applies):
  0  at least one call, and nothing below    4  denied
  1  invalid, a broken log, or no calls      5  contradicted
  2  usage, configuration or I/O error       6  not established although a
  3  mismatch or replay                         predicate applies, or withheld`,
		Example: `  tallystick verify
  tallystick verify --trust trust.json --policy policy.yaml export.jsonl
  tallystick verify --at 2027-01-31T09:00:00Z --executor gate --expect observation.paid call.json seen.json
  tallystick verify --since monday.checkpoint --format html > report.html`,
	}
	var f verifyFlags
	flags := cmd.Flags()
	flags.StringVar(&f.trust, "trust", "", "trust store `file`")
	flags.StringVar(&f.policy, "policy", "", "policy `file` that gives each call's predicate")
	flags.Var(&f.at, "at", "judge everything at this time, in Unix seconds or RFC 3339 (default: when it was provably logged, else now)")
	flags.StringVar(&f.expect, "expect", "", "a `CEL` predicate for every call, in place of the policy's")
	flags.DurationVar(&f.maxAge, "max-age", bridge.DefaultMaxAge, "how old an observation may be")
	flags.StringVar(&f.executor, "executor", "", "the `identity` that ran the calls (default: who signed the checkpoint or TRACE record)")
	flags.BoolVar(&f.allowSelfObservation, "allow-self-observation", false, "count the executor's own observations")
	flags.StringVar(&f.since, "since", "", "a checkpoint `file` kept earlier, which the log must extend")
	format := formatFlag(cmd, formatHTML)

	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		if err := refuseEmptyFlags(cmd, "trust", "policy", "expect", "executor", "since"); err != nil {
			return err
		}
		verifier, err := a.verifier(&f)
		if err != nil {
			return err
		}
		printer := newVerdictPrinter(*format, verifier, commandLine(cmd, files), a.unchecked(verifier, files))
		summary, err := a.verify(cmd.Context(), verifier, files, printer)
		if err != nil {
			return err
		}
		return withExit(int(summary.Exit), nil)
	}
	return cmd
}

// unchecked names the checks that this command line may seem to ask for, and does not.
func (a *app) unchecked(v *evidence.Verifier, files []string) (notes []string) {
	if len(files) == 0 && !a.stdinIsTerminal() {
		notes = append(notes, `this is the ledger; to verify standard input, pass "-"`)
	}
	if v.Policy == nil && v.Expect == nil {
		notes = append(notes, "no effect was checked; say what to expect with --policy or --expect")
	}
	return notes
}

// refuseEmptyFlags keeps an unset shell variable from quietly turning a check off.
func refuseEmptyFlags(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

func (a *app) verifier(f *verifyFlags) (v *evidence.Verifier, err error) {
	if f.maxAge < 0 {
		return nil, errors.New("--max-age must not be negative")
	}
	v = &evidence.Verifier{
		At: f.at.Time, Executor: f.executor, AllowSelfObservation: f.allowSelfObservation,
		MaxAge: max(f.maxAge, time.Nanosecond), // zero would mean the default
	}
	var ownPolicy string
	if v.Trust, ownPolicy, err = a.trustStore(f.trust); err != nil {
		return nil, err
	}
	if policyPath := cmp.Or(f.policy, ownPolicy); policyPath != "" {
		if v.Policy, err = statedir.ReadPolicy(policyPath, policy.Parse); err != nil {
			return nil, err
		}
	}
	if f.expect != "" {
		if v.Expect, err = policy.CompilePredicate(f.expect); err != nil {
			return nil, fmt.Errorf("--expect: %w", err)
		}
	}
	if f.since != "" {
		v.Since, err = a.readCheckpoint(f.since, v.Trust)
	}
	return v, err
}

// trustStore loads the store at path or, if that is empty, the state directory's, and then names its policy too.
func (a *app) trustStore(path string) (store *trust.Store, policyPath string, err error) {
	if path == "" {
		dir, err := a.stateDir()
		if err != nil {
			return nil, "", withHint(err, "to verify someone else's evidence, name the keys that you trust with --trust FILE")
		}
		path, policyPath = dir.TrustPath(), dir.PolicyPath()
	}
	store, err = statedir.ReadStore(path)
	return store, policyPath, err
}

// readCheckpoint takes either format of the checkpoint command.
func (a *app) readCheckpoint(path string, store *trust.Store) (string, error) {
	data, err := a.readInput(path)
	if err != nil {
		return "", err
	}
	if object, err := evidence.ParseObject(data); err == nil {
		data = []byte(object.Checkpoint)
	}
	var note strings.Builder
	for line := range strings.Lines(strings.TrimSpace(string(data))) {
		note.WriteString(strings.TrimSpace(line) + "\n")
	}
	if _, _, err := merklelog.OpenCheckpoint(note.String(), store); err != nil {
		return "", withHint(fmt.Errorf("%s: %w", inputName(path), err), "--since takes what tallystick checkpoint prints")
	}
	return note.String(), nil
}

// verifyEvidence verifies the files or, if there are none, the ledger.
func (a *app) verifyEvidence(ctx context.Context, v *evidence.Verifier, files []string, emit func(*evidence.Result) error) (*evidence.Summary, error) {
	if len(files) == 0 {
		l, err := a.openLedger(ctx)
		if err != nil {
			return nil, err
		}
		defer l.Close()
		summary, err := l.Verify(ctx, v, emit)
		return summary, withLedgerHint(err)
	}
	var sources []evidence.Source
	for _, path := range files {
		sources = append(sources, a.source(path))
	}
	return v.Verify(ctx, sources, emit)
}

// commandLine repeats the check. It leaves out where our own state is, which may hold a password.
func commandLine(cmd *cobra.Command, files []string) []string {
	line := strings.Fields(cmd.CommandPath())
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "format" {
			line = append(line, "--"+flag.Name+"="+flag.Value.String())
		}
	})
	return append(line, files...)
}

func (a *app) verify(ctx context.Context, v *evidence.Verifier, files []string, printer verdictPrinter) (*evidence.Summary, error) {
	out := bufio.NewWriterSize(a.stdout, 64<<10)
	bar := &progressBar{to: a.stderr}
	_, streams := printer.(*jsonPrinter)
	showBar := display.IsTerminal(a.stderr) && (!streams || !display.IsTerminal(a.stdout))
	tune := tuneForVerifying()
	v.Progress = func(read, judged int) {
		tune(read)
		if showBar {
			bar.show(read, judged)
		}
	}
	summary, err := a.verifyEvidence(ctx, v, files, func(r *evidence.Result) error { return printer.call(out, r) })
	bar.clear()
	if err == nil {
		err = out.Flush()
	}
	if err == nil {
		err = printer.finish(a.stdout, summary)
	}
	return summary, err
}
