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

const maxObservations = 10

// A callPage is the data of call.html.
type callPage struct {
	*evidence.Result
	Intent *sheet
	Sheets []*sheet

	Observations []observation
	Unlisted     int // observations beyond maxObservations
}

// An observation is a judged observation, laid out for the page.
type observation struct {
	evidence.JudgedObservation
	Changes []change
	Sides   []*sheet // before and after, if they are too long to compare
	Rest    *sheet   // its other members
}

// A change is one path of an observation's before and after. A side that lacks it is nil.
type change struct {
	Path          string
	Before, After *field
}

// Changed reports whether the two sides differ.
func (c change) Changed() bool {
	return c.Before == nil || c.After == nil || c.Before.Text != c.After.Text || c.Before.Kind != c.After.Kind
}

func (c *Console) serveEvidence(w http.ResponseWriter, r *http.Request) error {
	id := r.FormValue("id")
	var extract bytes.Buffer
	if err := c.config.Ledger.Extract(r.Context(), &extract, ledger.ExportOptions{}, id); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/jsonl")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": id + ".jsonl"}))
	_, _ = extract.WriteTo(w) // it fails only if the browser has gone
	return nil
}

// serveCall reads the ledger once, so that what it shows is what it verified.
func (c *Console) serveCall(w http.ResponseWriter, r *http.Request) error {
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

	call := result.Call
	var none jcs.Value
	sheets := &sheetBuilder{page: "call?id=" + url.QueryEscape(result.ID), query: r.URL.Query(), limit: listLimit}
	p := &callPage{Result: result}
	p.Intent = sheets.build("intent", "The agent's words", call.Declaration.Get("intent"))
	p.Sheets = []*sheet{
		sheets.build("arguments", "Arguments", call.Arguments),
		sheets.build("extra", "Also in the call", unlessEmpty(call.ToolCall.With("name", none).With("arguments", none))),
		sheets.build("declaration", "Declaration", unlessEmpty(call.Declaration.With("intent", none))),
	}

	listed := min(len(result.Observations), maxObservations)
	p.Unlisted = len(result.Observations) - listed
	for i, o := range result.Observations[:listed] {
		// No observation can be bound to a call whose authorization did not verify.
		if result.Authorization != evidence.Verified && o.Fault == nil {
			o.Fault = &result.Finding
		}
		p.Observations = append(p.Observations, describeObservation(o, i+1, sheets))
	}
	if sheets.err != nil {
		return sheets.err
	}
	return c.render(w, http.StatusOK, "call.html", p)
}

// Tone returns the tone of the call's authorization, whatever its outcome.
func (p *callPage) Tone() pages.Tone {
	if p.Authorization == evidence.Verified {
		return pages.Good
	}
	return pages.BadgeOf(p.Verdict).Tone
}

// unlessEmpty returns object, or an absent value if it is empty or invalid.
func unlessEmpty(object jcs.Value) jcs.Value {
	if object.Check() != nil || object.Equal(jcs.Object()) {
		return jcs.Value{}
	}
	return object
}

// describeObservation lays out the nth observation of a call.
func describeObservation(judged evidence.JudgedObservation, n int, sheets *sheetBuilder) observation {
	o := observation{JudgedObservation: judged}
	rest := judged.Seen
	before, after := rest.Get("before"), rest.Get("after")
	if !before.IsZero() && !after.IsZero() {
		rest = unlessEmpty(rest.With("before", jcs.Value{}).With("after", jcs.Value{}))
		beforeSheet := sheets.build(fmt.Sprint("before", n), "Before", before)
		afterSheet := sheets.build(fmt.Sprint("after", n), "After", after)
		if sheets.err == nil && beforeSheet.Whole() && afterSheet.Whole() {
			o.Changes = compare(beforeSheet.Fields, afterSheet.Fields)
		}
		if o.Changes == nil {
			o.Sides = []*sheet{beforeSheet, afterSheet}
		}
	}
	o.Rest = sheets.build(fmt.Sprint("observation", n), "", rest)
	return o
}

// compare pairs fields by path. It returns nil if a path is cut short, and so may stand for several.
func compare(before, after []field) []change {
	if slices.ContainsFunc(slices.Concat(before, after), func(f field) bool { return f.Kind == nameField }) {
		return nil
	}
	var changes []change
	index := map[string]int{}
	for i, f := range before {
		index[f.Path] = i
		changes = append(changes, change{Path: f.Path, Before: &before[i]})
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
