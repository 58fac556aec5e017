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
	"github.com/tallystick-project/tallystick/trust"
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
	trust    *trust.Store // as it was when the result was logged
	watch    observer.Watch
	earlier  []evidence.Object // outside observations that were logged before the result
	detached bool
	finished atomic.Bool
}

// ID returns the authorization_id.
func (p *Permit) ID() string { return p.call.ID }

// RawArguments returns the signed arguments, in the agent's member order and digits. Give the tool exactly these.
func (p *Permit) RawArguments() []byte { return p.call.Raw("arguments") }

// RawInputResponses is like [Permit.RawArguments] for a later round's answers.
func (p *Permit) RawInputResponses() []byte { return p.call.Raw("inputResponses") }

// Arguments returns the signed arguments in canonical form, which is exact for a call that was made with [Call.Arguments].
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
		if err := storeSigned(ctx, g, watchMemo(p.call), p.watch, p.call.Log.Time+memoSeconds); err != nil {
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

	report := g.watcher.End(g.life, p.rule, p.Evidence(), p.watch, result.observation(p.call))
	if result.Status == Unknown && result.Content == nil && p.contradicts(report) {
		cause := jcs.String("the tool gave no answer, so its effect may be yet to come")
		report = observer.Report{Own: report.Own.With("probe_error", cause)}
	}
	ctx = context.WithoutCancel(ctx)
	observations, err := p.record(ctx, report)
	if err != nil {
		return nil, err
	}
	entries := slices.Concat(g.earlierRounds(ctx, p.call), []evidence.Object{p.call.Object}, p.earlier, observations)
	verdict := newVerdict(p.trust, p.policy, entries)
	if p.rule.Expect != nil || p.rule.Observe != nil || result.Executed != nil {
		verdict.warn()
		if r := verdict.Result(); !r.Verdict.Passed() {
			g.log.Warn("call "+r.Verdict.String(), "tool", r.Tool, "authorization_id", p.call.ID, "reason", r.Reason)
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
	own := result.observation(p.call)
	if p.rule.Expect != nil || p.rule.Observe != nil {
		own = own.With("probe_error", jcs.String(why)) // or a predicate might call it contradicted
	}
	_, err := p.record(context.Background(), observer.Report{Own: own})
	return err
}

// recordUnrun logs a call that was withdrawn before it was handed to its tool.
func (p *Permit) recordUnrun() error {
	ctx := context.Background()
	report := p.gate.watcher.EndUnrun(ctx, p.rule, p.Evidence(), p.watch, Result{Status: Failed}.observation(p.call))
	_, err := p.record(ctx, report)
	return err
}

// record signs the gate's observation, and logs it with an independent observer's if that is sound.
func (p *Permit) record(ctx context.Context, report observer.Report) ([]evidence.Object, error) {
	g := p.gate
	keys := g.currentKeys()
	p.trust = keys.Trust
	now := timeAfter(p.call.Log)
	var entries []ledger.Entry
	if report.Remote != nil {
		remote, err := checkBound(keys.Trust, p.call.Object, *report.Remote, now)
		if err == nil {
			// The observer goes by the gate's clock as it was when asked, and that may have stepped back since.
			now = max(now, min(remote.Observation().ObservedAt, now+maxClockStep))
			entries = append(entries, ledger.Entry{Object: remote, Time: now})
		} else {
			report.Own = report.Own.With("probe_error", jcs.String("the observer's answer was refused: "+err.Error()))
		}
	}
	var logged []evidence.Object
	own, err := evidence.Observe(keys.Observer, p.call.ID, report.Own, now)
	if err == nil {
		entries = slices.Insert(entries, 0, ledger.Entry{Object: own, Time: now})
		if p.detached {
			entries[0].Effects = []sqlstore.Effect{sqlstore.Memo{Key: openMemo(p.call.ID)}.Remove}
		}
		logged, err = g.ledger.Log(ctx, entries...)
	}
	if errors.Is(err, ledger.ErrNotFound) {
		return nil, ErrFinished
	}
	if err != nil {
		g.log.Error("result not logged", "authorization_id", p.call.ID, "error", err)
		return nil, fmt.Errorf("the call's result could not be logged: %w", err)
	}
	return logged, nil
}

// maxClockStep is how many seconds a remote observation may move the time at which it is logged.
const maxClockStep = 30

// timeAfter returns the time, but none before a call was logged. An observation that seemed to
// precede its call, because the clock had stepped back, would establish and contradict nothing.
func timeAfter(call *evidence.Log) int64 { return max(time.Now().Unix(), call.Time) }
