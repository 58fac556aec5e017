package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/sqlstore"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/ledger"
	"github.com/tallystick-project/tallystick/observer"
	"github.com/tallystick-project/tallystick/policy"
)

// Why a result is not taken.
var (
	ErrFinished    = errors.New("the call's result has already been reported")
	ErrUnknownCall = errors.New("no such call was dispatched")
)

// A Permit proves that a call's authorization is verified, spent and durable.
// Dispatch the call once, and then call Finish or Suspend, unless it is detached.
type Permit struct {
	gate     *Gate
	call     *evidence.Call
	first    firstRound
	policy   *policy.Policy
	rule     *policy.Rule
	watch    observer.Watch
	earlier  []evidence.Object // outside observations that were logged before the result
	detached bool
	finished atomic.Bool
}

// ID returns the authorization_id.
func (p *Permit) ID() string { return p.call.ID }

// Arguments returns the signed arguments. Give the tool exactly these.
func (p *Permit) Arguments() jcs.Value { return p.call.Arguments }

// Evidence returns the signed call.
func (p *Permit) Evidence() evidence.Object {
	call := p.call.Object
	call.Log = nil
	return call
}

// begin looks at the world before the call. It fails if the caller has gone by then.
func (p *Permit) begin(ctx context.Context) error {
	g := p.gate
	if p.rule.Observe != nil {
		wanted, stop := g.whileOpen(ctx)
		looking, withdraw := context.WithCancelCause(context.Background())
		context.AfterFunc(wanted, func() { withdraw(observer.ErrWithdrawn) })
		p.watch = g.watcher.Begin(looking, p.rule, p.Evidence())
		stop()
	}
	if p.rule.Observe != nil && p.detached {
		if err := storeSigned(ctx, g, watchMemo(p.call.ID), p.watch, p.call.Log.Time+memoSeconds); err != nil {
			g.log.Warn("the call's effect cannot be checked", "authorization_id", p.call.ID, "error", err)
		}
	}
	if err := cmp.Or(ctx.Err(), context.Cause(g.life)); err != nil || p.detached {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open[p] = struct{}{}
	return nil
}

// claim takes the one chance to report on the call. Unless it fails, it has entered the gate.
func (p *Permit) claim() error {
	g := p.gate
	if g == nil {
		return ErrUnknownCall
	}
	if err := g.enter(); err != nil {
		return err
	}
	if p.finished.Swap(true) {
		g.working.Done()
		return ErrFinished
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.open, p)
	return nil
}

// Finish looks at the call's effect, if its rule says to, and logs what was
// seen. The end of ctx does not stop it, since the call has already run. For the
// same reason the tool's answer stands even if Finish fails.
func (p *Permit) Finish(ctx context.Context, result Result) (*Verdict, error) {
	if err := result.check(); err != nil {
		return nil, err
	}
	if err := p.claim(); err != nil {
		return nil, err
	}
	g := p.gate
	defer g.working.Done()

	report := g.watcher.End(g.life, p.rule, p.Evidence(), p.watch, result.observation(p.call.ToolCall))
	if result.Status == Unknown && result.Content == nil && p.contradicts(report) {
		cause := jcs.String("the tool gave no answer, so its effect may be yet to come")
		report = observer.Report{Own: report.Own.With("probe_error", cause)}
	}
	verifier, observations, err := p.record(context.WithoutCancel(ctx), report)
	if err != nil {
		return nil, err
	}
	verdict := newVerdict(verifier, p.call.Object, slices.Concat(p.earlier, observations))
	if p.rule.Expect != nil || p.rule.Observe != nil || result.Executed != nil {
		verdict.warn()
		if r := verdict.Result(); !r.Verdict().Passed() {
			g.log.Warn("call "+r.Verdict().String(), "tool", r.Tool, "authorization_id", p.call.ID, "reason", r.Reason)
		}
	}
	return verdict, nil
}

// contradicts reports whether what was seen makes the rule's `expect` false.
func (p *Permit) contradicts(report observer.Report) bool {
	if p.rule.Expect == nil {
		return false
	}
	seen := report.Own
	if report.Remote != nil {
		seen = report.Remote.Observation().Seen
	}
	holds, err := p.rule.Expect.Eval(p.call.PolicyCall(), seen)
	return err == nil && !holds
}

// abandon logs a call that has no outcome to look at.
func (p *Permit) abandon(result Result, why string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second) // for a remote observer
	p.gate.watcher.Cancel(ctx, p.rule, p.Evidence(), p.watch)
	cancel()
	own := result.observation(p.call.ToolCall)
	if p.rule.Expect != nil || p.rule.Observe != nil {
		own = own.With("probe_error", jcs.String(why)) // or a predicate might call it contradicted
	}
	_, _, err := p.record(context.Background(), observer.Report{Own: own})
	return err
}

// record signs the gate's observation, and logs it with an independent observer's if that is sound.
func (p *Permit) record(ctx context.Context, report observer.Report) (*evidence.Verifier, []evidence.Object, error) {
	g := p.gate
	settings := g.currentKeys()
	settings.Policy = p.policy
	verifier := settings.verifier()
	now := time.Now().Unix()
	var observations []evidence.Object
	if report.Remote != nil {
		remote, err := checkBound(verifier, p.call.Object, *report.Remote, now)
		if err == nil {
			observations = append(observations, remote)
		} else {
			report.Own = report.Own.With("probe_error", jcs.String("the observer's answer was refused: "+err.Error()))
		}
	}
	own, err := evidence.Observe(settings.Observer, p.call.ID, report.Own, now)
	if err == nil {
		observations = slices.Insert(observations, 0, own)
		entries := make([]ledger.Entry, len(observations))
		for i := range observations {
			entries[i] = ledger.Entry{Object: observations[i], Time: now}
			observations[i].Log = &evidence.Log{Time: now}
		}
		if p.detached {
			entries[0].Effects = []sqlstore.Effect{sqlstore.Memo{Key: openMemo(p.call.ID)}.Remove}
		}
		err = g.ledger.Append(ctx, entries...)
	}
	if errors.Is(err, ledger.ErrNotFound) {
		return nil, nil, ErrFinished
	}
	if err != nil {
		g.log.Error("result not logged", "authorization_id", p.call.ID, "error", err)
		return nil, nil, fmt.Errorf("the call's result could not be logged: %w", err)
	}
	return verifier, observations, nil
}

// Do runs tool if the call is allowed, and logs what came of it. The error is
// Authorize's, the tool's, or else Finish's. The tool's answer is returned in any case.
func (g *Gate) Do(
	ctx context.Context, call Call, tool func(ctx context.Context, arguments jcs.Value) ([]byte, error),
) (content []byte, verdict *Verdict, err error) {
	permit, err := g.Authorize(ctx, call)
	if err != nil {
		return nil, nil, err
	}
	status := Unknown // which is what a panic leaves
	defer func() {
		var unlogged error
		verdict, unlogged = permit.Finish(ctx, Result{Status: status, Content: content})
		err = cmp.Or(err, unlogged)
	}()
	content, err = tool(ctx, permit.Arguments())
	switch {
	case err == nil:
		status = Succeeded
	case !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded):
		status = Failed
	}
	return content, nil, err
}
