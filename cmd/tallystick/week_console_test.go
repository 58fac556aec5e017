package main

// This file is a browser without scripts, for the console.

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
)

type weekBrowser struct {
	*weekWorld
	client       *http.Client
	origin, home string
}

// withConsole runs `tallystick console` for as long as use does. It has a real socket, so the clock stands still.
func (w *weekWorld) withConsole(use func(*weekBrowser)) {
	ctx, stop := context.WithCancel(w.t.Context())
	links, stdout := io.Pipe()
	ended := make(chan error)
	go func() {
		err := w.execute(ctx, "", stdout, io.Discard, "console", "--format", "json")
		stdout.Close()
		ended <- err
	}()
	defer func() {
		stop()
		if err := <-ended; err != nil {
			w.t.Errorf("tallystick console: %v", err)
		}
	}()

	line, err := bufio.NewReader(links).ReadBytes('\n')
	w.must(err)
	var link struct{ URL string }
	w.decode(line, &link)
	use(w.openLink(link.URL))
}

func (w *weekWorld) openLink(link string) *weekBrowser {
	cookies, err := cookiejar.New(nil)
	w.must(err)
	b := &weekBrowser{weekWorld: w, client: &http.Client{Jar: cookies, Transport: &http.Transport{DisableKeepAlives: true}}}
	response, err := b.client.Get(link)
	w.must(err)
	defer response.Body.Close()
	b.origin = "http://" + response.Request.URL.Host
	b.home = b.origin + strings.TrimPrefix(response.Header.Get("Refresh"), "0; url=")
	return b
}

// load returns a page, which must be there. It posts the form unless that is nil.
func (b *weekBrowser) load(page string, form url.Values) string {
	request, err := http.NewRequest(http.MethodGet, b.home+page, strings.NewReader(form.Encode()))
	b.must(err)
	if form != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		request.Header.Set("Origin", b.origin)
	}
	response, err := b.client.Do(request)
	b.must(err)
	defer response.Body.Close()
	html, err := io.ReadAll(response.Body)
	b.must(err)
	if response.StatusCode != http.StatusOK {
		_, content, _ := strings.Cut(string(html), "<main>")
		b.t.Fatalf("the console answered %s with %s: %s", page, response.Status, content)
	}
	return string(html)
}

// find returns the pattern's first group, which must be on the page.
func (b *weekBrowser) find(page, pattern string) string {
	match := regexp.MustCompile(pattern).FindStringSubmatch(b.load(page, nil))
	if match == nil {
		b.t.Fatalf("the console's page %s has nothing like %s", page, pattern)
	}
	return match[1]
}

// answerInConsole presses the button "approve" or "deny" on a request's page.
func (w *weekWorld) answerInConsole(requestID, button string) {
	w.withConsole(func(b *weekBrowser) {
		shown := b.find("request?id="+requestID, `name="shown" value="([^"]+)"`)
		b.load(button, url.Values{"id": {requestID}, "shown": {shown}})
	})
}
