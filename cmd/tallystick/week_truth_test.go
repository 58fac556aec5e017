package main

// This file is the test's own model: what really happened to each call, and what the product must say about it.
// It never asks the product.

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	weekPerson         = "ana@example.com"
	weekHold           = 2 * time.Second  // how long every door holds a call for an answer
	weekRequestLife    = 10 * time.Minute // how long a request waits for an answer
	weekAnswerLife     = 30 * time.Minute // how long an answer waits for the call to be repeated
	weekIdempotentLife = 24 * time.Hour   // how long the API remembers an idempotency key
)

// A weekRule is a rule of the policy. Every tool is asked to do the same: write `content` to the file at `path`.
type weekRule struct {
	tool     string
	decision string // allow, ask or deny
	lookedAt string // by whom: "gate", "observer", or nobody
	expects  bool   // that the file holds the content afterwards
}

// No rule both asks and names the observer: a held call needs the clock, which stands still while the observer listens.
var weekRules = []weekRule{
	{tool: "jot", decision: "allow"},
	{tool: "draft", decision: "allow", lookedAt: "gate"},
	{tool: "write", decision: "allow", lookedAt: "gate", expects: true},
	{tool: "publish", decision: "allow", lookedAt: "observer", expects: true},
	{tool: "mail", decision: "ask"},
	{tool: "deploy", decision: "ask", lookedAt: "gate", expects: true},
	{tool: "purge", decision: "deny"},
}

func (r weekRule) allows() bool        { return r.decision == "allow" }
func (r weekRule) asks() bool          { return r.decision == "ask" }
func (r weekRule) denies() bool        { return r.decision == "deny" }
func (r weekRule) mayRun() bool        { return !r.denies() }
func (r weekRule) checked() bool       { return r.expects }
func (r weekRule) unchecked() bool     { return r.mayRun() && !r.expects }
func (r weekRule) usesObserver() bool  { return r.lookedAt == "observer" }
func (r weekRule) needsNoSocket() bool { return r.mayRun() && !r.usesObserver() }

func (r weekRule) yaml(observerSocket string) string {
	lines := []string{"tool: " + r.tool, "decision: " + r.decision, "impact: write"}
	switch r.lookedAt {
	case "gate":
		lines = append(lines, "observe: {file: args.path}", "independent: false")
	case "observer":
		lines = append(lines, fmt.Sprintf("observe: {remote: 'unix:%s'}", observerSocket))
	}
	if r.expects {
		lines = append(lines, "expect: observation.after.sha256 == sha256(args.content)")
	}
	return "  - " + strings.Join(lines, "\n    ") + "\n"
}

// weekArguments are a call's arguments, parsed.
type weekArguments struct {
	Content string `json:"content"`
	Path    string `json:"path"`
}

// A weekCall is one thing that the agent wants done, however many attempts that takes.
type weekCall struct {
	name      string   // such as "call-007"
	door      string   // one of weekDoors
	rule      weekRule // as it was when the call was made
	wanted    weekArguments
	arguments string // wanted, in the bytes that the agent sends

	request *weekRequest // the latest, if a person has been asked

	// What really happened.
	decidedAt    time.Time // when it was let through or denied
	denied       bool
	ranWith      []string // the bytes of the arguments that the tool got, for each time that it ran
	effectThere  bool     // the file held the wanted content when the tool stopped
	reported     string   // the status that reached the gate: succeeded, failed, unknown, or none
	observerDown bool

	// What the product said first, and must go on saying.
	id     string
	reason string
}

// A weekRequest asks a person about a call.
type weekRequest struct {
	answer  string    // "approve", "deny", or none
	expires time.Time // of the request, and then of its answer
}

func (r *weekRequest) alive() bool { return r != nil && time.Now().Before(r.expires) }

func (c *weekCall) waitsForAnswer() bool { return c.request.alive() && c.request.answer == "" }
func (c *weekCall) decided() bool        { return !c.decidedAt.IsZero() }

func (c *weekCall) String() string {
	return fmt.Sprintf("%s (%s through %s; denied: %t, runs: %d, effect there: %t, reported: %q)",
		c.name, c.rule.tool, c.door, c.denied, len(c.ranWith), c.effectThere, c.reported)
}

// expectedDecision is what a door must answer to an attempt that it holds until holdEnds, if nothing more happens.
func (c *weekCall) expectedDecision(holdEnds time.Time) string {
	switch {
	case c.decided():
		return "repeat"
	case c.rule.allows():
		return "run"
	case c.rule.denies():
		return "denied"
	case c.request.answer == "approve":
		return "run"
	case c.request.answer == "deny":
		return "denied"
	case c.request.expires.Before(holdEnds):
		return "expired"
	default:
		return "pending"
	}
}

// expectedVerdict is the word that every view must have for a call that has been decided.
func (c *weekCall) expectedVerdict() string {
	switch {
	case c.denied:
		return "blocked"
	case c.ranWith[0] != c.arguments:
		return "mismatch"
	case !c.rule.expects:
		return "unchecked" // even if it failed: only its reported status says so
	case c.reported == "" || c.observerDown:
		return "not-established" // nobody who counts looked afterwards
	case c.effectThere:
		return "established"
	case c.reported == "unknown":
		return "not-established" // the effect may be yet to come
	default:
		return "contradicted"
	}
}

// expectedWarning is the verdict that the model must be warned of, if any.
func (c *weekCall) expectedWarning() string {
	verdict := c.expectedVerdict()
	if verdict == "contradicted" || verdict == "mismatch" {
		return verdict
	}
	return ""
}

func (c *weekCall) expectedAuthorizer() string {
	if c.rule.asks() {
		return weekPerson
	}
	return "policy"
}

// weekExitCodes has every verdict that a week brings about.
var weekExitCodes = map[string]int{
	"established":     0,
	"unchecked":       0,
	"blocked":         0,
	"mismatch":        3,
	"contradicted":    5,
	"not-established": 6,
}

// expectedExitCode is that of `verify`: the smallest among the calls that fail it.
func (w *weekWorld) expectedExitCode() int {
	if len(w.logged) == 0 {
		return 1
	}
	var failures []int
	for _, c := range w.logged {
		code := weekExitCodes[c.expectedVerdict()]
		if code != 0 {
			failures = append(failures, code)
		}
	}
	if len(failures) == 0 {
		return 0
	}
	return slices.Min(failures)
}
