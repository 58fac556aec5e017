package observer

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tallystick-project/tallystick/internal/textfile"
	"github.com/tallystick-project/tallystick/jcs"
)

// lookAtURL takes only 2xx, 404 and 410 as statements about the resource. Any
// other status is the server's trouble or ours, and must not contradict a call.
func (p *probe) lookAtURL(ctx context.Context) (jcs.Value, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.location, nil)
	if err != nil {
		return jcs.Value{}, errors.New("the URL is malformed") // err would quote it
	}
	request.Header.Set("Cache-Control", "no-cache")
	response, err := p.send(request)
	if err != nil {
		return jcs.Value{}, err
	}
	defer response.Body.Close()
	status := response.StatusCode
	missing := status == http.StatusNotFound || status == http.StatusGone
	if status/100 == 3 {
		return jcs.Value{}, fmt.Errorf("%s answered %d, and redirects are not followed", p.Address, status)
	}
	if status/100 != 2 && !missing {
		return jcs.Value{}, fmt.Errorf("%s answered %d %s", p.Address, status, http.StatusText(status))
	}
	data, err := p.readReply(response.Body)
	if err != nil {
		return jcs.Value{}, fmt.Errorf("reading the body: %w", err)
	}
	body, err := jcs.Parse(data)
	if err != nil {
		if !missing && len(data) > 0 {
			return jcs.Value{}, fmt.Errorf("the body is not strict JSON: %w", err)
		}
		body = null
	}
	return jcs.Object(jcs.M("status", jcs.Int(int64(status))), jcs.M("body", body)), nil
}

// send adds the token, which is read each time so that it can be rotated.
func (p *probe) send(request *http.Request) (*http.Response, error) {
	request.Header.Set("Accept", "application/json")
	if p.TokenFile != "" {
		token, err := textfile.Read(p.TokenFile)
		if err != nil {
			return nil, fmt.Errorf("token_file: %w", err)
		}
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	}
	client, err := p.watcher.client(endpoint{address: p.Address, caFile: p.CAFile})
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // without the URL, whose query may hold a secret
	}
	return response, err
}

type endpoint struct{ address, caFile string }

// client returns the one client for an endpoint, so that its connections are reused. It follows no redirects.
func (w *Watcher) client(e endpoint) (*http.Client, error) {
	if known, ok := w.clients.Load(e); ok {
		return known.(*http.Client), nil
	}
	transport := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
	}
	if socket, ok := strings.CutPrefix(e.address, "unix:"); ok {
		transport.Proxy = nil
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}
	}
	if e.caFile != "" {
		certificates, err := textfile.Read(e.caFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", e.caFile)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	client, _ := w.clients.LoadOrStore(e, &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	return client.(*http.Client), nil
}
