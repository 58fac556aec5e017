package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/jcs"
)

// The methods that the gateway acts on.
const (
	methodInitialize  = "initialize"
	methodInitialized = "notifications/initialized"
	methodDiscover    = "server/discover"
	methodCall        = "tools/call"
	methodList        = "tools/list"
	methodCancelled   = "notifications/cancelled"
	methodListen      = "subscriptions/listen"
	methodProgress    = "notifications/progress"
	methodTaskGet     = "tasks/get"
	methodTaskResult  = "tasks/result"
	methodTaskUpdate  = "tasks/update"
	methodTaskCancel  = "tasks/cancel"
)

// watchedMethods start, steer or report a tool call, so their parameters must have one reading.
var watchedMethods = []string{methodCall, methodCancelled, methodTaskGet, methodTaskResult, methodTaskUpdate, methodTaskCancel}

const initialized = `{"jsonrpc":"2.0","method":"` + methodInitialized + `"}`

// JSON-RPC and MCP error codes.
const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeNoMethod       = -32601
	codeInvalidParams  = -32602
	codeInternal       = -32603
	codeHeaderMismatch = -32020
)

// maxMessage is the longest message that is relayed, in bytes.
const maxMessage = jcs.MaxSize

const (
	metaVersion = "io.modelcontextprotocol/protocolVersion"
	// modernVersion is the first revision without sessions. Revisions are dates, and compare as text.
	modernVersion = "2026-07-28"
)

var (
	errTooLong = fmt.Errorf("the message is larger than the limit of %d MiB", maxMessage>>20)
	errBatch   = errors.New("batches are not accepted: send each message by itself")
)

// A message is one JSON-RPC request, notification or response.
type message struct {
	raw      []byte // without line breaks
	envelope object
	method   string // "" for a response
	id       string // as JSON; "" if absent or null
	params   object // of a client's message
	split    object // see result
}

// result returns the members of a response's result, or nil unless that is an object with distinct names.
func (m *message) result() object {
	if m.split == nil {
		m.split = m.envelope.object("result")
	}
	return m.split
}

func (m *message) isRequest() bool { return m.method != "" && m.id != "" }

func (m *message) meta(name string) jcs.Member { return m.params.object("_meta").get(name) }

// version is the protocol revision that a stateless request names, or "".
func (m *message) version() string {
	return m.meta(metaVersion).Value.TextOrEmpty()
}

// parse reads an envelope that every peer must read as we do. It takes over raw.
func parse(raw []byte) (*message, error) {
	envelope, err := jcs.Split(raw)
	if err != nil {
		return nil, err
	}
	m := &message{raw: raw, envelope: envelope}
	if err := m.envelope.checkNames("jsonrpc", "id", "method", "params", "result", "error"); err != nil {
		return nil, err
	}
	m.method, m.id = m.envelope.text("method"), identifier(m.envelope.get("id"))
	has := m.envelope.has
	switch {
	case m.envelope.text("jsonrpc") != "2.0":
		return nil, errors.New(`jsonrpc must be "2.0"`)
	case has("method") && m.method == "":
		return nil, errors.New("method must be a string that is not empty")
	case count(has("method"), has("result"), has("error")) != 1:
		return nil, errors.New("a message must have exactly one of method, result and error")
	case m.id == "" && (has("result") || has("method") && has("id")):
		return nil, errors.New("id must be a string or a number, of at most 1 KiB")
	case m.id == "" && has("id") && m.envelope.value("id").Kind() != jcs.KindNull:
		return nil, errors.New("an error's id must be a string, a number or null")
	}
	// In JSON these are only white space, but a reader that ends lines at a
	// carriage return would find a message of its own between two of them.
	for _, lineBreak := range []byte("\r\n") {
		for rest := raw; ; {
			i := bytes.IndexByte(rest, lineBreak)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i+1:]
		}
	}
	return m, nil
}

