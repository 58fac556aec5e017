package console

import (
	"bytes"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"slices"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/door/pages"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
)

const mostObservations = 10

type callPage struct {
	*evidence.Result
	Words  *sheet
	Sheets []*sheet

	Observations []observation
	Unlisted     int
}

type observation struct {
	evidence.JudgedObservation
	Changes []change
	Sides   []*sheet // before and after, if they are too long to compare
	Rest    *sheet
}

// A change is one path of an observation's before and after. A side that lacks it is nil.
type change struct {
	Path          string
	Before, After *field
}

func (c change) Changed() bool {
	return c.Before == nil || c.After == nil || c.Before.Text != c.After.Text || c.Before.Kind != c.After.Kind
}

func (c *Console) evidence(w http.ResponseWriter, r *http.Request) error {
	var extract bytes.Buffer
	if err := c.config.Ledger.Extract(r.Context(), &extract, ledger.ExportOptions{}, r.FormValue("id")); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/jsonl")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": r.FormValue("id") + ".jsonl"}))
	_, _ = extract.WriteTo(w) // a browser that has left needs no telling
	return nil
}

// call reads the ledger once, so that what it shows is what it verified.
func (c *Console) call(w http.ResponseWriter, r *http.Request) error {
	v, err := c.config.Verifier()
	if err != nil {
		return err
	}
	result, err := c.config.Ledger.Inspect(r.Context(), v, r.FormValue("id"))
	if err != nil {
		return err
	}
	if result.Call == nil {
		return fmt.Errorf("%w: its index does not match its entries", ledger.ErrCorrupt)
	}

	p := &callPage{Result: result, Unlisted: max(len(result.Observations)-mostObservations, 0)}
	m := &sheets{page: "call?id=" + url.QueryEscape(p.ID), query: r.URL.Query(), limit: listSize}
	p.describeCall(m)
	for i, o := range result.Observations[:len(result.Observations)-p.Unlisted] {
		if result.Authorization != evidence.Verified && o.Fault == nil { // nothing can be bound to such a call
			o.Fault = &result.Finding
		}
		p.Observations = append(p.Observations, describeObservation(o, i+1, m))
	}
	if m.err != nil {
		return m.err
	}
	return c.render(w, http.StatusOK, "call.html", p)
}

// Tone is that of the authorization alone.
func (p *callPage) Tone() pages.Tone {
	if p.Authorization == evidence.Verified {
		return pages.Good
	}
	return pages.BadgeOf(p.Verdict()).Tone
}

func (p *callPage) describeCall(m *sheets) {
	var none jcs.Value
	call := p.Call
	p.Words = m.of("intent", "The agent's words", call.Declaration.Get("intent"))
	p.Sheets = slices.DeleteFunc([]*sheet{
		m.of("arguments", "Arguments", call.Arguments),
		m.of("extra", "Also in the call", unlessEmpty(call.ToolCall.With("name", none).With("arguments", none))),
		m.of("declaration", "Declaration", unlessEmpty(call.Declaration.With("intent", none))),
	}, func(s *sheet) bool { return s == nil })
}

func unlessEmpty(object jcs.Value) jcs.Value {
	if object.Check() != nil || object.Equal(jcs.Object()) {
		return jcs.Value{}
	}
	return object
}

func describeObservation(o evidence.JudgedObservation, n int, m *sheets) observation {
	seen := observation{JudgedObservation: o}
	rest := o.Seen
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
