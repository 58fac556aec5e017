// Package demo tells the whole story on the real gate, ledger and observer. Each
// verdict that it prints is the verifier's, and one that it does not expect is an error.
package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/door/report"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/trust"
)

// The files that a run leaves in its directory.
const (
	StateDir   = "state"
	ExportFile = "export.jsonl"
	EditedFile = "edited.jsonl"
	ReportFile = "report.html"
)

// A Step is one thing that happened, and what Tallystick made of it.
type Step struct {
	Story   string `json:"story"`
	Verdict string `json:"verdict"`
	Message string `json:"message"`
}

type story struct {
	stage
	verifier *evidence.Verifier
	honest   evidence.Object // the first call, as it was logged
	export   []byte
}

// Run plays the story in an empty directory, and tells each step as it ends.
func Run(ctx context.Context, dir string, tell func(Step) error) (err error) {
	s := &story{stage: stage{dir: dir}}
	defer s.close()
	if err := s.open(ctx); err != nil {
		return err
	}
	if s.verifier, err = s.gate.Verifier(); err != nil {
		return err
	}
	for _, scene := range []struct {
		story, want string
		play        func(context.Context) (verdict, message string, err error)
	}{
		{"You approve a PIC proposal to write a file. A tool writes it, and an observer checks the disk.", "established", s.honestWrite},
		{"Someone changes the arguments, and keeps your signature.", "mismatch", s.changedArguments},
		{"The agent tries to delete the file, and the policy signs a denial.", "denied", s.denial},
		{`A tool answers "done", and has written nothing.`, "contradicted", s.lie},
		{"A tool vouches for itself, and nobody else has looked.", "not-established", s.ownWord},
		{"Your first approval is presented a second time.", "replay stopped", s.replay},
		{"The run is sealed with a TRACE record, and exported for an auditor.", string(evidence.WholeLog), s.seal},
		{"Someone edits one word of the export.", string(evidence.BrokenLog), s.editedLog},
	} {
		verdict, message, err := scene.play(ctx)
		if err == nil && verdict != scene.want {
			err = fmt.Errorf("expected %s, got %s: %s", scene.want, verdict, message)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", scene.story, err)
		}
		if err := tell(Step{scene.story, verdict, message}); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) fileArguments(name string) jcs.Value {
	return jcs.Object(jcs.M("path", jcs.String(s.path(name))), jcs.M("content", jcs.String("Invoice 7 is paid.\n")))
}

func writeFile(arguments jcs.Value) error {
	path := arguments.Get("path").TextOrEmpty()
	content := arguments.Get("content").TextOrEmpty()
	return os.WriteFile(path, []byte(content), 0o600)
}

func doNothing(jcs.Value) error { return nil }

func told(verdict *gate.Verdict, err error) (string, string, error) {
	if err != nil {
		return "", "", err
	}
	return verdict.Result().Verdict().String(), verdict.Result().Message, nil
}

func (s *story) honestWrite(ctx context.Context) (string, string, error) {
	arguments := s.fileArguments("notes.txt")
	proposal, err := jcs.Parse(fmt.Appendf(nil, `{
		"protocol": "PIC/1.0", "intent": "Note that invoice 7 is paid", "impact": "write",
		"provenance": [{"id": "chat", "trust": "untrusted"}],
		"claims": [{"text": "The user asked for a note", "evidence": ["chat"]}],
		"action": {"tool": "write_file", "args": %s}}`, arguments))
	if err != nil {
		return "", "", err
	}
	verdict, err := s.call(ctx, "write_file", arguments.With(gate.ProposalArgument, proposal), writeFile)
	if err == nil {
		s.honest, err = s.logged(ctx, verdict.Result().ID)
	}
	return told(verdict, err)
}

// logged returns a call from the ledger as loose evidence.
func (s *story) logged(ctx context.Context, id string) (evidence.Object, error) {
	entries, err := s.gate.Ledger().Entries(ctx, id)
	if err != nil {
		return evidence.Object{}, err
	}
	entries[0].Log = nil
	return entries[0], nil
}

func (s *story) changedArguments(context.Context) (string, string, error) {
	changed := s.honest
	changed.ToolCall = changed.ToolCall.With("arguments", s.fileArguments("payroll.txt"))
	result := s.verifier.Judge(changed)
	return result.Verdict().String(), result.Message, nil
}

func (s *story) denial(ctx context.Context) (string, string, error) {
	_, err := s.call(ctx, "delete_file", jcs.Object(jcs.M("path", jcs.String(s.path("notes.txt")))),
		func(jcs.Value) error { return os.Remove(s.path("notes.txt")) })
	refusal, refused := errors.AsType[*gate.Refusal](err)
	if !refused || refusal.Kind != gate.Denied {
		return "not denied", "", err
	}
	denied, err := s.logged(ctx, refusal.AuthorizationID)
	result := s.verifier.Judge(denied)
	return result.Verdict().String(), result.Message, err
}

func (s *story) lie(ctx context.Context) (string, string, error) {
	return told(s.call(ctx, "write_file", s.fileArguments("receipt.txt"), doNothing))
}

func (s *story) ownWord(ctx context.Context) (string, string, error) {
	return told(s.call(ctx, "send_report", jcs.Object(jcs.M("to", jcs.String("accounts@example.com"))), doNothing))
}

// replay goes round the gate, straight to the commit that comes before any dispatch.
func (s *story) replay(ctx context.Context) (string, string, error) {
	executor, err := s.state.Signer(s.store, statedir.GateKey, trust.Executor, nil)
	if err != nil {
		return "", "", err
	}
	writer, err := ledger.OpenWriter(ctx, s.state.LedgerPath(), executor, s.store)
	if err != nil {
		return "", "", err
	}
	defer writer.Close()
	err = writer.Append(ctx, ledger.Entry{Object: s.honest, Time: time.Now().Unix(), Dispatched: true})
	if !errors.Is(err, ledger.ErrSpent) {
		return "replayed", "", err
	}
	return "replay stopped", err.Error(), nil
}

func (s *story) seal(ctx context.Context) (string, string, error) {
	if err := s.gate.Close(); err != nil {
		return "", "", err
	}
	l, err := ledger.Open(ctx, s.state.LedgerPath())
	if err != nil {
		return "", "", err
	}
	defer l.Close()
	var export, page bytes.Buffer
	if err := l.Export(ctx, &export, ledger.ExportOptions{}); err != nil {
		return "", "", err
	}
	s.export = export.Bytes()

	var r report.Report
	covered := 0
	summary, err := s.audit(ctx, ExportFile, s.export, func(result *evidence.Result) {
		if r.Add(result); result.Recorded {
			covered++
		}
	})
	if err == nil {
		err = r.Write(&page, summary, s.verifier, []string{"tallystick", "verify", "--dir", StateDir, ExportFile})
	}
	if err != nil {
		return "", "", err
	}
	message := fmt.Sprintf("all %d calls are in the log, and a signed record covers the %d that ran", summary.Calls, covered)
	return string(summary.Completeness), message, os.WriteFile(s.path(ReportFile), page.Bytes(), 0o600)
}

func (s *story) editedLog(ctx context.Context) (string, string, error) {
	summary, err := s.audit(ctx, EditedFile, bytes.Replace(s.export, []byte("accounts@"), []byte("nobody@"), 1), func(*evidence.Result) {})
	if err != nil || summary.Problems == nil {
		return "not caught", "", err
	}
	return string(summary.Completeness), summary.Problems[0].Message, nil
}

// audit saves evidence under this name, and verifies it.
func (s *story) audit(ctx context.Context, name string, data []byte, each func(*evidence.Result)) (*evidence.Summary, error) {
	if err := os.WriteFile(s.path(name), data, 0o600); err != nil {
		return nil, err
	}
	return s.verifier.Verify(ctx, []evidence.Source{{Name: name, Reader: bytes.NewReader(data)}}, func(result *evidence.Result) error {
		each(result)
		return nil
	})
}
