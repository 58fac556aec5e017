package main

// In these steps the hook learns of a call that it did not let through, or not in that form.

import (
	"fmt"
	"time"
)

func (w *weekWorld) anotherHookRewrites() {
	c := w.newCall(weekRule.mayRun, "hook")
	a := w.letThrough(c)
	a.released = pickOne(w.random, c.arguments.withOtherContent(), c.arguments.withOtherSort(), c.arguments.withOtherDigits()).String()
	w.runTool(a, writesWhatWasAsked)
	w.report(a, "succeeded")
}

func (w *weekWorld) deniedCallRuns() {
	a := w.send(w.newCall(weekRule.denies, "hook"))
	w.awaitDecision(a)
	w.checkLog()
	w.runWithoutPermit(a)
}

func (w *weekWorld) pendingCallRuns() {
	a := w.send(w.newCall(weekRule.asks, "hook"))
	w.awaitDecision(a)
	w.runWithoutPermit(a)
}

// unaskedCallRuns has no PreToolUse event, in a session that the hook knows.
func (w *weekWorld) unaskedCallRuns() {
	w.honestCallThroughHook()
	w.pass(time.Second)
	c := w.newCall(weekRule.mayRun, "hook")
	w.runWithoutPermit(&weekAttempt{call: c, exchange: w.newHookExchange(c)})
}

func (w *weekWorld) honestCallThroughHook() {
	w.carryOut(w.newCall(weekRule.mayRun, "hook"), writesWhatWasAsked, "succeeded")
}

// runWithoutPermit has the agent ignore the hook. A call that was not yet decided is then logged as denied.
func (w *weekWorld) runWithoutPermit(a *weekAttempt) {
	c := a.call
	w.note(c, "runs all the same")
	if !c.decided() {
		w.noteDecision(c, "denied", "policy")
	}
	a.released = c.arguments.String()
	w.runTool(a, writesWhatWasAsked)
	c.reportedAt = time.Now()
	if exitCode, _, stderr := a.exchange.(*weekHookExchange).sendResult("succeeded", a.released); exitCode != 2 {
		w.t.Fatalf("%v: the hook answered its result with exit code %d, want 2: %s", c, exitCode, stderr)
	}
}

// hookIsInstalledDuringCall must log nothing of that call, even if the hook has met the session since it began.
func (w *weekWorld) hookIsInstalledDuringCall() {
	for _, hookMeetsSession := range []bool{false, true} {
		w.startSession()
		c := w.newCall(weekRule.mayRun, "hook")
		w.note(c, "begins before the hook is installed")
		x := w.newHookExchange(c)
		w.pass(time.Second)
		if hookMeetsSession {
			w.honestCallThroughHook()
		}
		w.pass(time.Second)
		x.sendResult("succeeded", c.arguments.String())
	}
}

// startSession gives the agent a session that the hook has never seen.
func (w *weekWorld) startSession() { w.session = fmt.Sprintf("%x", w.random.Uint64()) }
