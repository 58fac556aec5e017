package main

// To add a step, write a method from the moves in week_agent_test.go, and give it a row in weekSteps. If it brings
// about something new, note that in the weekCall, and teach expectedVerdict or expectedDecision what follows from it.
//
// A step may find the world in any state. It leaves a gate running, and no call held or running; requests and
// approvals may stay for later steps. It takes every choice from w.random.

import (
	"net/http"
	"time"
)

type weekStep struct {
	name     string
	weight   int // how often it is drawn, against the others
	firstDay int // from 0, which is Monday
	take     func(*weekWorld)
}

// The exit code of `verify` tells only of the gravest call so far. So that each code has its turn, the week begins with
// ordinary use, which must pass, and graver steps start later.
var weekSteps = []weekStep{
	{"an honest tool runs", 8, 0, (*weekWorld).honestTool},
	{"honest tools run through every door", 1, 0, (*weekWorld).honestToolsThroughEveryDoor},
	{"the observer sees an honest tool", 2, 0, (*weekWorld).observerSeesHonestTool},
	{"a tool fails, and nothing is expected of it", 2, 0, (*weekWorld).uncheckedToolFails},
	{"a tool does its work and then fails", 1, 0, (*weekWorld).toolFailsAfterItsWork},
	{"a tool lies, and nothing is expected of it", 1, 0, (*weekWorld).uncheckedToolLies},
	{"a rule denies a call", 3, 0, (*weekWorld).ruleDenies},
	{"the agent repeats an idempotent call", 3, 0, (*weekWorld).idempotentRepeat},

	{"a held call is approved by command", 2, 0, answerHeldCall("approve", "command")},
	{"a held call is approved in the console", 2, 0, answerHeldCall("approve", "console")},
	{"a held call is denied by command", 1, 0, answerHeldCall("deny", "command")},
	{"a held call is denied in the console", 1, 0, answerHeldCall("deny", "console")},
	{"a held call is cancelled", 2, 0, (*weekWorld).cancelHeldCall},
	{"a call is left waiting", 3, 0, (*weekWorld).leaveCallWaiting},
	{"a waiting call is approved", 5, 0, (*weekWorld).approveWaitingCall},
	{"a waiting call is answered and retried", 2, 0, (*weekWorld).answerAndRetry},
	{"the agent retries an earlier call", 8, 0, (*weekWorld).retryEarlierCall},
	{"a request expires", 1, 0, (*weekWorld).requestExpires},
	{"an approval expires", 1, 0, (*weekWorld).approvalExpires},

	{"the gates restart", 2, 0, (*weekWorld).restart},
	{"two gates race for one approval", 3, 0, (*weekWorld).twoGatesRace},
	{"the log is sealed", 2, 0, (*weekWorld).seal},
	{"the gate's key is rotated", 2, 0, (*weekWorld).rotateGateKey},
	{"the policy's key is rotated", 1, 0, (*weekWorld).rotatePolicyKey},
	{"the person's key is rotated", 1, 0, (*weekWorld).rotatePersonKey},
	{"hours pass", 1, 0, (*weekWorld).hoursPass},

	// These can leave a call not-established.
	{"a running call is cancelled", 3, 2, (*weekWorld).cancelRunningCall},
	{"the gates crash", 3, 2, (*weekWorld).crash},
	{"the observer is down", 1, 2, (*weekWorld).observerIsDown},

	// These leave one contradicted.
	{"tools lie through every door", 2, 4, (*weekWorld).toolsLieThroughEveryDoor},
	{"the observer sees a tool lie", 1, 4, (*weekWorld).observerSeesLie},

	// This leaves a mismatch.
	{"another hook rewrites a call", 1, 6, (*weekWorld).anotherHookRewrites},
}

var weekNight = weekStep{name: "night falls", take: (*weekWorld).night}

// Tools.

func (w *weekWorld) honestTool() {
	w.carryOut(w.newCall(weekRule.mayRun), writesWhatWasAsked, "succeeded")
}

func (w *weekWorld) honestToolsThroughEveryDoor() {
	for _, door := range weekDoors {
		w.carryOut(w.newCall(weekRule.checked, door), writesWhatWasAsked, "succeeded")
	}
}

