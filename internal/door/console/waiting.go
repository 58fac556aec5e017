package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/approval"
	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/internal/door/pages"
	"github.com/tallystick-project/tallystick/internal/sqlstore"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
)

const (
	cardsOnPage  = 20
	bytesAtOnce  = 8 << 20 // of calls reviewed for one reply; the page's script fetches the rest
	longestLabel = 120
)

// A queueCache spares the ledger a listing each time that a page asks for news.
type queueCache struct {
	mu       sync.Mutex
	revision int64
	requests []sqlstore.Request
}

func (q *queueCache) list(ctx context.Context, l *ledger.Ledger) ([]sqlstore.Request, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	head, err := l.Store().Head(ctx)
	if err != nil || head.Queue == q.revision && q.requests != nil {
		return q.requests, err
	}
	requests, err := approval.Queue{DB: l.Store()}.Pending(ctx)
	if err == nil {
		q.revision, q.requests = head.Queue, requests
	}
	return requests, err
}

// A card shows one request.
type card struct {
	*gate.Request
	Fault  string // why it cannot be shown; the Request then has only its ID
	Words  *sheet
	Sheets []*sheet
	Whole  bool // nothing is left out
	Alone  bool // on a page of its own
}

// Left is the time that remains for an answer.
func (c *card) Left() string { return timeLeft(c.ExpiresAt.Unix()) }

func timeLeft(expires int64) string {
	switch seconds := max(expires-time.Now().Unix(), 0); {
	case seconds < 120:
		return fmt.Sprint(seconds, " s")
	case seconds < 2*3600:
		return fmt.Sprint(seconds/60, " min")
	default:
		return fmt.Sprint(seconds/3600, " h")
	}
}

func (c *Console) card(ctx context.Context, id string, limit size, query url.Values) (*card, error) {
	r, err := gate.Review(ctx, c.config.Ledger, id)
	if errors.Is(err, gate.ErrMalformedRequest) || errors.Is(err, ledger.ErrCorrupt) {
		return &card{Request: &gate.Request{ID: id, Call: &evidence.Call{}}, Fault: err.Error()}, nil
	} else if err != nil {
		return nil, err
	}
	var words, names jcs.Value
	if r.Intent != "" {
		words = jcs.String(r.Intent)
	}
	for _, label := range []string{r.Tool, r.Server, r.Impact} {
		if display.Abridge(label, longestLabel) != label {
			names = jcs.Object(jcs.M("tool", jcs.String(r.Tool)), jcs.M("server", jcs.String(r.Server)), jcs.M("impact", jcs.String(r.Impact)))
		}
	}
	m := sheets{page: "request?id=" + url.QueryEscape(id), query: query, limit: limit}
	shown := &card{Request: r, Words: m.of("intent", "The agent's words", words)}
	shown.Sheets = slices.DeleteFunc([]*sheet{
		m.of("names", "Names in full", names),
		m.of("arguments", "Arguments", r.Arguments),
		m.of("extra", "Also in the call", r.Extra()),
		m.of("proposal", "What the agent's proposal claims", r.Claims()),
	}, func(s *sheet) bool { return s == nil })
	shown.Whole = (shown.Words == nil || shown.Words.Whole()) && !slices.ContainsFunc(shown.Sheets, func(s *sheet) bool { return !s.Whole() })
	return shown, m.err
}

// A queuePage is a stretch of the requests that match a search, oldest first.
type queuePage struct {
	Search         string
	Waiting, Found int
	From, Next     int // how many matches come before this page, and before the next
	Cards          []*card
	Left           map[string]string // for the requests that the browser has, and that still wait
}

