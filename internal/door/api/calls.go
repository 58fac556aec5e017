package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/door/listener"
	"github.com/tallystick-project/tallystick/jcs"
)

const (
	maxWaitSeconds = 300
	maxKeyLength   = 256
)

// An answer is the gate's decision on a call. Its status is 200 only when the
// caller may run the call, so a client that checks nothing else fails closed.
type answer struct {
	Run             bool   `json:"run"`
	Decision        string `json:"decision"`
	Repeat          bool   `json:"repeat"`
	AuthorizationID string `json:"authorization_id,omitzero"`
	RequestID       string `json:"request_id,omitzero"`
	ExpiresAt       int64  `json:"expires_at,omitzero"`
	Code            string `json:"code,omitzero"`
	Message         string `json:"message,omitzero"`
}

func (s *server) ask(w http.ResponseWriter, r *http.Request, body []byte) error {
	call, err := parseCall(body, r.Header.Values("Idempotency-Key"))
	if err != nil {
		return err
	}
	permit, err := s.authorize(r.Context(), call)
	if err == nil {
		listener.Outcome(r.Context(), "allowed")
		listener.JSON(w, http.StatusOK, answer{Run: true, Decision: "allowed", AuthorizationID: permit.ID()})
		return nil
	}
	refusal, ok := errors.AsType[*gate.Refusal](err)
	if !ok {
		return err
	}
	a := answer{
		Decision: string(refusal.Kind), Repeat: refusal.Repeat, Message: refusal.Message, Code: refusal.Code,
		AuthorizationID: refusal.AuthorizationID, RequestID: refusal.RequestID,
	}
	status := http.StatusConflict
	switch refusal.Kind {
	case gate.Repeated:
		a.Decision, a.Repeat = "allowed", true
	case gate.Denied:
		status = http.StatusForbidden
	case gate.Pending:
		a.ExpiresAt = refusal.ExpiresAt.Unix()
	case gate.Expired:
		status = http.StatusGone
	default:
		return err
	}
	listener.Outcome(r.Context(), string(refusal.Kind))
	listener.JSON(w, status, a)
	return nil
}

// authorize ends a long poll as pending when the server starts to drain. It lets other calls finish.
func (s *server) authorize(ctx context.Context, call gate.Call) (*gate.Permit, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watching := false
	call.OnWait = func(waiting gate.Waiting) {
		if watching {
			return
		}
		watching = true
		go func() {
			select {
			case <-listener.Draining(ctx):
				cancel(&gate.Refusal{Kind: gate.Pending, RequestID: waiting.RequestID, ExpiresAt: waiting.ExpiresAt, Message: waiting.Message})
			case <-ctx.Done():
			}
		}()
	}
	permit, err := s.gate.Authorize(ctx, call)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return permit, err
}

func parseCall(body []byte, keys []string) (gate.Call, error) {
	call := gate.Call{Detached: true}
	if len(keys) > 0 {
		if call.Key = keys[0]; len(keys) > 1 || call.Key == "" || len(call.Key) > maxKeyLength {
			return call, invalid("Idempotency-Key must be given once, with 1 to %d bytes", maxKeyLength)
		}
	}
	err := eachMember(body, func(m jcs.Member) error {
		switch m.Name {
		case "tool":
			return text(m, &call.Tool)
		case "server":
			return text(m, &call.Server)
		case "intent":
			return text(m, &call.Intent)
		case "arguments":
			call.Arguments = m.Value
		case "wait":
			seconds, ok := m.Value.Float()
			if !ok || seconds < 0 || seconds > maxWaitSeconds {
				return invalid("wait must be a number of seconds from 0 to %d", maxWaitSeconds)
			}
			call.Hold = time.Duration(seconds * float64(time.Second))
		default:
			return unknown(m, "tool, arguments, server, intent and wait")
		}
		return nil
	})
	return call, err
}

func (s *server) report(w http.ResponseWriter, r *http.Request, body []byte) error {
	var result gate.Result
	err := eachMember(body, func(m jcs.Member) error {
		switch m.Name {
		case "status":
			return text(m, (*string)(&result.Status))
		case "result":
			result.Content = m.Raw
			return nil
		}
		return unknown(m, "status and result")
	})
	if err != nil {
		return err
	}
	verdict, err := s.gate.Finish(r.Context(), r.PathValue("id"), result)
	if err == nil {
		sendVerdict(w, r, verdict)
	}
	return err
}

func (s *server) submit(w http.ResponseWriter, r *http.Request, body []byte) error {
	observation, err := evidence.ParseObject(body)
	if err != nil {
		return invalid("%v", err)
	}
	if observation.Successor.IsZero() || observation.After.IsZero() {
		return invalid("an observation has the members successor and after")
	}
	verdict, err := s.gate.Submit(r.Context(), observation)
	if refused, ok := errors.AsType[*bridge.Error](err); ok {
		return &problem{http.StatusUnprocessableEntity, string(refused.Reason), err.Error()}
	}
	if err == nil {
		sendVerdict(w, r, verdict)
	}
	return err
}

func sendVerdict(w http.ResponseWriter, r *http.Request, verdict *gate.Verdict) {
	result := verdict.Result()
	listener.Outcome(r.Context(), result.Verdict().String())
	listener.JSON(w, http.StatusOK, struct {
		*evidence.Result
		Notice string `json:"notice,omitzero"`
	}{result, verdict.Notice})
}
