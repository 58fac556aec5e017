package listener

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/internal/testkit"
)

func TestBodyLimit(t *testing.T) {
	s := start(t, Config{MaxBody: 10}, echo)
	s.send("POST", "/", strings.NewReader("0123456789")).want(t, 200, "")
	s.send("POST", "/", strings.NewReader("0123456789x")).want(t, 413, "too-large")
	unsized := io.MultiReader(strings.NewReader("0123456789x"))
	s.send("POST", "/", unsized).want(t, 413, "too-large")

	status := make([]byte, len("HTTP/1.1 413"))
	if _, err := io.ReadFull(s.raw(rawPost+"Content-Length: 11\n\n"), status); string(status) != "HTTP/1.1 413" {
		t.Errorf("before the body was sent: %q, %v", status, err)
	}
}

func TestLimitsOnRequestsInFlight(t *testing.T) {
	for name, c := range map[string]struct {
		requests int
		bytes    int64
	}{"by number": {1, 100}, "by size": {100, 9}} {
		t.Run(name, func(t *testing.T) {
			entered, release, first := make(chan bool, 2), make(chan bool), make(chan reply)
			s := start(t, Config{MaxRequests: c.requests}, func(w http.ResponseWriter, r *http.Request) {
				if _, ok := ReadBody(w, r); ok {
					entered <- true
					<-release
				}
			}, func(l *limits) { l.bodyBytes = c.bytes })
			post := func() reply { return s.send("POST", "/", strings.NewReader("12345")) }
			go func() { first <- post() }()
			<-entered
			second := post()
			second.want(t, 503, "busy")
			if second.header.Get("Retry-After") == "" {
				t.Error("no Retry-After")
			}
			s.send("GET", "/health", nil).want(t, 200, "")
			close(release)
			(<-first).want(t, 200, "")
			post().want(t, 200, "")
		})
	}
}

func TestConnectionLimit(t *testing.T) {
	s := start(t, Config{MaxRequests: 1}, echo)
	for range connectionsPerRequest {
		defer s.raw("").Close()
	}
	if got := s.send("GET", "/health", nil); got.status != 0 {
		t.Errorf("a connection past the limit was served: %v", got)
	}
}

func TestSlowClientsAreDropped(t *testing.T) {
	const short = 200 * time.Millisecond
	t.Run("header", func(t *testing.T) {
		s := start(t, Config{}, echo, func(l *limits) { l.header = short })
		_, err := io.ReadAll(s.raw(rawPost))
		testkit.Check(t, err)
	})
	t.Run("body", func(t *testing.T) {
		s := start(t, Config{}, echo, func(l *limits) { l.body = short })
		if got, _ := io.ReadAll(s.raw(rawPost + "Content-Length: 5\n\n12")); !strings.Contains(string(got), "too-slow") {
			t.Errorf("got %s", got)
		}
	})
	t.Run("reader", func(t *testing.T) {
		failed := make(chan error)
		s := start(t, Config{}, func(w http.ResponseWriter, _ *http.Request) {
			var err error
			for err == nil {
				_, err = w.Write(make([]byte, 1<<20))
			}
			failed <- err
		}, func(l *limits) { l.write = short })
		s.raw(rawPost + "\n")
		if err := <-failed; !strings.Contains(err.Error(), "timeout") {
			t.Errorf("the write ended with %v", err)
		}
	})
}

func TestQuietStreamOutlivesTheLimits(t *testing.T) {
	const short = 500 * time.Millisecond
	for name, secure := range map[string]bool{"HTTP/1.1": false, "HTTP/2.0": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var c Config
			if secure {
				c.CertFile, c.KeyFile = certificate(t)
			}
			s := start(t, c, func(w http.ResponseWriter, r *http.Request) {
				echo(w, r)
				_ = http.NewResponseController(w).Flush()
				select {
				case <-time.After(2 * short):
					_, _ = io.WriteString(w, r.Proto)
				case <-r.Context().Done():
				}
			}, func(l *limits) { l.body, l.write = short, short })
			if secure {
				s.trust(c.CertFile)
			}
			if got := s.send("POST", "/", strings.NewReader("over ")); got.body != "over "+name {
				t.Errorf("got %v", got)
			}
		})
	}
}

func TestShutdownLetsRequestsFinish(t *testing.T) {
	entered, got := make(chan bool), make(chan reply)
	s := start(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		close(entered)
		<-Draining(r.Context())
		time.Sleep(50 * time.Millisecond)
		if r.Context().Err() == nil {
			_, _ = io.WriteString(w, "finished")
		}
	})
	go func() { got <- s.send("GET", "/", nil) }()
	<-entered
	testkit.Check(t, s.stop())
	if r := <-got; r.body != "finished" {
		t.Errorf("got %v", r)
	}
}

func TestShutdownCancelsAndAwaitsStragglers(t *testing.T) {
	entered := make(chan bool)
	var cleanedUp atomic.Bool
	s := start(t, Config{}, func(_ http.ResponseWriter, r *http.Request) {
		close(entered)
		<-r.Context().Done()
		time.Sleep(50 * time.Millisecond)
		cleanedUp.Store(true)
	}, func(l *limits) { l.drain = 10 * time.Millisecond })
	s.raw(rawPost + "\n")
	<-entered
	testkit.Check(t, s.stop())
	if !cleanedUp.Load() {
		t.Error("Serve returned before its handler")
	}
}
