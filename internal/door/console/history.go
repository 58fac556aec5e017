package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/internal/door/pages"
	"github.com/tallystick-project/tallystick/ledger"
)

const (
	callsOnPage = 50
	mostJudged  = 1000 // for one page: a verdict is not stored, so finding one means judging each call

	anyFailure = "Any failure"
)

type historyPage struct {
	Query         url.Values
	Filtered      bool
	Rows          []historyRow
	Judged        int
	Newest, Older string // addresses, if there are such pages
}

type historyRow struct {
	*evidence.Result
	Listing   ledger.Listing
	Arguments string
}

// Choices are the values of the verdict filter.
func (*historyPage) Choices() []string {
	choices := []string{anyFailure}
	for v := evidence.Verdicts - 1; v >= 0; v-- {
		choices = append(choices, pages.BadgeOf(v).Label)
	}
	return choices
}

func parseFilter(query url.Values) (ledger.Filter, error) {
	text := func(name string) string { return strings.TrimSpace(query.Get(name)) }
	f := ledger.Filter{Search: text("search"), Tool: text("tool"), Server: text("server"), Decision: bridge.Decision(text("decision"))}
	var faults [3]error
	var day time.Time
	if since := text("since"); since != "" {
		day, faults[0] = time.ParseInLocation(time.DateOnly, since, time.Local)
		f.Since = day.Unix()
	}
	if until := text("until"); until != "" {
		day, faults[1] = time.ParseInLocation(time.DateOnly, until, time.Local)
		f.Until = day.AddDate(0, 0, 1).Unix() - 1
	}
	if before := text("before"); before != "" {
		f.Before, faults[2] = strconv.ParseInt(before, 10, 64)
	}
	if errors.Join(faults[:]...) != nil {
		return f, badRequest("A date must read like 2027-01-31, and a page's position must be a number.")
	}
	return f, nil
}

func (c *Console) history(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	filter, err := parseFilter(query)
	if err != nil {
		return err
	}
	query.Del("before")
	verdict := query.Get("verdict")
	p := &historyPage{Query: query, Filtered: verdict != "" || filter != ledger.Filter{Before: filter.Before}}
	if filter.Before != 0 {
		p.Newest = "history?" + query.Encode()
	}
	next, err := c.findCalls(r.Context(), p, filter, func(v evidence.Verdict) bool {
		return verdict == "" || verdict == pages.BadgeOf(v).Label || verdict == anyFailure && !v.Passed()
	})
	if err != nil {
		return err
	}
	if next != 0 {
		query.Set("before", strconv.FormatInt(next, 10))
		p.Older = "history?" + query.Encode()
	}
	return c.render(w, http.StatusOK, "history.html", p)
}

// findCalls fills the page, and returns the cursor of the next one if there is any.
func (c *Console) findCalls(ctx context.Context, p *historyPage, filter ledger.Filter, wanted func(evidence.Verdict) bool) (next int64, err error) {
	v, err := c.config.Verifier()
	if err != nil {
		return 0, err
	}
	filter.Limit = callsOnPage + 1 // the extra one shows that there are more
	for len(p.Rows) < callsOnPage && p.Judged < mostJudged {
		calls, err := c.config.Ledger.Calls(ctx, filter)
		if err != nil {
			return 0, err
		}
		ids := make([]string, min(len(calls), callsOnPage))
		for i := range ids {
			ids[i] = calls[i].ID
		}
		results, err := c.config.Ledger.Judge(ctx, v, ids...)
		if err != nil {
			return 0, err
		}
		for i, result := range results {
			if len(p.Rows) == callsOnPage {
				return filter.Before, nil
			}
			if filter.Before, p.Judged = calls[i].Cursor, p.Judged+1; wanted(result.Verdict()) {
				p.Rows = append(p.Rows, historyRow{result, calls[i], c.preview(ctx, calls[i].ID)})
			}
		}
		if len(calls) < filter.Limit {
			return 0, nil
		}
	}
	return filter.Before, nil
}

// preview helps to tell calls apart. An entry that cannot be read has none, and its verdict says why.
func (c *Console) preview(ctx context.Context, id string) string {
	entries, err := c.config.Ledger.Entries(ctx, id)
	if err != nil {
		return ""
	}
	return strings.Clone(display.Abridge(entries[0].Call().Arguments.String(), 90))
}
