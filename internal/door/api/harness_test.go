package api_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/door/api"
	"github.com/tallystick-project/tallystick/internal/door/listener"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/mcptest"
	"github.com/tallystick-project/tallystick/jcs"
)

const token = "a-token-for-these-tests"

const rules = `default: ask
rules:
  - {tool: read, impact: read, decision: allow}
  - {tool: purge, decision: deny}
  - {tool: pay, impact: money, decision: allow, expect: observation.debited == args.amount}
  - tool: write
    impact: write
    decision: allow
    observe: {file: args.path}
    expect: observation.after.sha256 == sha256(args.content)
    independent: false
`

// A service is the API on a real listener. Every reply from it is held to the OpenAPI document.
type service struct {
	*mcptest.State
	t        *testing.T
	url      string
	contract *contract
	stop     func()
}

func newService(t *testing.T) *service { return serve(t, mcptest.NewState(t, rules), gate.Config{}) }

func serve(t *testing.T, state *mcptest.State, config gate.Config) *service {
	config.Dir, config.Server = state.Dir, "api"
	g, err := gate.Open(t.Context(), config)
	testkit.Check(t, err)
	settings := listener.Config{Address: "0", Token: token}
	handler := api.New(g, api.Build{Version: "v1.2.3"}, &settings)
	l, err := listener.Listen(settings)
	testkit.Check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- l.Serve(ctx, handler) }()
	s := &service{State: state, t: t, url: l.URL(), contract: loadContract(t)}
	s.stop = sync.OnceFunc(func() {
		http.DefaultClient.CloseIdleConnections()
		cancel()
		testkit.Check(t, <-served)
		testkit.Check(t, g.Close())
	})
	t.Cleanup(s.stop)
	return s
}

type reply struct {
	t      *testing.T
	status int
	header http.Header
	body   []byte
}

// send takes a method and path. Headers come in pairs.
func (s *service) send(route, body string, headers ...string) reply {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, _ := http.NewRequest(method, s.url+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Error(err)
		return reply{t: s.t}
	}
	defer response.Body.Close()
	r := reply{t: s.t, status: response.StatusCode, header: response.Header}
	if r.body, err = io.ReadAll(response.Body); err == nil {
		err = s.contract.check(request, body, r)
	}
	if err != nil {
		s.t.Errorf("%s: %v", route, err)
	}
	return r
}

func (s *service) ask(call string, headers ...string) reply {
	s.t.Helper()
	return s.send("POST /v1/calls", call, headers...)
}

// allowed returns the id of a call that must be allowed.
func (s *service) allowed(call string) string {
	s.t.Helper()
	return s.ask(call).want(200, "run=true").get("authorization_id")
}

func (s *service) report(id, body string) reply {
	s.t.Helper()
	return s.send("POST /v1/calls/"+id+"/result", body)
}

// get returns the member at a dotted path: a string's text, or else JSON.
func (r reply) get(path string) string {
	value, _ := jcs.Parse(r.body)
	for name := range strings.SplitSeq(path, ".") {
		value = value.Get(name)
	}
	if text, ok := value.Text(); ok {
		return text
	}
	return value.String()
}

// want takes members as "path=value", or "path~part of the value".
func (r reply) want(status int, members ...string) reply {
	r.t.Helper()
	ok := r.status == status
	for _, member := range members {
		at := strings.IndexAny(member, "=~")
		got, want := r.get(member[:at]), member[at+1:]
		ok = ok && (got == want || member[at] == '~' && strings.Contains(got, want))
	}
	if !ok {
		r.t.Errorf("got %d %.600s, want %d %q", r.status, r.body, status, members)
	}
	return r
}

// A contract is the OpenAPI document.
type contract struct {
	mu       sync.Mutex
	document jcs.Value
	routes   http.ServeMux
	compiler *jsonschema.Compiler
}

func loadContract(t *testing.T) *contract {
	var parsed any
	testkit.Check(t, yaml.Unmarshal(testkit.ReadFile(t, "openapi.yaml"), &parsed))
	c := &contract{compiler: jsonschema.NewCompiler()}
	testkit.Check(t, c.compiler.AddResource("openapi.json", parsed))
	var err error
	c.document, err = jcs.Marshal(parsed)
	testkit.Check(t, err)
	for _, route := range c.operations() {
		c.routes.Handle(route, http.NotFoundHandler())
	}
	return c
}

func (c *contract) operations() (routes []string) {
	for path, methods := range c.document.Get("paths").Members() {
		for method := range methods.Members() {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	return routes
}

// check holds a reply to the document and, if it is a success of our own API, the request too.
func (c *contract) check(request *http.Request, sent string, r reply) error {
	_, route := c.routes.Handler(request)
	method, path, described := strings.Cut(route, " ")
	if !described {
		if r.status == http.StatusOK && !strings.HasSuffix(request.URL.Path, "/") {
			return fmt.Errorf("the document lacks this operation")
		}
		return nil
	}
	operation := c.document.Get("paths").Get(path).Get(strings.ToLower(method))
	pointer := "#/paths/" + strings.ReplaceAll(path, "/", "~1") + "/" + strings.ToLower(method)
	if r.status == http.StatusOK && strings.HasPrefix(route, "POST /v1/") && path != "/v1/verify" {
		if err := c.validate(pointer+"/requestBody", []byte(strings.TrimPrefix(sent, "\ufeff"))); err != nil {
			return err
		}
	}
	status := strconv.Itoa(r.status)
	if operation.Get("responses").Get(status).IsZero() {
		status = "default"
	}
	response, pointer := operation.Get("responses").Get(status), pointer+"/responses/"+status
	if shared, ok := response.Get("$ref").Text(); ok {
		response, pointer = c.document.Get("components").Get("responses").Get(strings.TrimPrefix(shared, "#/components/responses/")), shared
	}
	kind, _, _ := mime.ParseMediaType(r.header.Get("Content-Type"))
	switch {
	case response.Get("content").Get(kind).IsZero():
		return fmt.Errorf("%s has no content of type %q", pointer, kind)
	case kind != "application/json":
		return nil
	}
	return c.validate(pointer, r.body)
}

func (c *contract) validate(pointer string, body []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	schema, err := c.compiler.Compile("openapi.json" + pointer + "/content/application~1json/schema")
	if err != nil {
		return err
	}
	instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
	if err != nil {
		return err
	}
	return schema.Validate(instance)
}
