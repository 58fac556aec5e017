package main

// This file has the moves from which steps are made. Each one acts, notes in the model what really happened, and
// checks what the agent is told. A call that runs goes through newCall, letThrough, runTool and report.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// newCall makes up a call through one of the doors, by default any, under one of the rules that fit.
func (w *weekWorld) newCall(fits func(weekRule) bool, doors ...string) *weekCall {
	if len(doors) == 0 {
		doors = weekDoors
	}
	rules := slices.DeleteFunc(slices.Clone(w.rules), func(r weekRule) bool { return !fits(r) })
	c := &weekCall{name: fmt.Sprintf("call-%03d", len(w.calls)+1)}
	c.door = pickOne(w.random, doors...)
	c.rule = pickOne(w.random, rules...)
	c.wanted = weekArguments{Content: "Minutes of " + c.name + ":\n\"café\" at ten", Path: filepath.Join(w.root, c.name+".txt")}
	c.arguments = w.encode(c.wanted)
	w.calls = append(w.calls, c)
	return c
}

// newIdenticalCall is another call with the same door, tool and arguments.
func (w *weekWorld) newIdenticalCall(original *weekCall) *weekCall {
	c := w.newCall(weekRule.mayRun, original.door)
	c.rule = original.rule
	c.wanted = original.wanted
	c.arguments = original.arguments
	return c
}

func (w *weekWorld) encode(value any) string {
	text, err := json.Marshal(value)
	w.must(err)
	return string(text)
}

func (w *weekWorld) note(c *weekCall, format string, args ...any) {
	w.diary.write("%16s%s, %s through %s: %s", "", c.name, c.rule.tool, c.door, fmt.Sprintf(format, args...))
}

// A weekAttempt is one sending of a call.
type weekAttempt struct {
	call     *weekCall
	exchange weekExchange
	holdEnds time.Time
	released string // the arguments for the tool, once the door has let the call through
}

// send hands the call to its door at any running gate, and does not wait.
func (w *weekWorld) send(c *weekCall) *weekAttempt {
	return w.sendTo(pickOne(w.random, w.gates...), c)
}

func (w *weekWorld) sendTo(g *weekGate, c *weekCall) *weekAttempt {
	if c.rule.asks() && !c.decided() && !c.request.alive() {
		c.request = &weekRequest{expires: time.Now().Add(weekRequestLife).Truncate(time.Second)}
	}
	return &weekAttempt{call: c, exchange: w.openExchange(g, c), holdEnds: time.Now().Add(weekHold)}
}

// awaitDecision waits for the door's decision, and returns it if it is the right one.
func (w *weekWorld) awaitDecision(a *weekAttempt) string {
	return w.acceptDecision(a, a.exchange.decision())
}

func (w *weekWorld) acceptDecision(a *weekAttempt, got weekDecision) string {
	c := a.call
	w.note(c, "%s", got.word)
	if want := c.expectedDecision(a.holdEnds); got.word != want {
		w.t.Fatalf("%v: the door's decision is %q, want %q: %s", c, got.word, want, got.message)
	}
	w.checkID(c, got.id)
	if got.word == "run" || got.word == "denied" {
		c.decidedAt = time.Now()
		c.denied = got.word == "denied"
		c.request = nil
		w.logged = append(w.logged, c)
	}
	a.released = got.arguments
	if got.word == "run" && a.released != c.arguments {
		w.t.Fatalf("%v: the tool was given %s, want %s", c, a.released, c.arguments)
	}
	return got.word
}

// checkID requires a call to have one authorization id, whoever names it. Not every reply does.
func (w *weekWorld) checkID(c *weekCall, id string) {
	c.id = cmp.Or(c.id, id)
	if id != "" && id != c.id {
		w.t.Fatalf("%v: its id was %s, and is now %s", c, c.id, id)
	}
}

// try sends the call and waits for the decision. If that is to run it, an honest tool does so.
func (w *weekWorld) try(c *weekCall) {
	w.followDecision(w.send(c))
}