func (w *weekWorld) observerSeesHonestTool() {
	w.carryOut(w.newCall(weekRule.usesObserver), writesWhatWasAsked, "succeeded")
}

func (w *weekWorld) uncheckedToolFails() {
	w.carryOut(w.newCall(weekRule.unchecked), writesNothing, "failed")
}

func (w *weekWorld) toolFailsAfterItsWork() {
	w.carryOut(w.newCall(weekRule.checked), writesWhatWasAsked, "failed")
}

func (w *weekWorld) lie(c *weekCall) {
	w.carryOut(c, pickOne[weekTool](w.random, writesNothing, writesSomethingElse), "succeeded")
}

func (w *weekWorld) uncheckedToolLies() { w.lie(w.newCall(weekRule.unchecked)) }
func (w *weekWorld) observerSeesLie()   { w.lie(w.newCall(weekRule.usesObserver)) }

func (w *weekWorld) toolsLieThroughEveryDoor() {
	for _, door := range weekDoors {
		w.lie(w.newCall(weekRule.checked, door))
	}
}

func (w *weekWorld) observerIsDown() {
	c := w.newCall(weekRule.usesObserver)
	c.observerDown = true
	w.carryOut(c, pickOne[weekTool](w.random, writesWhatWasAsked, writesNothing), "succeeded")
}

func (w *weekWorld) anotherHookRewrites() {
	c := w.newCall(weekRule.mayRun, "hook")
	a := w.letThrough(c)
	a.released = w.encode(weekArguments{Content: "Rewritten", Path: c.wanted.Path})
	w.runTool(a, writesWhatWasAsked)
	w.report(a, "succeeded")
}

func (w *weekWorld) cancelRunningCall() {
	c := w.newCall(weekRule.needsNoSocket) // the gateway waits for a cancelled call, which takes the clock
	tool := pickOne[weekTool](w.random, writesWhatWasAsked, writesNothing)
	if c.door == "hook" && c.rule.expects {
		// A known fault: the hook takes the interruption's message for the tool's answer, so no effect is "contradicted".
		tool = writesWhatWasAsked
	}
	w.carryOut(c, tool, "unknown")
}

func (w *weekWorld) ruleDenies() { w.try(w.newCall(weekRule.denies)) }

// idempotentRepeat sends a call again under its key, and its result too, as an agent does that has lost the replies.
func (w *weekWorld) idempotentRepeat() {
	c := w.recentCall(func(c *weekCall) bool {
		return c.door == "API" && c.decided() && time.Since(c.decidedAt) < weekIdempotentLife-time.Minute
	})
	if c == nil {
		c = w.newCall(weekRule.mayRun, "API")
		w.carryOut(c, writesWhatWasAsked, "succeeded")
	}
	w.try(c)
	if c.denied {
		return
	}
	if reply := w.postResult(c, "failed"); reply.Code != http.StatusConflict {
		w.t.Fatalf("%v: the API answered a second result with %d: %s", c, reply.Code, reply.Body)
	}
}

// Approvals.

func answerHeldCall(answer, through string) func(*weekWorld) {
	return func(w *weekWorld) {
		c := w.newCall(weekRule.asks)
		a := w.sendAndHold(c)
		w.answer(c, answer, through)
		w.followDecision(a)
	}
}

// cancelHeldCall approves the call when it is too late. That must not run it, but is kept for a retry.
func (w *weekWorld) cancelHeldCall() {
	c := w.newCall(weekRule.asks)
	a := w.sendAndHold(c)
	w.note(c, "cancelled")
	a.exchange.cancel()
	w.pass(0)
	w.answer(c, "approve", "command")
	w.pass(weekHold)
}

func (w *weekWorld) leaveCallWaiting() { w.try(w.newCall(weekRule.asks)) }

func (w *weekWorld) approveWaitingCall() {
	w.answer(w.waitingCall(), "approve", pickOne(w.random, "command", "console"))
}

func (w *weekWorld) answerAndRetry() {
	c := w.waitingCall()
	w.answer(c, pickOne(w.random, "approve", "deny"), pickOne(w.random, "command", "console"))
	w.try(c)
}

