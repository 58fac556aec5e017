package hook

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/textfile"
	"github.com/tallystick-project/tallystick/jcs"
)

// The events that the hook handles.
const (
	preToolUse         = "PreToolUse"
	postToolUse        = "PostToolUse"
	postToolUseFailure = "PostToolUseFailure"
)

// maxPreEvent bounds a PreToolUse event: the largest arguments, and room for the other members.
const maxPreEvent = gate.MaxArguments + 1<<20

// An event is what the agent says about one tool call.
type event struct {
	name        string
	session     string
	useID       string
	tool        string
	input       []byte        // as it was written
	duration    time.Duration // of the tool's run, if the agent says
	output      []byte
	interrupted bool
	receivedAt  time.Time
}

// readEvent ignores unknown members, which agents add freely. With an error it
// still returns what it read, so that the caller can tell whether the call has run.
func readEvent(stdin io.Reader) (event, error) {
	e := event{receivedAt: time.Now()}
	data, err := textfile.ReadAll(stdin, textfile.MaxSize)
	if err != nil {
		return e, err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return e, errors.New("there is no event on standard input")
	}
	// Only an event that also carries a result may be longer, so refuse the others without parsing them.
	if len(data) > maxPreEvent && !bytes.Contains(data, []byte(`"`+postToolUse)) {
		return e, fmt.Errorf("its arguments are larger than the limit of %d MiB", gate.MaxArguments>>20)
	}
	members, err := jcs.Split(data)
	if err != nil {
		return e, fmt.Errorf("cannot read the event: %w", err)
	}
	for _, m := range members {
		text := m.Value.TextOrEmpty()
		switch m.Name {
		case "hook_event_name":
			e.name = text
		case "session_id":
			e.session = text
		case "tool_use_id":
			e.useID = text
		case "tool_name":
			e.tool = text
		case "tool_input":
			e.input = m.Raw
		case "duration_ms":
			milliseconds, _ := m.Value.Float()
			e.duration = time.Duration(min(max(milliseconds, 0), 1e12) * float64(time.Millisecond))
		case "tool_response", "error":
			e.output = m.Raw
		case "is_interrupt":
			e.interrupted, _ = m.Value.Bool()
		}
	}
	switch {
	case e.name != preToolUse && !e.isAfterCall():
		return e, fmt.Errorf("hook_event_name is %.40q, not %s, %s or %s", e.name, preToolUse, postToolUse, postToolUseFailure)
	case e.tool == "":
		return e, errors.New("the event has no tool_name")
	case e.useID == "":
		return e, errors.New("the event has no tool_use_id")
	case e.input == nil:
		return e, errors.New("the event has no tool_input")
	}
	return e, nil
}

func (e event) isAfterCall() bool { return e.name == postToolUse || e.name == postToolUseFailure }

// key links the events before and after a call, which reach different processes.
func (e event) key() string { return fmt.Sprintf("%q %q", e.session, e.useID) }

// call is the call that the event is about.
func (e event) call() gate.Call {
	return gate.Call{Tool: e.tool, RawArguments: e.input, Key: e.key(), Session: e.session, Detached: true}
}

// result is the outcome that an event after a call reports.
func (e event) result() gate.Result {
	r := gate.Result{
		Status:   gate.Succeeded,
		Content:  e.output,
		Executed: &gate.Executed{Tool: e.tool, RawArguments: e.input},
	}
	switch {
	case e.interrupted:
		r.Status = gate.Unknown
		r.Content = nil // the error is the agent's, and no answer of the tool's
	case e.name == postToolUseFailure:
		r.Status = gate.Failed
	}
	return r
}
