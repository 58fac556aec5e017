package listener

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tallystick-project/tallystick/internal/testkit"
)

const testToken = "a-token-for-these-tests"

type server struct {
	*Listener
	t      *testing.T
	client *http.Client
	stop   func() error // drains, and returns what Serve did
}

func start(t *testing.T, c Config, handler http.HandlerFunc, adjust ...func(*limits)) *server {
	t.Helper()
	c.Address, c.Token = cmp.Or(c.Address, "0"), testToken
	l, err := Listen(c)
	testkit.Check(t, err)
	for _, f := range adjust {
		f(&l.limits)
	}
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- l.Serve(ctx, handler) }()
	s := &server{Listener: l, t: t}
	s.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return s.dial() },
	}}
	s.stop = sync.OnceValue(func() error { cancel(); return <-served })
	t.Cleanup(func() {
		s.client.CloseIdleConnections()
		testkit.Check(t, s.stop())
	})
	return s
}

func (s *server) dial() (net.Conn, error) {
	return net.Dial(s.socket.Addr().Network(), s.socket.Addr().String())
}

type reply struct {
	status       int
	body, reason string
	header       http.Header
}

// send makes a request with the token. Headers come in pairs, and an empty value removes one.
func (s *server) send(method, path string, body io.Reader, headers ...string) reply {
	base := "http://localhost"
	if s.tls != nil {
		base = s.URL()
	}
	request, _ := http.NewRequest(method, base+path, body)
	request.Header.Set("Authorization", "Bearer "+testToken)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
		if headers[i+1] == "" {
			request.Header.Del(headers[i])
		}
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response, err := s.client.Do(request)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	var refusal map[string]map[string]string
	_ = json.Unmarshal(data, &refusal)
	return reply{response.StatusCode, string(data), refusal["error"]["reason"], response.Header}
}

// raw opens a connection and writes the start of a request to it.
func (s *server) raw(text string) net.Conn {
	conn, err := s.dial()
	testkit.Check(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	testkit.Check(s.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, _ = io.WriteString(conn, strings.ReplaceAll(text, "\n", "\r\n"))
	return conn
}

const rawPost = "POST / HTTP/1.1\nHost: localhost\nAuthorization: Bearer " + testToken + "\n"

func (r reply) want(t *testing.T, status int, reason string) {
	t.Helper()
	if r.status != status || r.reason != reason {
		t.Errorf("got %d %.200s, want %d %s", r.status, r.body, status, reason)
	}
}

func echo(w http.ResponseWriter, r *http.Request) {
	if body, ok := ReadBody(w, r); ok {
		_, _ = w.Write(append(body, r.Header.Get("Authorization")...))
	}
}
