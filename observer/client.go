package observer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
)

// withdrawalGrace is how long an observer may still take over its first look once the call is withdrawn.
const withdrawalGrace = time.Second

// begin starts a watch. It outlasts a withdrawal a little, as only an observer
// that has had its first look can go on to sign that nothing changed.
func (p *probe) begin(ctx context.Context, call evidence.Object) error {
	asking, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(nil)
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), ErrWithdrawn) {
			_ = sleep(asking, withdrawalGrace)
		}
		stop(context.Cause(ctx))
	})()
	_, err := p.ask(asking, beginPath, nil, call)
	return err
}

// ask tells an independent observer that a call is starting, has ended or is given up.
func (p *probe) ask(ctx context.Context, path string, query url.Values, call evidence.Object) ([]byte, error) {
	ctx, cancel := p.withTimeout(ctx)
	defer cancel()
	reply, err := p.post(ctx, path, query, call)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, fmt.Errorf("the observer at %s: %w", p.Address, err)
	}
	return reply, nil
}

func (p *probe) post(ctx context.Context, path string, query url.Values, call evidence.Object) ([]byte, error) {
	address := p.Address
	if strings.HasPrefix(address, "unix:") {
		address = "http://localhost"
	}
	var body []byte
	if path == beginPath {
		call.Log = nil
		body = call.AppendJSON(nil)
	} else {
		path += "?" + query.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	// A clock that has stepped back must not make the authorization look not yet valid.
	now := max(time.Now().Unix(), call.Call().AuthorizedAt)
	request.Header.Set("Date", time.Unix(now, 0).UTC().Format(http.TimeFormat))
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
func (p *probe) collect(ctx context.Context, call evidence.Object, atOnce bool) (*evidence.Object, error) {
	query := url.Values{"id": {call.AuthorizationID()}}
	if atOnce {
		query.Set("settle", "0")
	}
	reply, err := p.ask(ctx, endPath, query, call)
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
