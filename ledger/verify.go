package ledger

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/tallystick-project/tallystick/evidence"
)

// Verify checks the whole ledger as an auditor would: it streams its export to v.
func (l *Ledger) Verify(ctx context.Context, v *evidence.Verifier, emit func(*evidence.Result) error) (*evidence.Summary, error) {
	return verifyStream(ctx, v, func(w io.Writer) error { return l.Export(ctx, w, ExportOptions{}) }, emit)
}

func verifyStream(ctx context.Context, v *evidence.Verifier, write func(io.Writer) error, emit func(*evidence.Result) error) (*evidence.Summary, error) {
	r, w := io.Pipe()
	written := make(chan error)
	go func() {
		err := write(w)
		w.CloseWithError(err)
		written <- err
	}()
	summary, err := v.Verify(ctx, []evidence.Source{{Name: "ledger", Reader: r}}, emit)
	r.Close()
	if failed := <-written; failed != nil && !errors.Is(failed, io.ErrClosedPipe) {
		return nil, failed
	}
	return summary, err
}

// Judge returns the verdict on each of these calls, in the same order, by
// verifying their extract. A call that the checkpoint does not prove is invalid.
//
// An extract says nothing about other entries: only [Ledger.Verify] shows that
// the log is whole, and which calls a TRACE record covers.
func (l *Ledger) Judge(ctx context.Context, v *evidence.Verifier, ids ...string) ([]*evidence.Result, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	byID := map[string]*evidence.Result{}
	summary, err := verifyStream(ctx, v, func(w io.Writer) error { return l.Extract(ctx, w, ExportOptions{}, ids...) },
		func(r *evidence.Result) error {
			r.File, r.Line, byID[r.ID] = "", 0, r
			return nil
		})
	results := make([]*evidence.Result, len(ids))
	for i, id := range ids {
		results[i] = byID[id]
	}
	fault := evidence.Finding{Reason: evidence.LogProofInvalid, Message: "the ledger's index does not match its entries"}
	switch {
	case errors.Is(err, ErrCorrupt):
		fault.Message = err.Error()
	case err != nil:
		return nil, err
	case len(summary.Problems) > 0:
		fault.Reason, fault.Message = summary.Problems[0].Reason, summary.Problems[0].Message
	case !slices.Contains(results, nil):
		return results, nil
	}
	if len(ids) == 1 {
		return []*evidence.Result{{ID: ids[0], Authorization: evidence.Invalid, Finding: fault}}, nil
	}
	// One bad entry spoils an extract, so find out whose it is.
	for i, id := range ids {
		alone, err := l.Judge(ctx, v, id)
		if err != nil {
			return nil, err
		}
		results[i] = alone[0]
	}
	return results, nil
}