// parseFromClient also holds the content to strict JSON, and a call to one reading.
func parseFromClient(raw []byte) (*message, error) {
	raw = bytes.TrimSpace(bytes.TrimPrefix(raw, []byte("\uFEFF")))
	if bytes.HasPrefix(raw, []byte("[")) {
		return nil, errBatch
	}
	m, err := parse(raw)
	if err != nil {
		return nil, err
	}
	m.params = m.envelope.object("params")
	if slices.Contains(watchedMethods, m.method) {
		err = m.params.checkNames("name", "arguments", "_meta", "task", "taskId", "inputResponses", "requestState", "requestId")
	} else if meant := lookalike(m.method, watchedMethods); meant != "" {
		err = fmt.Errorf("the method %.64q could be taken for %q", m.method, meant)
	}
	switch {
	case err != nil:
	case m.id == "" && (m.method == methodCall || m.method == methodTaskUpdate):
		err = fmt.Errorf("%s needs an id", m.method)
	case m.method == methodCall && m.params != nil:
		// The gate refuses bad arguments itself, in words for the model.
		if err = errors.Join(m.envelope.checkStrict("params"), m.params.checkStrict("arguments")); err == nil && m.params.text("name") == "" {
			err = errors.New("params.name must be the name of a tool")
		}
	default:
		if err = m.envelope.checkStrict(); err == nil && m.method == methodCall {
			err = errors.New("params must be an object")
		}
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// checkStrict refuses repeated names and broken Unicode at any depth. Numbers of
// any size pass: they matter only in what is signed.
func (o object) checkStrict(except ...string) error {
	for _, m := range o {
		if m.Value.Check() == nil || slices.Contains(except, m.Name) {
			continue
		}
		if err := jsontext.NewDecoder(bytes.NewBuffer(m.Raw)).SkipValue(); err != nil {
			return fmt.Errorf("in %.64q: %.200s", m.Name, err.Error())
		}
	}
	return nil
}

// identifier returns one spelling for a request id or progress token, or "" if it is none.
func identifier(m jcs.Member) string {
	switch kind := m.Value.Kind(); {
	case len(m.Raw) > 1<<10:
	case kind == jcs.KindString || kind == jcs.KindNumber:
		return m.Value.String()
	case kind == jcs.KindRefused && jsontext.Value(m.Raw).Kind() == '0':
		return string(m.Raw) // too large for a double
	}
	return ""
}

func count(conditions ...bool) (n int) {
	for _, c := range conditions {
		if c {
			n++
		}
	}
	return n
}

// errorReply returns a JSON-RPC error. An empty id is written as null.
func errorReply(id string, code int, text string) []byte {
	if id == "" {
		id = "null"
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`, id, code, prose(text))
}

// prose quotes a sentence that may hold a peer's bytes.
func prose(text string) jcs.Value { return jcs.String(string([]rune(text))) }

// rejection answers a client's message that [parseFromClient] refused.
func rejection(raw []byte, why error) []byte {
	code := codeInvalidRequest
	if fault, ok := errors.AsType[*jcs.Error](why); ok && fault.Fault == jcs.Syntax {
		code = codeParse
	}
	return errorReply(guessID(raw, `"method"`), code, "Tallystick did not relay this message: "+why.Error())
}

// ends returns the two ends of a message, which is all that [guessID] reads.
func ends(raw []byte) []byte {
	const each = 2 << 10
	if len(raw) <= 2*each {
		return raw
	}
	return slices.Concat(raw[:each], raw[len(raw)-each:])
}

// guessID finds the id of a refused message that has one of these members, so
// that whoever waits on it can be told. Nothing but an error goes to that id.
func guessID(raw []byte, members ...string) string {
	raw = ends(raw)
	lower := bytes.ToLower(raw)
	if !slices.ContainsFunc(members, func(name string) bool { return bytes.Contains(lower, []byte(name)) }) {
		return ""
	}
	found := outerID().FindSubmatch(raw)
	if found == nil {
		return ""
	}
	id := slices.Concat(found[1], found[2])
	if !jsontext.Value(id).IsValid() {
		return ""
	}
	value, _ := jcs.Parse(id)
	return identifier(jcs.Member{Value: value, Raw: id})
}

// outerID matches an id with only plain string members between it and either end of the message.
var outerID = sync.OnceValue(func() *regexp.Regexp {
	const id, other = `\s*"id"\s*:\s*(-?\d+|"[^"\\]*")\s*`, `\s*"\w+"\s*:\s*"[^"\\]*"\s*`
	return regexp.MustCompile(`^\s*\{(?:` + other + `,)*` + id + `[,}]|,` + id + `(?:,` + other + `)*\}\s*$`)
})
