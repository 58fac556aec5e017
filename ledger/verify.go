package ledger

import (
	"context"
	"errors"
	"io"

	"github.com/tallystick-project/tallystick/evidence"
)

// Verify checks the whole ledger as an auditor would: it streams its export to v.
func (l *Ledger) Verify(ctx context.Context, v *evidence.Verifier, emit func(*evidence.Result) error) (*evidence.Summary, error) {
	return verifyStream(ctx, v, func(w io.Writer) error { return l.Export(ctx, w, ExportOptions{}) }, emit)
}

func verifyStream(
	ctx context.Context, v *evidence.Verifier, write func(io.Writer) error, emit func(*evidence.Result) error,
) (*evidence.Summary, error) {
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

// Inspect returns the result for one call, with what was judged, by verifying its extract.
// A call that the checkpoint does not prove is invalid.
//
// An extract says nothing about other entries: only [Ledger.Verify] shows that
// the log is whole, and which calls a TRACE record covers.
func (l *Ledger) Inspect(ctx context.Context, v *evidence.Verifier, id string) (*evidence.Result, error) {
	var result *evidence.Result
	fault, err := l.verifyExtract(ctx, v, []string{id}, func(r *evidence.Result) { result = r })
	if err != nil || fault == nil {
		return result, err
	}
	unproved := &evidence.Result{ID: id, Authorization: evidence.Invalid, Finding: *fault}
	if result != nil && result.ID == id {
		unproved.Tool = result.Tool
		unproved.Call = result.Call
		unproved.Observations = result.Observations
	}
	return unproved, nil
}

// Judge is like [Ledger.Inspect] for several calls. It returns their results in
// the same order, without what was judged, which could take gigabytes.
func (l *Ledger) Judge(ctx context.Context, v *evidence.Verifier, ids ...string) ([]*evidence.Result, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	results := make([]*evidence.Result, len(ids))
	keep := func(r *evidence.Result) {
		r.Call = nil
		r.Observations = nil
		for i, id := range ids {
			if id == r.ID {
				results[i] = r
			}
		}
	}
	fault, err := l.verifyExtract(ctx, v, ids, keep)
	if err != nil || fault == nil {
		return results, err
	}
	// One bad entry spoils an extract, so find out whose it is.
	for _, id := range ids {
		alone, err := l.Inspect(ctx, v, id)
		if err != nil {
			return nil, err
		}
		keep(alone)
	}
	return results, nil
}

// verifyExtract returns a fault if the results cannot be relied on.
func (l *Ledger) verifyExtract(
	ctx context.Context, v *evidence.Verifier, ids []string, emit func(*evidence.Result),
) (fault *evidence.Finding, err error) {
	missing := map[string]bool{}
	for _, id := range ids {
		missing[id] = true
	}
	extract := func(w io.Writer) error { return l.Extract(ctx, w, ExportOptions{}, ids...) }
	summary, err := verifyStream(ctx, v, extract, func(r *evidence.Result) error {
		delete(missing, r.ID)
		r.File = ""
		r.Line = 0
		emit(r)
		return nil
	})
	switch {
	case errors.Is(err, ErrCorrupt):
		return &evidence.Finding{Reason: evidence.LogProofInvalid, Message: err.Error()}, nil
	case err != nil:
		return nil, err
	case len(summary.Problems) > 0:
		return &evidence.Finding{Reason: summary.Problems[0].Reason, Message: summary.Problems[0].Message}, nil
	case len(missing) > 0:
		return &evidence.Finding{Reason: evidence.LogProofInvalid, Message: "the ledger's index does not match its entries"}, nil
	}
	return nil, nil
}
