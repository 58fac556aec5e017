package console

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tallystick-project/tallystick/internal/door/pages"
)

// LinkLife is how long a link works if it is not used.
const LinkLife = 10 * time.Minute

const (
	cookieName = "tallystick"
	linkPath   = "/open/"
	maxForm    = 64 << 10
)

// A guard keeps out other users of the machine, and other pages in the browser.
//
// A session is two secrets, a path and a cookie, and each covers the other's
// weakness. The path shows in the address bar and the history. A cookie is sent
// to every port of its host, where another user may listen; but this one is
// scoped to the path, which that listener cannot name.
type guard struct {
	host         string
	path, cookie string

	mu          sync.Mutex
	link        string
	linkExpires time.Time
}

func newGuard(host string) *guard { return &guard{host: host, path: rand.Text(), cookie: rand.Text()} }

func (g *guard) origin() string { return "http://" + g.host }

func (g *guard) newLink(now time.Time) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.link, g.linkExpires = rand.Text(), now.Add(LinkLife).Round(0) // by the wall clock, which runs while a laptop sleeps
	return g.origin() + linkPath + g.link
}

func (g *guard) spendLink(link string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	good := same(link, g.link) && time.Now().Before(g.linkExpires)
	if good {
		g.linkExpires = time.Time{}
	}
	return good
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func (g *guard) inSession(r *http.Request) bool {
	path, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	// Another port can set a cookie of the same name, which must not shut ours out.
	hasCookie := slices.ContainsFunc(r.CookiesNamed(cookieName), func(c *http.Cookie) bool { return same(c.Value, g.cookie) })
	return same(path, g.path) && hasCookie
}

// fromOwnPage refuses other ports too, which SameSite takes for the same site.
func (g *guard) fromOwnPage(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return false
	}
	origin := r.Header.Get("Origin")
	return origin == g.origin() || origin == "" && r.Method == http.MethodGet
}

func (c *Console) guarded(session http.Handler) http.Handler {
	g := c.guard
	session = http.MaxBytesHandler(http.StripPrefix("/"+g.path, session), maxForm)
	headers := map[string]string{
		"Content-Security-Policy": pages.Policy() + "; script-src " + pages.Source(script) +
			"; connect-src 'self'; form-action 'self'; frame-ancestors 'none'",
		"X-Frame-Options":              "DENY",
		"X-Content-Type-Options":       "nosniff",
		"Referrer-Policy":              "same-origin", // no-referrer would blank the Origin of our own forms
		"Cross-Origin-Opener-Policy":   "same-origin",
		"Cross-Origin-Resource-Policy": "same-origin",
		"Cache-Control":                "no-store",
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		refuse := func(title string) {
			c.tell(w, r, &notice{
				Status: http.StatusForbidden, Tone: pages.Stopped, Title: title,
				Text: "For a new link, press Enter in the terminal where tallystick console runs.",
			})
		}
		link, isLink := strings.CutPrefix(r.URL.Path, linkPath)
		switch {
		case r.Host != g.host:
			refuse("This is not the console's address")
		case isLink && (r.Method != http.MethodGet || !g.spendLink(link)):
			refuse("This link has been used, or has expired")
		case isLink:
			home := "/" + g.path + "/"
			http.SetCookie(w, &http.Cookie{Name: cookieName, Value: g.cookie, Path: home, HttpOnly: true, SameSite: http.SameSiteStrictMode})
			// After a redirect, a browser that came from another site would hold a strict cookie back.
			w.Header().Set("Refresh", "0; url="+home)
			c.tell(w, r, &notice{Status: http.StatusOK, Tone: pages.Good, Title: "Opening the console"})
		case !g.fromOwnPage(r):
			refuse("Another page cannot use the console")
		case !g.inSession(r):
			refuse("This browser has not been let in")
		default:
			session.ServeHTTP(w, r)
		}
	})
}
