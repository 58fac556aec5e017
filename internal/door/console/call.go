package console

import (
	"bytes"
	"context"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"slices"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/door/pages"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/policy"
)

const mostObservations = 10

type callPage struct {
	*evidence.Result
	Call     evidence.Object
	Impact   string
	LoggedBy string // who signed the checkpoint that proves the entries; empty if none does
	Expect   string
	Words    *sheet
	Sheets   []*sheet

	Observations []observation
	Unlisted     int
}

type observation struct {
	Observer string
	Time     int64
	Fault    *evidence.Finding // nil if it is bound to the call
	Changes  []change
	Sides    []*sheet // before and after, if they are too long to compare
	Rest     *sheet
}

// A change is one path of an observation's before and after. A side that lacks it is nil.
type change struct {
	Path          string
	Before, After *field
}

func (c change) Changed() bool {
	return c.Before == nil || c.After == nil || c.Before.Text != c.After.Text || c.Before.Kind != c.After.Kind
}

func (c *Console) extract(r *http.Request) ([]byte, error) {
	var extract bytes.Buffer
	err := c.config.Ledger.Extract(r.Context(), &extract, ledger.ExportOptions{}, r.FormValue("id"))
	return extract.Bytes(), err
}

func (c *Console) evidence(w http.ResponseWriter, r *http.Request) error {
	extract, err := c.extract(r)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/jsonl")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": r.FormValue("id") + ".jsonl"}))
	_, _ = w.Write(extract)
	return nil
}

// call reads the ledger once, so that what it shows is what it verified.
func (c *Console) call(w http.ResponseWriter, r *http.Request) error {
	v, err := c.config.Verifier()
	if err != nil {
		return err
	}
	extract, err := c.extract(r)
	if err != nil {
		return err
	}
	p := &callPage{}
	var observations []evidence.Object
	calls := 0
	for line := range bytes.Lines(extract) {
		switch o, err := evidence.ParseObject(line); {
		case err != nil:
			return err
		case o.IsCall():
			p.Call, calls = o, calls+1
		case o.IsObservation():
			observations = append(observations, o)
		}
	}
	if calls != 1 || p.Call.AuthorizationID() != r.FormValue("id") {
		return fmt.Errorf("%w: its index does not match its entries", ledger.ErrCorrupt)
	}
	if err := p.verify(r.Context(), v, extract); err != nil {
		return err
	}

	m := &sheets{page: "call?id=" + url.QueryEscape(p.ID), query: r.URL.Query(), limit: listSize}
	p.describe(v.Policy, m)
	p.Unlisted = max(len(observations)-mostObservations, 0)
	for i, o := range observations[:len(observations)-p.Unlisted] {
		seen := describeObservation(o, i+1, m)
		if alone := v.Judge(p.Call, o); alone.Successor != evidence.Bound {
			seen.Fault = &alone.Finding
		}
		p.Observations = append(p.Observations, seen)
	}
	if m.err != nil {
		return m.err
	}
	return c.render(w, http.StatusOK, "call.html", p)
}

func (p *callPage) verify(ctx context.Context, v *evidence.Verifier, extract []byte) error {
	sources := []evidence.Source{{Name: "extract", Reader: bytes.NewReader(extract)}}
	summary, err := v.Verify(ctx, sources, func(r *evidence.Result) error { p.Result = r; return nil })
	switch {
	case err != nil:
		return err
	case len(summary.Problems) > 0:
		p.Result = &evidence.Result{ID: p.Call.AuthorizationID(), Tool: p.Call.Tool(), Authorization: evidence.Invalid, Finding: summary.Problems[0].Finding}
	case len(summary.Logs) > 0:
		p.LoggedBy = summary.Logs[0].Executor
	}
	return nil
}

// AuthorizedAt is the time that the authorizer signed.
func (p *callPage) AuthorizedAt() int64 {
	at, _ := p.Call.Bridge.Get("authorization").Get("authorized_at").Int()
	return at
}

// Tone is that of the authorization alone.
func (p *callPage) Tone() pages.Tone {
	if p.Authorization == evidence.Verified {
		return pages.Good
	}
	return pages.VerdictOf(p.Result).Badge().Tone
}

func (p *callPage) describe(rules *policy.Policy, m *sheets) {
	var none jcs.Value
	declaration, arguments := p.Call.Declaration, p.Call.Arguments()
	p.Impact = p.Call.Impact()
	p.Words = m.of("intent", "The agent's words", declaration.Get("intent"))
	p.Sheets = slices.DeleteFunc([]*sheet{
		m.of("arguments", "Arguments", arguments),
		m.of("extra", "Also in the call", unlessEmpty(p.Call.ToolCall.With("name", none).With("arguments", none))),
		m.of("declaration", "Declaration", unlessEmpty(declaration.With("intent", none))),
	}, func(s *sheet) bool { return s == nil })
	if rules != nil && p.Expected {
		if rule, err := rules.Match(p.Call.PolicyCall()); err == nil && rule.Expect != nil {
			p.Expect = rule.Expect.String()
		}
	}
}

func unlessEmpty(object jcs.Value) jcs.Value {
	if object.Check() != nil || object.Equal(jcs.Object()) {
		return jcs.Value{}
	}
	return object
}

func describeObservation(o evidence.Object, n int, m *sheets) observation {
	seen := observation{Time: o.Log.Time}
	seen.Observer = o.After.Get("observer").TextOrEmpty()
	rest := o.After.Get("observation")
	if before, after := rest.Get("before"), rest.Get("after"); !before.IsZero() && !after.IsZero() {
		rest = unlessEmpty(rest.With("before", jcs.Value{}).With("after", jcs.Value{}))
		a, b := m.of(fmt.Sprint("before", n), "Before", before), m.of(fmt.Sprint("after", n), "After", after)
		if m.err == nil && a.Whole() && b.Whole() {
			seen.Changes = compare(a.Fields, b.Fields)
		}
		if seen.Changes == nil {
			seen.Sides = []*sheet{a, b}
		}
	}
	seen.Rest = m.of(fmt.Sprint("observation", n), "", rest)
	return seen
}

// compare pairs fields by path. It returns nil if a path is cut short, and so may stand for several.
func compare(before, after []field) []change {
	if slices.ContainsFunc(slices.Concat(before, after), func(f field) bool { return f.Kind == nameField }) {
		return nil
	}
	var changes []change
	index := map[string]int{}
	for i, f := range before {
		index[f.Path], changes = i, append(changes, change{Path: f.Path, Before: &before[i]})
	}
	for i, f := range after {
		if j, ok := index[f.Path]; ok {
			changes[j].After = &after[i]
		} else {
			changes = append(changes, change{Path: f.Path, After: &after[i]})
		}
	}
	return changes
}
