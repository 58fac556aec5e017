// Package hook gates an agent's own tools through Claude Code's hook events.
//
// The agent lets a call run unless its hook says otherwise in time, so every
// failure here ends in a [Reply] that blocks.
package hook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/tallystick-project/tallystick/gate"
)

// A Hook answers one event.
type Hook struct {
	Open     func(context.Context) (*gate.Gate, error)
	Hold     time.Duration // how long to wait for a person
	Deadline time.Duration // how long to take in all
}

// Answer handles the event on stdin. It returns by the deadline, or when ctx
// ends, even if the work is stuck; the process should then exit.
func (h Hook) Answer(ctx context.Context, stdin io.Reader) Reply {
	ctx, cancel := context.WithTimeoutCause(ctx, h.Deadline, fmt.Errorf("there was no answer within the deadline of %v", h.Deadline))
	defer cancel()
	var afterward atomic.Bool
	failure := func(err error) Reply {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if afterward.Load() {
			return Reply{objection: "Tallystick had trouble recording this call, which has already run: " + err.Error()}
		}
		return Block(err)
	}
	replies := make(chan Reply, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				replies <- failure(fmt.Errorf("internal error: %v", cause))
			}
		}()
		var reply Reply
		e, err := readEvent(stdin)
		afterward.Store(e.isAfterward())
		if err == nil {
			reply, err = h.handle(ctx, e)
		}
		if err != nil {
			reply = failure(err)
		}
		replies <- reply
	}()
	select {
	case reply := <-replies:
		return reply
	case <-ctx.Done():
		return failure(ctx.Err())
	}
}

func (h Hook) handle(ctx context.Context, e event) (reply Reply, err error) {
	g, err := h.Open(ctx)
	if err != nil {
		return reply, err
	}
	defer func() {
		if closing := g.Close(); reply == (Reply{}) { // a denial or a notice matters more
			err = errors.Join(err, closing)
		}
	}()
	if e.isAfterward() {
		return record(ctx, g, e)
	}
	_, err = g.Authorize(ctx, gate.Call{Tool: e.tool, Arguments: e.input, Key: e.key(), Detached: true, Hold: h.Hold})
	if refusal, ok := errors.AsType[*gate.Refusal](err); ok {
		return deny(refusal.Message), nil
	}
	return Reply{}, err // Silence leaves the agent's own permission prompt in place, which "allow" would skip.
}

func record(ctx context.Context, g *gate.Gate, e event) (Reply, error) {
	verdict, err := g.FinishKey(ctx, "", e.key(), e.result())
	switch {
	case errors.Is(err, gate.ErrUnknownCall):
		return Reply{}, errors.New("it has no authorization on record, so the PreToolUse hook did not allow it")
	case err != nil || verdict.Notice == "":
		return Reply{}, err
	}
	return Reply{output: output{Event: e.name, Context: verdict.Notice}}, nil
}