// queuePage makes cards for the requests that are not among those that the browser has, up to room in all.
func (c *Console) queuePage(ctx context.Context, query url.Values, room int) (*queuePage, error) {
	requests, err := c.queue.list(ctx, c.config.Ledger)
	if err != nil {
		return nil, err
	}
	p := &queuePage{Search: strings.TrimSpace(query.Get("search")), Left: map[string]string{}}
	from, _ := strconv.Atoi(query.Get("from"))
	p.From = max(from, 0)
	var wanted []string
	now, search := time.Now().Unix(), strings.ToLower(p.Search)
	for _, r := range requests {
		if r.ExpiresAt <= now {
			continue
		}
		p.Waiting++
		if search != "" && !strings.Contains(strings.ToLower(r.ID+" "+r.Server+" "+r.Tool+" "+r.Impact+" "+r.Preview), search) {
			continue
		}
		p.Found++
		if slices.Contains(query["have"], r.ID) {
			p.Left[r.ID] = timeLeft(r.ExpiresAt)
		} else if p.Found > p.From && len(wanted) < room {
			wanted = append(wanted, r.ID)
		}
	}

	reviewed := 0
	for _, id := range wanted {
		if len(p.Left)+len(p.Cards) >= room || reviewed >= bytesAtOnce {
			break
		}
		card, err := c.card(ctx, id, listSize, nil)
		if err == nil {
			p.Cards, reviewed = append(p.Cards, card), reviewed+card.ToolCall.Len()
		} else if !noticeOf(err).Settled {
			return nil, err
		}
	}
	p.Next = p.From + len(p.Left) + len(p.Cards)
	return p, nil
}

// Count says how many requests there are.
func (p *queuePage) Count() string {
	if p.Search != "" {
		return pages.Number(p.Found) + " of " + pages.Count(p.Waiting, "request")
	}
	return pages.Count(p.Waiting, "request")
}

func (c *Console) waiting(w http.ResponseWriter, r *http.Request) error {
	p, err := c.queuePage(r.Context(), r.URL.Query(), cardsOnPage)
	if err != nil {
		return err
	}
	return c.render(w, http.StatusOK, "waiting.html", p)
}

// news tells a page's script what has become of its requests, and gives it those that it has room for.
func (c *Console) news(w http.ResponseWriter, r *http.Request) error {
	query, room := r.URL.Query(), cardsOnPage
	if query.Has("id") {
		room = 0 // the page of one request
	}
	p, err := c.queuePage(r.Context(), query, room)
	if err != nil {
		return err
	}
	var cards, foot strings.Builder
	if err := errors.Join(c.templates.ExecuteTemplate(&cards, "cards", p), c.templates.ExecuteTemplate(&foot, "foot", p)); err != nil {
		return err
	}
	sendJSON(w, http.StatusOK, struct {
		Waiting int               `json:"waiting"`
		Count   string            `json:"count"`
		Left    map[string]string `json:"left"`
		Cards   string            `json:"cards"`
		Foot    string            `json:"foot"`
	}{p.Waiting, p.Count(), p.Left, cards.String(), foot.String()})
	return nil
}

func (c *Console) request(w http.ResponseWriter, r *http.Request) error {
	card, err := c.card(r.Context(), r.FormValue("id"), pageSize, r.URL.Query())
	if err != nil {
		return err
	}
	card.Alone = true
	return c.render(w, http.StatusOK, "request.html", card)
}

func (c *Console) approve(w http.ResponseWriter, r *http.Request) error {
	done := &notice{http.StatusOK, pages.Good, "Approved", "The call runs once: now, or when the agent repeats it.", true}
	return c.answer(w, r, done, func(a gate.Approver, id string, shown jcs.Digest) (string, error) {
		return a.Approve(r.Context(), id, shown)
	})
}

func (c *Console) deny(w http.ResponseWriter, r *http.Request) error {
	done := &notice{http.StatusOK, pages.Stopped, "Denied", "The call will not run, and the agent is told.", true}
	return c.answer(w, r, done, func(a gate.Approver, id string, shown jcs.Digest) (string, error) {
		return a.Deny(r.Context(), id, shown, strings.TrimSpace(r.PostForm.Get("reason")))
	})
}

func (c *Console) answer(w http.ResponseWriter, r *http.Request, done *notice, sign func(gate.Approver, string, jcs.Digest) (string, error)) error {
	if err := r.ParseForm(); err != nil {
		return badRequest("The form is malformed, or larger than 64 KiB.")
	}
	shown, ok := jcs.ParseDigest(r.PostForm.Get("shown"))
	if !ok {
		return badRequest("The form does not say what was shown.")
	}
	v, err := c.config.Verifier()
	if err == nil {
		_, err = sign(gate.Approver{Ledger: c.config.Ledger, Signer: c.config.Signer, Trust: v.Trust}, r.PostForm.Get("id"), shown)
	}
	if err == nil {
		c.tell(w, r, done)
	}
	return err
}
