package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
)

// A Call is a line of the ledger's index. Nothing in it has been verified.
type Call struct {
	Cursor     int64 // the entry's index plus one, for Filter.Before and After
	ID         string
	Tool       string // cut short at 256 bytes, like Server
	Server     string
	Time       int64
	Decision   bridge.Decision
	Dispatched bool
}

// A Filter selects the calls that meet all its non-zero fields.
type Filter struct {
	ID            string
	Tool          string // * stands for any text; ASCII case is ignored
	Server        string
	Search        string // text in the id, the call or its declaration; ASCII case is ignored
	Decision      bridge.Decision
	Since, Until  int64 // logged at or after, and at or before
	Before, After int64 // cursors, both exclusive
	Limit         int   // 50 if not set

	from, to int64 // set by Follow: the call has an entry in this range
}

// Calls lists calls, newest first. For the next page, set Before to the last
// one's Cursor.
func (l *Ledger) Calls(ctx context.Context, f Filter) ([]Call, error) {
	if f.Limit <= 0 {
		f.Limit = 50
	}
	if f.Search == "" {
		return l.candidates(ctx, f, true)
	}
	// A search reads the entries themselves. It goes back by growing windows, but
	// forward within each, since a disk reads backwards many times slower.
	h, err := readHead(ctx, l, "")
	var calls []Call
	end := min(h.size, cmp.Or(f.Before, math.MaxInt64)-1)
	for span, window := int64(512), f; err == nil && end > f.After && len(calls) < f.Limit; span = min(2*span, 1<<16) {
		window.After, window.Before, window.Limit = max(end-span, f.After), end+1, f.Limit-len(calls)
		var found []Call
		found, err = l.matches(ctx, window)
		calls, end = append(calls, found...), window.After
	}
	return calls, err
}

// Follow gives emit each call when it is logged and again when it is observed,
// starting after the cursor f.After, until ctx ends or emit fails.
func (l *Ledger) Follow(ctx context.Context, f Filter, emit func([]Call) error) error {
	f.Limit, f.to, f.After = 256, f.After, 0
	for {
		h, err := l.await(ctx, func(h head) bool { return h.size > f.to })
		if err != nil {
			return err
		}
		f.from, f.to = f.to, min(h.size, f.to+int64(f.Limit))
		page, err := l.matches(ctx, f)
		if err == nil && len(page) > 0 {
			slices.Reverse(page)
			err = emit(page)
		}
		if err != nil {
			return err
		}
	}
}

// matches returns the newest calls that meet f, which must span a bounded range.
func (l *Ledger) matches(ctx context.Context, f Filter) (calls []Call, err error) {
	candidates, err := l.candidates(ctx, f, false)
	if err != nil {
		return nil, err
	}
	for _, c := range slices.Backward(candidates) {
		if f.Search != "" {
			// One that cannot be read is listed, so that it gets noticed.
			switch o, err := l.entry(ctx, c.Cursor-1); {
			case err == nil && !mentions(o, f.Search):
				continue
			case err != nil && !errors.Is(err, ErrCorrupt):
				return nil, err
			}
		}
		if calls = append(calls, c); len(calls) == f.Limit {
			break
		}
	}
	return calls, nil
}

// candidates is exact but for Search, whose start it finds anywhere in an entry.
// It returns the newest f.Limit, or else all of them, oldest first.
func (l *Ledger) candidates(ctx context.Context, f Filter, newest bool) (calls []Call, err error) {
	query, args := f.sql(l.store.dialect().like)
	if query += " ORDER BY idx"; newest {
		args = append(args, f.Limit)
		query += " DESC LIMIT $" + strconv.Itoa(len(args))
	}
	err = l.stream(ctx, query, args, func(rows *sql.Rows) error {
		var c Call
		err := rows.Scan(&c.Cursor, &c.ID, &c.Tool, &c.Server, &c.Time, &c.Decision, &c.Dispatched)
		calls = append(calls, c)
		return err
	})
	return calls, err
}

// sql reads the narrow index of calls alone, unless there is a Search.
func (f Filter) sql(like string) (query string, args []any) {
	query = `SELECT idx + 1, id, tool, server, time, decision, dispatched FROM tallystick_entries WHERE spends = 1`
	where := func(used bool, condition string, arg any) {
		if used {
			args = append(args, arg)
			query += " AND " + strings.Replace(condition, "?", "$"+strconv.Itoa(len(args)), 1)
		}
	}
	if f.to != 0 {
		query, args = query+` AND id IN (SELECT id FROM tallystick_entries WHERE idx >= $1 AND idx < $2)`, []any{f.from, f.to}
	}
	literal := strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")
	like += " ? ESCAPE '!'"
	where(f.Before != 0, "idx < ?", f.Before-1)
	where(f.After != 0, "idx >= ?", f.After)
	where(f.ID != "", "id = ?", label(f.ID, math.MaxInt))
	where(f.Server != "", "server = ?", label(f.Server, maxLabel))
	where(f.Decision != "", "decision = ?", label(string(f.Decision), maxLabel))
	where(f.Since != 0, "time >= ?", f.Since)
	where(f.Until != 0, "time <= ?", f.Until)
	where(f.Tool != "", "tool "+like, strings.ReplaceAll(literal.Replace(label(f.Tool, maxLabel)), "*", "%"))
	search := asStored(f.Search) // its start will do, as SQLite limits a pattern's length
	where(f.Search != "", "object "+like, "%"+literal.Replace(strings.ToValidUTF8(search[:min(len(search), maxLabel)], ""))+"%")
	return query, args
}

// asStored spells text as it stands inside a canonical JSON string.
func asStored(text string) string {
	quoted := jcs.String(strings.ToValidUTF8(text, "\uFFFD")).String()
	return quoted[1 : len(quoted)-1]
}

// mentions tells a real match from one in a signature, a digest or the format's own words.
func mentions(o evidence.Object, text string) bool {
	text = strings.ToLower(asStored(text))
	for _, part := range []string{o.AuthorizationID(), o.ToolCall.String(), o.Declaration.String()} {
		if strings.Contains(strings.ToLower(part), text) {
			return true
		}
	}
	return false
}