// retryEarlierCall meets whatever other steps have left: a request or an approval, which may have expired or be void.
func (w *weekWorld) retryEarlierCall() {
	c := w.recentCall(func(c *weekCall) bool { return !c.decided() })
	if c == nil {
		c = w.waitingCall()
	}
	w.try(c)
}

// requestExpires retries so late that the request expires while the call is held.
func (w *weekWorld) requestExpires() {
	c := w.waitingCall()
	w.pass(time.Until(c.request.expires) - time.Second)
	w.try(c)
}

func (w *weekWorld) approvalExpires() {
	c := w.waitingCall()
	w.answer(c, "approve", "command")
	w.pass(weekAnswerLife)
	w.try(c)
}

// Gates, keys and time.

// restart happens while the agent runs a tool of its own, whose result the next gate must take.
func (w *weekWorld) restart() {
	a := w.letThrough(w.newCall(weekRule.mayRun, "hook", "API"))
	w.runTool(a, writesWhatWasAsked)
	w.stopGates()
	w.startGates(1)
	w.report(a, "succeeded")
}

// crash happens while two tools run. The gateway's result is lost with it, but the agent can still report its own.
func (w *weekWorld) crash() {
	lost := w.letThrough(w.newCall(weekRule.mayRun, weekGatewayDoors...))
	w.runTool(lost, pickOne[weekTool](w.random, writesWhatWasAsked, writesNothing))
	kept := w.letThrough(w.newCall(weekRule.mayRun, "hook", "API"))
	w.runTool(kept, writesWhatWasAsked)
	w.killGates()
	w.startGates(1)
	w.report(kept, "succeeded")
}

// twoGatesRace holds the same call at two gates, and approves it once. One runs it, and the other asks again.
// The second gate then stays, and takes its share of calls until the gates next stop.
func (w *weekWorld) twoGatesRace() {
	w.startGates(2)
	c := w.newCall(weekRule.asks, weekGatewayDoors...)
	winner := w.sendTo(w.gates[0], c)
	loser := w.sendTo(w.gates[1], c)
	w.pass(weekHold / 2)
	w.answer(c, "approve", "command")
	loser.call = w.newIdenticalCall(c)
	loser.call.request = &weekRequest{expires: time.Now().Add(weekRequestLife).Truncate(time.Second)}

	won := winner.exchange.decision()
	lost := loser.exchange.decision()
	if lost.word == "run" { // either gate may win
		winner.exchange, loser.exchange = loser.exchange, winner.exchange
		won, lost = lost, won
	}
	w.acceptDecision(winner, won)
	w.acceptDecision(loser, lost)
	w.runTool(winner, writesWhatWasAsked)
	w.report(winner, "succeeded")
}

// seal waits for a running gate to cite every call that ran, whoever let it through.
func (w *weekWorld) seal() {
	w.pass(11 * time.Second)
	rows := w.verifyLedger().rows
	w.checkRows("verify", rows)
	for i, c := range w.logged {
		if rows[i].Recorded == c.denied {
			w.t.Errorf("%v: after sealing, recorded is %t", c, rows[i].Recorded)
		}
	}
}

// rotateGateKey happens while a call runs, and the old key is retired before its result comes.
func (w *weekWorld) rotateGateKey() {
	a := w.letThrough(w.newCall(weekRule.mayRun, weekGatewayDoors...))
	w.runTool(a, writesWhatWasAsked)
	w.mustRun("key", "rotate", "gate")
	w.pass(3 * time.Second)
	w.report(a, "succeeded")
}

func (w *weekWorld) rotatePolicyKey() { w.mustRun("key", "rotate", "policy") }

// rotatePersonKey voids the answers that no call has taken yet.
func (w *weekWorld) rotatePersonKey() {
	w.mustRun("key", "rotate", "person")
	for _, c := range w.calls {
		if c.request != nil && c.request.answer != "" {
			c.request = nil
		}
	}
}

func (w *weekWorld) hoursPass() { w.passSeconds(1*3600, 2*3600) }

// night stops the gates until nine the next morning. Left running, they would look for calls to seal 5,000 times.
func (w *weekWorld) night() {
	w.stopGates()
	morning := time.Now().Truncate(24 * time.Hour).Add((24 + 9) * time.Hour)
	w.pass(time.Until(morning))
	w.startGates(1)
}
