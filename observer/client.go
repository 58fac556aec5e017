package observer

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
)

// ask tells an independent observer that a call is starting, has ended or is given up.
func (p *probe) ask(ctx context.Context, path string, call evidence.Object) ([]byte, error) {
	ctx, cancel := p.withTimeout(ctx)
	defer cancel()
	reply, err := p.post(ctx, path, call)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, fmt.Errorf("the observer at %s: %w", p.Address, err)
	}
	return reply, nil
}

func (p *probe) post(ctx context.Context, path string, call evidence.Object) ([]byte, error) {
	address := p.Address
	if strings.HasPrefix(address, "unix:") {
		address = "http://localhost"
	}
	var body []byte
	if path == beginPath {
		call.Log = nil
		body = call.AppendJSON(nil)
	} else {
		path += "?id=" + url.QueryEscape(call.AuthorizationID())
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	response, err := p.send(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, jcs.MaxSize+1))
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered %d: %.300s", response.StatusCode, bytes.TrimSpace(reply))
	}
	return reply, nil
}

// collect ends the watch, and takes nothing from the reply but an observation.
func (p *probe) collect(ctx context.Context, call evidence.Object) (*evidence.Object, error) {
	reply, err := p.ask(ctx, endPath, call)
	if err != nil {
		return nil, err
	}
	parsed, err := evidence.ParseObject(reply)
	observation := &evidence.Object{Successor: parsed.Successor, After: parsed.After}
	if err != nil || observation.Check() != nil || observation.AuthorizationID() != call.AuthorizationID() {
		return nil, fmt.Errorf("the observer at %s did not answer with an observation of this call", p.Address)
	}
	return observation, nil
}
