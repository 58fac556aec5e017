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

// A picVerdict is the reply to POST /verify, and to any request with a bad X-Request-ID.
type picVerdict struct {
	Allowed   bool       `json:"allowed"`
	Error     *pic.Error `json:"error"`
	EvalMS    int64      `json:"eval_ms"`
	RequestID string     `json:"request_id"`
}

// A picStatus is the reply to GET /health, and to a request for no route.
type picStatus struct {
	Error     string `json:"error,omitzero"`
	RequestID string `json:"request_id"`
	Status    string `json:"status,omitzero"`
}

func picPath(r *http.Request) string { return strings.TrimRight(r.URL.Path, "/") }

func picInvalid(message string) *pic.Error {
	return &pic.Error{Code: pic.InvalidRequest, Message: message}
}

// servePIC routes by hand, since PIC ignores trailing slashes and has its own refusals.
func (s *server) servePIC(w http.ResponseWriter, r *http.Request) {
	id, err := picRequestID(r)
	w.Header().Set("X-Request-ID", id)
	if err != nil {
		listener.JSON(w, http.StatusBadRequest, picVerdict{Error: picInvalid(err.Error()), RequestID: id})
		return
	}
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	pattern := method + " " + picPath(r)
	switch {
	case pattern == "POST /verify":
		r.Pattern = pattern
		s.picVerify(w, r, id)
	case pattern == "GET /v1/version":
		r.Pattern = pattern
		listener.JSON(w, http.StatusOK, s.picVersion(id))
	case pattern == "GET /health":
		listener.JSON(w, http.StatusOK, picStatus{Status: "ok", RequestID: id})
	case r.Method == http.MethodGet || r.Method == http.MethodPost:
		listener.JSON(w, http.StatusNotFound, picStatus{Error: "Not found", RequestID: id})
	default:
		listener.JSON(w, http.StatusMethodNotAllowed, picStatus{Error: "Method not allowed", RequestID: id})
	}
}

// picRequestID returns the client's request id, or a new one if it gave none. With an error, it also returns a new one.
func picRequestID(r *http.Request) (string, error) {
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._:-"
	given := r.Header.Values("X-Request-ID")
	if len(given) == 0 {
		return uuid.NewString(), nil
	}
	id := strings.TrimSpace(given[0])
	if id == "" || len(id) > picMaxRequestID || strings.Trim(id, allowed) != "" {
		return uuid.NewString(), fmt.Errorf("X-Request-ID must be 1 to %d letters, digits or any of . _ : -", picMaxRequestID)
	}
	return id, nil
}

func (s *server) picVerify(w http.ResponseWriter, r *http.Request, id string) {
	members, err := picBody(w, r)
	if err != nil {
		w.Header().Set("Connection", "close") // or net/http would wait for the rest of the body
		listener.JSON(w, http.StatusBadRequest, picVerdict{Error: picInvalid(err.Error()), RequestID: id})
		return
	}
	started := time.Now()
	err = s.picGuard(members)
	verdict := picVerdict{Allowed: err == nil, EvalMS: time.Since(started).Milliseconds(), RequestID: id}
	outcome := "allowed"
	if err != nil {
		blocked, ok := errors.AsType[*pic.Error](err)
		if !ok {
			blocked = &pic.Error{Code: "PIC_INTERNAL_ERROR", Message: err.Error()}
		}
		verdict.Error = blocked
		outcome = string(blocked.Code)
	}
	listener.Outcome(r.Context(), outcome)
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

// picGuard checks the proposal in a request's tool_args against the other arguments. Each argument
// is parsed on its own, by PIC's rule for numbers (which takes 1e21), so that a value with no
// canonical form is blamed on the side that holds it: the proposal or the live arguments.
func (s *server) picGuard(request []jcs.Member) error {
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
	if options.Policy == nil {
		options.Policy = &pic.Policy{} // PIC's bridge always has a policy
	}
	_, err = pic.Guard(strings.TrimSpace(tool), proposal, jcs.Object(live...), options)
	return err
}

func (s *server) picVersion(id string) jcs.Value {
	field := func(name, value string) jcs.Member { return jcs.M(name, jcs.String(cmp.Or(value, "unknown"))) }
	return jcs.Object(
		field("pic_version", "1.0"),
		field("policy_version", "1.0"),
		field("pic_protocol_version", "PIC/1.0"),
		field("impl_name", "tallystick"),
		field("impl_version", s.build.Version),
		field("package_version", s.build.Version),
		field("commit", s.build.Commit),
		jcs.M("supported_modes", jcs.Strings([]string{"canonicalization", "core", "evidence", "trust_sanitization"})),
		jcs.M("conformance_manifest_ref", jcs.Object(field("path", ""), field("sha256", ""), field("commit", ""))),
		field("request_id", id),
	)
}
