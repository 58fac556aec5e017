package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/go-json-experiment/json"

	"github.com/tallystick-project/tallystick/jcs"
)

// A Tool is what a server claims of one of its tools.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Annotations struct {
		ReadOnly    bool  `json:"readOnlyHint"`
		Destructive *bool `json:"destructiveHint"` // true if absent
	} `json:"annotations"`
}

// maxPages ends a list whose cursors never do.
const maxPages = 1000

// ListTools asks a server for all its tools. It calls none, so it needs no gate.
func ListTools(ctx context.Context, server Server, version string, log *slog.Logger) ([]Tool, error) {
	requests, requester := io.Pipe()
	replies, replier := io.Pipe()
	served := make(chan error, 1)
	go func() {
		err := New(nil, 0, log).ServeStdio(ctx, server, requests, replier)
		requests.Close()
		replier.Close()
		served <- err
	}()
	tools, err := (&lister{requests: lineWriter{w: requester}, replies: newLineReader(replies)}).list(version)
	requester.Close()
	_, _ = io.Copy(io.Discard, replies) // until the server has stopped
	if cause := errors.Join(<-served, context.Cause(ctx)); err != nil && cause != nil {
		return nil, cause
	}
	return tools, err
}

// A lister is the smallest client that can list tools.
type lister struct {
	requests lineWriter
	replies  lineReader
	sent     int
}

func (l *lister) list(version string) (tools []Tool, err error) {
	self := jcs.Object(jcs.M("name", jcs.String("tallystick")), jcs.M("version", jcs.String(version)))
	var meta jcs.Value
	// The handshake goes first, because some older servers end at a method that they do not know.
	_, refused := l.ask(methodInitialize, jcs.M("protocolVersion", jcs.String("2025-11-25")), jcs.M("capabilities", jcs.Object()), jcs.M("clientInfo", self))
	if refused == nil {
		_ = l.requests.write([]byte(initialized)) // the next request fails if this did
	} else {
		meta = jcs.Object(jcs.M(metaVersion, jcs.String(modernVersion)),
			jcs.M("io.modelcontextprotocol/clientCapabilities", jcs.Object()), jcs.M("io.modelcontextprotocol/clientInfo", self))
	}
	var cursor jcs.Value
	for range maxPages {
		result, err := l.ask(methodList, jcs.M("cursor", cursor), jcs.M("_meta", meta))
		if err != nil {
			return nil, errors.Join(refused, err)
		}
		var page struct {
			Tools      []Tool `json:"tools"`
			NextCursor string `json:"nextCursor"`
		}
		if err := json.Unmarshal(result, &page); err != nil {
			return nil, fmt.Errorf("the server's list of tools is malformed: %w", err)
		}
		if tools, cursor = append(tools, page.Tools...), jcs.String(page.NextCursor); page.NextCursor == "" {
			return tools, nil
		}
	}
	return nil, fmt.Errorf("the server's list of tools has more than %d pages", maxPages)
}

func (l *lister) ask(method string, params ...jcs.Member) (result []byte, err error) {
	l.sent++
	// In the background, since the server may be writing to us before it reads.
	go l.requests.write(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, l.sent, method, jcs.Object(params...))) //nolint:errcheck // no reply will come
	for {
		line, err := l.replies.next()
		if err != nil {
			return nil, fmt.Errorf("the server ended before it answered %s", method)
		}
		switch m, err := parse(line); {
		case err != nil || m.method != "" || m.id != fmt.Sprint(l.sent):
		case m.envelope.has("error"):
			return nil, fmt.Errorf("%s failed: %.500s", method, m.envelope.object("error").text("message"))
		default:
			return m.envelope.get("result").Raw, nil
		}
	}
}
