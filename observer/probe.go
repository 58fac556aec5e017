package observer

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/textfile"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
)

// A probe is a rule's `observe`, aimed at one call.
type probe struct {
	*policy.Observe
	watcher  *Watcher
	call     policy.Call
	toolCall jcs.Value
	location string // the path or URL, for those kinds
}

func (w *Watcher) aim(rule *policy.Rule, call evidence.Object) (p *probe, err error) {
	p = &probe{Observe: rule.Observe, watcher: w, call: call.Call().PolicyCall(), toolCall: call.ToolCall}
	if p.location, err = p.Locate(p.call); err == nil && p.Kind == policy.File {
		err = checkPath(p.location)
	}
	return p, err
}

func (p *probe) digest() jcs.Digest {
	return jcs.Sum(fmt.Appendf(nil, "%s %q %q %q", p.Kind, p.location, p.Address, p.Argv))
}

// target names what the call touches. Where the policy does not say, it errs on
// the wide side, which costs waiting and never a false verdict.
func (p *probe) target() (jcs.Digest, error) {
	name, err := p.Target(p.call)
	switch {
	case err != nil:
		return jcs.Digest{}, fmt.Errorf("target: %w", err)
	case name != "":
	case p.Kind == policy.File:
		name = strings.ToLower(resolveLinks(p.location))
	default:
		name = p.Address + strings.Join(p.Argv, " ")
	}
	return jcs.Sum([]byte(name)), nil
}

func (p *probe) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, p.Timeout, fmt.Errorf("no answer within the timeout of %v", p.Timeout))
}

// look runs the probe once.
func (p *probe) look(ctx context.Context) (seen jcs.Value, err error) {
	ctx, cancel := p.withTimeout(ctx)
	defer cancel()
	switch p.Kind {
	case policy.File:
		seen, err = p.lookAtFile(ctx)
	case policy.HTTP:
		seen, err = p.lookAtURL(ctx)
	default:
		seen, err = p.runCommand(ctx)
	}
	if err == nil {
		err = jcs.Array(jcs.Array(seen)).Check() // the observation and its envelope nest it twice more
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return jcs.Value{}, fmt.Errorf("%s probe: %w", p.Kind, err)
	}
	return seen, nil
}

func (p *probe) tooLarge() error {
	return fmt.Errorf("it is larger than max_size, %d bytes", p.MaxSize)
}

// readReply reads a body or a command's output, up to the size limit.
func (p *probe) readReply(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(r), p.MaxSize+1))
	if int64(len(data)) > p.MaxSize {
		return nil, p.tooLarge()
	}
	return data, err
}
