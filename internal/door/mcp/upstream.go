package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/door/listener"
)

// An Upstream is a server that speaks Streamable HTTP.
type Upstream struct {
	url         *url.URL
	credentials http.Header
	transport   *http.Transport
}

// NewUpstream returns the server at a URL, to which every request carries these headers.
// No error repeats the URL, which may hold a secret.
func NewUpstream(address string, credentials http.Header) (*Upstream, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https"):
		return nil, errors.New("the upstream must be a URL such as https://example.com/mcp")
	case u.User != nil:
		return nil, errors.New("the upstream URL holds a user name or password, which other processes can see: " +
			"give credentials in the environment or a file")
	case u.Scheme == "http" && len(credentials) > 0 && !listener.IsLoopback(u.Host):
		return nil, fmt.Errorf("credentials for %s would cross the network in the clear: use https", u.Host)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns = 0 // no limit
	transport.MaxIdleConnsPerHost = listener.DefaultMaxRequests
	return &Upstream{url: u, credentials: credentials, transport: transport}, nil
}

// ParseHeaders reads lines of the form "Name: value". No error repeats a line.
func ParseHeaders(text []byte) (http.Header, error) {
	field := regexp.MustCompile(`^([\w-]+)[ \t]*:[ \t]*([!-~][ -~]*)$`)
	h := http.Header{}
	for i, line := range regexp.MustCompile(`\r\n?|\n`).Split(string(text), -1) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		found := field.FindStringSubmatch(line)
		if found == nil {
			return nil, fmt.Errorf(`line %d is not a header in ASCII, such as "Authorization: Bearer TOKEN"`, i+1)
		}
		h.Add(found[1], found[2])
	}
	if len(h) == 0 {
		return nil, errors.New("there is no header in it")
	}
	return h, nil
}

// A deliveryFailure says that an HTTP request got no response.
type deliveryFailure struct {
	err    error
	status gate.Status // Unknown if the server may have acted on the request, or else Failed
	why    string      // for the client
}

// do sends one request, once: a bare transport follows no redirect, and cannot
// repeat a body that it has no way to rewind.
func (u *Upstream) do(ctx context.Context, method string, h http.Header, body []byte) (*http.Response, *deliveryFailure) {
	var connected atomic.Bool
	failure := func(err error) *deliveryFailure {
		if connected.Load() {
			return &deliveryFailure{err: err, status: gate.Unknown, why: fmt.Sprintf("The connection to the server broke: %v.", err)}
		}
		return &deliveryFailure{err: err, status: gate.Failed, why: fmt.Sprintf("The server cannot be reached: %v.", err)}
	}
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	request, err := http.NewRequestWithContext(ctx, method, u.url.String(), bytes.NewReader(body))
	if err != nil {
		return nil, failure(errors.New("its URL is not valid"))
	}
	h.Set("User-Agent", "tallystick")
	if body != nil {
		h.Set("Content-Type", typeJSON)
	}
	maps.Copy(h, u.credentials)
	request.Header = h
	request.GetBody = nil // so that the transport cannot rewind the body
	response, err := u.transport.RoundTrip(request)
	if err != nil {
		return nil, failure(err)
	}
	return response, nil
}

func isSuccess(response *http.Response) bool { return response.StatusCode/100 == 2 }

func isStream(response *http.Response) bool {
	return isSuccess(response) && mediaType(response.Header) == typeStream
}

// needsOperator reports whether the gateway's operator, not its client, must act on a status.
func needsOperator(status int) bool {
	return status/100 == 3 ||
		status == http.StatusUnauthorized ||
		status == http.StatusForbidden ||
		status == http.StatusProxyAuthRequired
}

// fromBody relays a response that is not a stream. Unless r is nil, it has ended when fromBody returns.
func (g *Gateway) fromBody(c client, r *request, response *http.Response) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxMessage+1))
	if len(body) > maxMessage {
		err = errTooLong
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	status := response.StatusCode
	// With these statuses, the server has not acted on the request.
	rejected := status/100 == 4 || status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect

	why := fmt.Sprintf("The server answered with HTTP status %d, and no reply to the request.", status)
	switch {
	case err != nil:
		why = fmt.Sprintf("The server's reply could not be read: %v.", err)
	case needsOperator(status):
		why = fmt.Sprintf("The server answered with HTTP status %d. "+
			"The gateway's operator should check its upstream URL and credentials.", status)
		g.log.Warn("the upstream wants other credentials or another URL", "status", status)
	case len(body) > 0 && isSuccess(response):
		g.fromServer(c, body, nil)
	case len(body) > 0:
		// Under an error status, only a JSON-RPC error is relayed.
		if m, err := parse(body); err == nil && m.envelope.has("error") {
			if r != nil && rejected {
				// A server that rejects a request often leaves out its id.
				body = m.envelope.with("id", []byte(r.id)).encode()
			}
			if r == nil || rejected || m.id == r.id {
				g.fromServer(c, body, nil)
			}
		}
	}
	if r == nil {
		return
	}

	// If the body answered the request, it has ended, and what follows sends nothing.
	if !rejected {
		c.send(g.abandon(r, gate.Unknown, why))
		return
	}
	if r.method == methodDiscover && !needsOperator(status) {
		if g.remove(r) {
			c.send(errorReply(r.clientID, codeNoMethod, why)) // so that the client falls back to initialize
		}
		return
	}
	c.send(g.abandon(r, gate.Failed, why))
}

const streamEnded = "The server's stream ended before it answered."
