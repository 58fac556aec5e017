package api

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/tallystick-project/tallystick/internal/door/listener"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/pic"
)

// The limits of PIC's HTTP bridge.
const (
	picMaxBody      = 1 << 20
	picBodyTime     = 5 * time.Second
	picMaxRequestID = 128
)

type picVerdict struct {
	Allowed   bool       `json:"allowed"`
	Error     *pic.Error `json:"error"`
	EvalMS    int64      `json:"eval_ms"`
	RequestID string     `json:"request_id"`
}

func picPath(r *http.Request) string { return strings.TrimRight(r.URL.Path, "/") }

func picInvalid(message string) *pic.Error {
	return &pic.Error{Code: pic.InvalidRequest, Message: message}
}

// servePIC routes by hand, since PIC ignores trailing slashes and has its own refusals.
func (s *server) servePIC(w http.ResponseWriter, r *http.Request) {
	id, err := picRequestID(r)
	w.Header().Set("X-Request-ID", id)
	reply := func(status int, name, value string) {
		listener.JSON(w, status, map[string]string{name: value, "request_id": id})
	}
	route := strings.Replace(r.Method, http.MethodHead, http.MethodGet, 1) + " " + picPath(r)
	switch {
	case err != nil:
		listener.JSON(w, http.StatusBadRequest, picVerdict{Error: picInvalid(err.Error()), RequestID: id})
	case route == "POST /verify":
		r.Pattern = route
		s.picVerify(w, r, id)
	case route == "GET /v1/version":
		r.Pattern = route
		listener.JSON(w, http.StatusOK, s.picVersion(id))
	case route == "GET /health":
		reply(http.StatusOK, "status", "ok")
	case r.Method == http.MethodGet || r.Method == http.MethodPost:
		reply(http.StatusNotFound, "error", "Not found")
	default:
		reply(http.StatusMethodNotAllowed, "error", "Method not allowed")
	}
}

// picRequestID returns the client's id, or a fresh one, even with an error.
func picRequestID(r *http.Request) (string, error) {
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._:-"
	given := r.Header.Values("X-Request-ID")
	if len(given) == 0 {
		return uuid.NewString(), nil
	}
	if id := strings.TrimSpace(given[0]); id != "" && len(id) <= picMaxRequestID && strings.Trim(id, allowed) == "" {
		return id, nil
	}
	return uuid.NewString(), fmt.Errorf("X-Request-ID must be 1 to %d letters, digits or any of . _ : -", picMaxRequestID)
}

func (s *server) picVerify(w http.ResponseWriter, r *http.Request, id string) {
	members, err := picBody(w, r)
	if err != nil {
		w.Header().Set("Connection", "close") // or net/http would wait for the rest of the body
		listener.JSON(w, http.StatusBadRequest, picVerdict{Error: picInvalid(err.Error()), RequestID: id})
		return
	}
	started := time.Now()
	err = s.guard(members)
	verdict := picVerdict{Allowed: err == nil, EvalMS: time.Since(started).Milliseconds(), RequestID: id}
	listener.Outcome(r.Context(), "allowed")
	if err != nil {
		blocked, _ := errors.AsType[*pic.Error](err)
		verdict.Error = cmp.Or(blocked, &pic.Error{Code: "PIC_INTERNAL_ERROR", Message: err.Error()})
		listener.Outcome(r.Context(), string(verdict.Error.Code))
	}
	listener.JSON(w, http.StatusOK, verdict)
}

func picBody(w http.ResponseWriter, r *http.Request) ([]jcs.Member, error) {
	if kind := r.Header.Get("Content-Type"); kind != "" && !strings.Contains(strings.ToLower(kind), "application/json") {
		return nil, errors.New("the Content-Type must be application/json")
	}
	if r.ContentLength < 1 || r.ContentLength > picMaxBody {
		return nil, fmt.Errorf("the Content-Length must be from 1 to %d", picMaxBody)
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(picBodyTime)) // if it fails, so will the read
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, fmt.Errorf("the body did not all arrive within %v", picBodyTime)
	}
	members, err := jcs.Split(body)
	if err != nil {
		return nil, fmt.Errorf("the body must be one JSON object: %w", err)
	}
	return members, nil
}

// guard reads numbers by PIC's rule, which takes 1e21, and blames a value with
// no canonical form on the side that holds it: the proposal or the live arguments.
func (s *server) guard(request []jcs.Member) error {
	var tool string
	var arguments []byte
	for _, m := range request {
		switch m.Name {
		case "tool_name":
			tool = m.Value.TextOrEmpty()
		case "tool_args":
			arguments = m.Raw
		}
	}
	members, err := jcs.Split(arguments)
	if err != nil {
		return picInvalid("tool_args must be a JSON object with distinct names")
	}
	var proposal jcs.Value
	var live []jcs.Member
	for _, m := range members {
		if m.Value.Check() != nil {
			m.Value, _ = jcs.SafeLiterals.Parse(m.Raw) // the value carries any error
		}
		if m.Name == pic.ProposalArgument {
			proposal = m.Value
		} else if m.Name != pic.RequestIDArgument {
			live = append(live, m)
		}
	}
	options, err := s.gate.ProposalOptions()
	if err != nil {
		return err
	}
	options.Policy = cmp.Or(options.Policy, &pic.Policy{}) // PIC's bridge always has one
	_, err = pic.Guard(strings.TrimSpace(tool), proposal, jcs.Object(live...), options)
	return err
}

func (s *server) picVersion(id string) jcs.Value {
	field := func(name, value string) jcs.Member { return jcs.M(name, jcs.String(cmp.Or(value, "unknown"))) }
	return jcs.Object(
		field("pic_version", "1.0"), field("policy_version", "1.0"), field("pic_protocol_version", "PIC/1.0"),
		field("impl_name", "tallystick"), field("impl_version", s.build.Version),
		field("package_version", s.build.Version), field("commit", s.build.Commit),
		jcs.M("supported_modes", jcs.Strings([]string{"canonicalization", "core", "evidence", "trust_sanitization"})),
		jcs.M("conformance_manifest_ref", jcs.Object(field("path", ""), field("sha256", ""), field("commit", ""))),
		field("request_id", id))
}
