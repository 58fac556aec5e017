package mcp

import (
	"encoding/base64"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/tallystick-project/tallystick/jcs"
)

const (
	headerSession     = "Mcp-Session-Id"
	headerVersion     = "Mcp-Protocol-Version"
	headerMethod      = "Mcp-Method"
	headerName        = "Mcp-Name"
	headerLastEventID = "Last-Event-Id"

	typeJSON   = "application/json"
	typeStream = "text/event-stream"

	base64Prefix = "=?base64?"
	base64Suffix = "?="
)

// copyHeaders copies MCP's own headers and the named ones. Credentials and cookies cross in neither direction.
func copyHeaders(to, from http.Header, names ...string) {
	for name, values := range from {
		if strings.HasPrefix(name, "Mcp-") || slices.Contains(names, name) {
			to[name] = values
		}
	}
}

func mediaType(h http.Header) string {
	media, _, _ := mime.ParseMediaType(h.Get("Content-Type"))
	return media
}

// mirroredHeaders returns what a stateless request's headers must say, given its body.
// An empty list stands for a header that must be absent.
func (g *Gateway) mirroredHeaders(m *message) http.Header {
	h := http.Header{}
	if m.method != "" {
		h.Set(headerMethod, m.method)
	}
	if m.version != "" {
		h.Set(headerVersion, m.version)
	}
	switch m.method {
	case methodCall, "prompts/get":
		h.Set(headerName, m.params.text("name"))
	case "resources/read":
		h.Set(headerName, m.params.text("uri"))
	case methodTaskGet, methodTaskUpdate, methodTaskCancel:
		h.Set(headerName, m.params.text("taskId"))
	}
	if m.method != methodCall {
		return h
	}
	g.mu.Lock()
	mirrors := g.mirrors[m.params.text("name")]
	g.mu.Unlock()
	if len(mirrors) == 0 {
		return h
	}
	// A number with no exact canonical form stands here as a string of its digits.
	arguments, err := jcs.ParseExact(m.params.get("arguments").Raw)
	if err != nil && m.params.has("arguments") {
		return h // the gate refuses the call
	}
	for _, mirror := range mirrors {
		value := arguments.Value
		for _, name := range mirror.path {
			value = value.Get(name)
		}
		switch value.Kind() {
		case jcs.KindString:
			h.Set(mirror.header, value.TextOrEmpty())
		case jcs.KindNumber, jcs.KindBool:
			h.Set(mirror.header, value.String())
		default:
			h[http.CanonicalHeaderKey(mirror.header)] = nil
		}
	}
	return h
}

// checkHeaders refuses headers that would tell a router or a server something other than the body that is signed.
func (g *Gateway) checkHeaders(h http.Header, m *message) error {
	for name, want := range g.mirroredHeaders(m) {
		// Whether an argument's header is required is the server's to say: our tool list may be stale.
		required := m.isRequest() && isModern(h, m) && !strings.HasPrefix(name, "Mcp-Param-")
		got := h.Values(name)
		if len(got) == 0 && required {
			return fmt.Errorf("the %s header is missing", name)
		}
		if len(got) > 0 && !slices.EqualFunc(got, want, headerMatches) {
			return fmt.Errorf("the %s header disagrees with the body", name)
		}
	}
	return nil
}

// isModern reports whether a request follows a revision without sessions.
func isModern(h http.Header, m *message) bool {
	return h.Get(headerVersion) >= modernVersion || m.version != ""
}

// headerMatches reports whether a header's value, plain or in base64, stands for text.
func headerMatches(header, text string) bool {
	if inner, ok := strings.CutPrefix(header, base64Prefix); ok && strings.HasSuffix(inner, base64Suffix) {
		decoded, err := base64.StdEncoding.DecodeString(strings.TrimSuffix(inner, base64Suffix))
		return err == nil && string(decoded) == text
	}
	return header == text
}

// headerValue returns text, in base64 if a header cannot carry it as it is.
func headerValue(text string) string {
	unprintable := strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	if !unprintable && text == strings.TrimSpace(text) && !strings.HasPrefix(text, base64Prefix) {
		return text
	}
	return base64Prefix + base64.StdEncoding.EncodeToString([]byte(text)) + base64Suffix
}
