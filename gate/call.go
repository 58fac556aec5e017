package gate

import (
	"errors"
	"fmt"
	"time"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
)

// MaxArguments is the most canonical bytes that one call's arguments may take.
const MaxArguments = bridge.MaxArguments

const (
	maxName   = 1 << 10
	maxIntent = 64 << 10
)

// A Call is what an agent wants to do.
type Call struct {
	Server    string // by default the one in Config
	Tool      string
	Arguments jcs.Value // an object, as the agent sent it; absent or null is the empty one
	Intent    string    // the agent's own words, if it gave any

	// InputResponses and RequestState make this a later round of a call. If they
	// continue one that was suspended, it runs under that one's approval.
	InputResponses, RequestState jcs.Value

	// Key, unless empty, gets one answer in a day: a repeat of the call is told
	// the first answer, and is never given a second permit.
	Key string
	// Detached says that the result will come through [Gate.Finish] or
	// [Gate.FinishKey], perhaps in another process.
	Detached bool

	// Hold is how long to wait for a person before refusing the call as Pending.
	Hold time.Duration
	// OnWait, unless nil, is called on the caller's goroutine when that wait
	// begins, and every few seconds after.
	OnWait func(Waiting)
}

// Waiting tells of a request that a person has yet to answer.
type Waiting struct {
	RequestID string
	ExpiresAt time.Time
	Message   string
}

// check refuses what cannot be signed.
func (c *Call) check() error {
	if c.Arguments.IsZero() || c.Arguments.Kind() == jcs.KindNull {
		c.Arguments = jcs.Object()
	}
	declaration, toolCall := evidence.Context{Server: c.Server, Intent: c.Intent}.Declare(c.toolCall(c.Arguments))
	for _, signed := range []jcs.Value{toolCall, declaration} {
		if err := signed.Check(); err != nil {
			return fmt.Errorf("it has no exact form to sign: %w", err)
		}
	}
	switch {
	case c.Tool == "":
		return errors.New("it names no tool")
	case c.Arguments.Kind() != jcs.KindObject:
		return errors.New("its arguments must be a JSON object")
	case c.Arguments.Len()+c.InputResponses.Len()+c.RequestState.Len() > MaxArguments:
		return fmt.Errorf("its arguments are larger than the limit of %d MiB", MaxArguments>>20)
	case len(c.Tool) > maxName || len(c.Server) > maxName:
		return fmt.Errorf("the name of its tool or server is longer than the limit of %d bytes", maxName)
	case len(c.Intent) > maxIntent:
		return fmt.Errorf("its intent is longer than the limit of %d KiB", maxIntent>>10)
	}
	return nil
}

func (c *Call) toolCall(arguments jcs.Value) jcs.Value {
	return jcs.Object(jcs.M("name", jcs.String(c.Tool)), jcs.M("arguments", arguments),
		jcs.M("inputResponses", c.InputResponses), jcs.M("requestState", c.RequestState))
}