func (w *weekWorld) followDecision(a *weekAttempt) {
	if w.awaitDecision(a) == "run" {
		w.runTool(a, writesWhatWasAsked)
		w.report(a, "succeeded")
	}
}

// sendAndHold returns while the door holds the call for a person's answer.
func (w *weekWorld) sendAndHold(c *weekCall) *weekAttempt {
	a := w.send(c)
	w.pass(weekHold / 2)
	return a
}

// letThrough takes a new call up to its tool, with a person's approval if it needs one.
func (w *weekWorld) letThrough(c *weekCall) *weekAttempt {
	if c.rule.asks() {
		a := w.sendAndHold(c)
		w.answer(c, "approve", "command")
		w.awaitDecision(a)
		return a
	}
	stopObserver := w.serveObserverFor(c)
	defer stopObserver()
	a := w.send(c)
	w.awaitDecision(a)
	return a
}

// A weekTool is what a tool really does with its arguments, whatever it reports.
type weekTool func(weekArguments) error

func writesWhatWasAsked(a weekArguments) error { return os.WriteFile(a.Path, []byte(a.Content), 0o600) }
func writesSomethingElse(a weekArguments) error {
	return os.WriteFile(a.Path, []byte("Lorem ipsum"), 0o600)
}
func writesNothing(weekArguments) error { return nil }

func (w *weekWorld) runTool(a *weekAttempt, tool weekTool) {
	c := a.call
	var arguments weekArguments
	w.decode([]byte(a.released), &arguments)
	w.must(tool(arguments))
	c.ranWith = append(c.ranWith, a.released)
	content, err := os.ReadFile(c.wanted.Path)
	c.effectThere = err == nil && string(content) == c.wanted.Content
}

// report tells the gate how the tool says that it ended, and checks the gate's own verdict.
func (w *weekWorld) report(a *weekAttempt, status string) {
	c := a.call
	stopObserver := w.serveObserverFor(c)
	defer stopObserver()
	c.reported = status
	w.note(c, "reported %s, and is %s", status, c.expectedVerdict())
	told := a.exchange.report(status)
	if got, want := warningIn(told), c.expectedWarning(); got != want {
		w.t.Fatalf("%v: the model's warning is %q, want %q. It was told: %s", c, got, want, told)
	}
}

// warningIn returns the verdict that a text for the model warns of, if any.
func warningIn(text string) string {
	for _, verdict := range []string{"contradicted", "mismatch"} {
		if strings.Contains(text, verdict) {
			return verdict
		}
	}
	return ""
}

// carryOut takes a new call from start to end.
func (w *weekWorld) carryOut(c *weekCall, tool weekTool, status string) {
	a := w.letThrough(c)
	w.runTool(a, tool)
	w.report(a, status)
}

// answer has the person "approve" or "deny" a call that waits, through the "command" or the "console".
func (w *weekWorld) answer(c *weekCall, answer, through string) {
	w.note(c, "the person chooses %s in the %s", answer, through)
	request := w.findRequest(c, w.readPending())
	if through == "console" {
		w.answerInConsole(request.ID, answer)
	} else {
		w.mustRun(answer, request.ID, "--yes")
	}
	c.request.answer = answer
	c.request.expires = time.Now().Add(weekAnswerLife).Truncate(time.Second)
}

// recentCall picks one of the last few calls that fit. It returns nil if none does.
func (w *weekWorld) recentCall(fits func(*weekCall) bool) *weekCall {
	calls := slices.DeleteFunc(slices.Clone(w.calls), func(c *weekCall) bool { return !fits(c) })
	if len(calls) == 0 {
		return nil
	}
	return pickOne(w.random, calls[max(len(calls)-3, 0):]...)
}

// waitingCall returns a call whose hold has ended and whose request has no answer. It makes one if it must.
func (w *weekWorld) waitingCall() *weekCall {
	c := w.recentCall((*weekCall).waitsForAnswer)
	if c == nil {
		c = w.newCall(weekRule.asks)
		w.try(c)
	}
	return c
}
