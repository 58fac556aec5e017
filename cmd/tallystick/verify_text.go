package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/internal/door/report"
)

// A verdictPrinter writes verify's output in one format.
type verdictPrinter interface {
	call(io.Writer, *evidence.Result) error
	finish(io.Writer, *evidence.Summary) error
}

func newVerdictPrinter(format string, v *evidence.Verifier, command, notes []string) verdictPrinter {
	switch format {
	case formatJSON:
		return &jsonPrinter{}
	case formatHTML:
		return &htmlPrinter{verifier: v, command: command}
	default:
		return &textPrinter{table: display.NewTable("CALL", "TOOL", "AUTHORIZATION", "RECORD", "OUTCOME", "REASON"), notes: notes}
	}
}

type htmlPrinter struct {
	report   report.Report
	verifier *evidence.Verifier
	command  []string
}

func (p *htmlPrinter) call(_ io.Writer, r *evidence.Result) error {
	p.report.Add(r)
	return nil
}

func (p *htmlPrinter) finish(w io.Writer, s *evidence.Summary) error {
	return p.report.Write(w, s, p.verifier, p.command)
}

type jsonPrinter struct{}

func (*jsonPrinter) call(w io.Writer, r *evidence.Result) error { return printJSON(w, r) }

func (*jsonPrinter) finish(w io.Writer, s *evidence.Summary) error {
	return printJSON(w, map[string]*evidence.Summary{"summary": s})
}

// How many calls the table lists. The summary counts all of them.
const mostPassedRows, mostFailedRows = 50, 200

type textPrinter struct {
	table          *display.Table
	passed, failed int
	findings       []evidence.Finding
	notes          []string
}

func (p *textPrinter) call(_ io.Writer, r *evidence.Result) error {
	if r.Verdict().Passed() {
		if p.passed++; p.passed > mostPassedRows {
			return nil
		}
	} else {
		if p.failed++; p.failed > mostFailedRows {
			return nil
		}
		p.findings = append(p.findings, r.Finding)
	}
	authorization, outcome := display.Cell{Text: string(r.Authorization), Tone: verdictTone(r.Verdict())}, display.Cell{Text: "-"}
	if r.Authorization == evidence.Verified {
		authorization.Tone, outcome = display.Good, display.Cell{Text: cmp.Or(string(r.Outcome), "successor "+string(r.Successor)), Tone: verdictTone(r.Verdict())}
	}
	recorded := "no"
	if r.Recorded {
		recorded = "yes"
	}
	p.table.Add(display.Cell{Text: display.Abridge(cmp.Or(r.ID, "-"), 40)}, display.Cell{Text: display.Abridge(cmp.Or(r.Tool, "-"), 40)},
		authorization, display.Cell{Text: recorded}, outcome, display.Cell{Text: string(r.Reason)})
	return nil
}

func verdictTone(v evidence.Verdict) display.Tone {
	switch {
	case v.Exit() == evidence.ExitNotEstablished:
		return display.Caution
	case !v.Passed():
		return display.Bad
	case v == evidence.VerdictEstablished:
		return display.Good
	default:
		return display.Plain
	}
}

func (p *textPrinter) finish(w io.Writer, s *evidence.Summary) error {
	var text strings.Builder
	if s.Calls > 0 {
		if err := p.table.Flush(w); err != nil {
			return err
		}
		if passed, failed := max(p.passed-mostPassedRows, 0), max(p.failed-mostFailedRows, 0); passed+failed > 0 {
			fmt.Fprintf(&text, "… and %d more that passed, %d more that did not; --format json lists them all\n", passed, failed)
		}
		text.WriteString("\n")
	}

	// What is wrong with the evidence as a whole comes first, as it often explains the calls.
	var findings []evidence.Finding
	for _, problem := range s.Problems {
		findings = append(findings, problem.Finding)
	}
	var hints []string
	for _, f := range append(findings, p.findings...) {
		message := f.Message
		if where := f.Where(); where != "" && !strings.HasPrefix(message, f.File+":") {
			message = where + ": " + message
		}
		fmt.Fprintln(&text, display.Line(display.Abridge(message, 500)))
		if f.Hint != "" && !slices.Contains(hints, f.Hint) {
			hints = append(hints, f.Hint)
			fmt.Fprintln(&text, " ", display.Caution.Paint(w, "hint:"), display.Line(f.Hint))
		}
	}
	if more := s.ProblemCount - len(s.Problems); more > 0 {
		fmt.Fprintf(&text, "… and %d more problems\n", more)
	}
	if s.ProblemCount+p.failed > 0 {
		text.WriteString("\n")
	}

	verdict := display.Good.Paint(w, "PASSED")
	if s.Exit != evidence.ExitPassed {
		verdict = display.Bad.Paint(w, "FAILED")
	}
	fmt.Fprintf(&text, "%s  %s\n%s\n", verdict, tally(s), display.Line(completeness(s)))
	for _, note := range append(p.notes, s.Notes...) {
		fmt.Fprintln(&text, display.Faint.Paint(w, "Note: "+display.Line(note)))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// tally reads like "3 calls: 2 verified (1 established, 1 contradicted), 1 denied".
func tally(s *evidence.Summary) string {
	list := func(labels []string, counts ...int) string {
		var parts []string
		for i, count := range counts {
			if count > 0 {
				parts = append(parts, fmt.Sprint(count, " ", labels[i]))
			}
		}
		return strings.Join(parts, ", ")
	}
	outcomes := list([]string{"established", "contradicted", "not established", "with a refused successor"},
		s.Established, s.Contradicted, s.NotEstablished, s.SuccessorRefused)
	calls := list([]string{"verified (" + outcomes + ")", "invalid", "mismatched", "denied", "blocked", "withheld"},
		s.Verified, s.Invalid, s.Mismatch, s.Denied, s.Blocked, s.Withheld)
	return strings.TrimSuffix(counted(s.Calls, "call", "calls")+": "+calls, ": ")
}

func completeness(s *evidence.Summary) string {
	var entries int64
	var signers []string
	for _, log := range s.Logs {
		if entries += log.Entries; !slices.Contains(signers, log.Executor) {
			signers = append(signers, log.Executor)
		}
	}
	shown := counted(int(entries), "entry", "entries") + " under a checkpoint signed by " + strings.Join(signers, ", ")
	if s.Extends != nil {
		shown += fmt.Sprintf(", which extends the earlier one of size %d", *s.Extends)
	}
	if s.Unlogged > 0 {
		shown += ", and " + counted(s.Unlogged, "object", "objects") + " from outside the log"
	}
	switch s.Completeness {
	case evidence.WholeLog:
		return "Whole log: " + shown + "."
	case evidence.Extract:
		return "Extract: " + shown + ". The log may hold others."
	case evidence.BrokenLog:
		return "Broken log: it is not shown to be whole."
	default:
		return "Loose evidence: nothing shows that no call was left out."
	}
}

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
