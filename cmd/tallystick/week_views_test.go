package main

// This file reads each view of the ledger, and holds it to the truth.

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing/synctest"
)

// checkViews follows every step. It checks the earlier calls again, whose truth is fixed, so no verdict can change.
func (w *weekWorld) checkViews() {
	synctest.Wait()
	w.checkNothingElseRan()
	w.checkRows("log", w.readLog())
	w.checkVerification("verify", w.verifyLedger())
	export := w.mustRun("export")
	w.checkVerification("verify of an export", w.verifyExport(export))
	w.checkExportedArguments(export)
	w.checkPending()
	w.withConsole(w.checkConsole)
	w.viewed = len(w.logged)
	if w.t.Failed() {
		w.t.FailNow()
	}
}

func (w *weekWorld) checkNothingElseRan() {
	for _, g := range w.gates {
		for _, gateway := range []*weekGateway{g.stdio, g.http} {
			select {
			case delivery := <-gateway.deliveries:
				w.t.Fatalf("the MCP server got a call that must not run, or not again: %s", delivery.arguments)
			case reply := <-gateway.replies:
				w.t.Fatalf("the MCP client got a reply that it did not wait for: %s", reply)
			default:
			}
		}
	}
	for _, c := range w.logged {
		if c.denied && len(c.ranWith) != 0 || !c.denied && len(c.ranWith) != 1 {
			w.t.Fatalf("%v: its tool must run once if it is let through, and otherwise never", c)
		}
	}
}

// The views in JSON.

// A weekRow is a call as `log`, `verify` and the API print it.
type weekRow struct {
	ID                                string `json:"authorization_id"`
	Tool, Authorizer, Reported        string
	Authorization, Successor, Outcome string
	Reason                            string
	Expected                          *bool // `log` leaves it out
	Recorded                          bool
}

// verdict is the row's one word, as docs/console.md derives it.
func (r weekRow) verdict(c *weekCall) string {
	expected := c.rule.expects
	if r.Expected != nil {
		expected = *r.Expected
	}
	switch {
	case r.Authorization != "verified":
		return r.Authorization
	case r.Outcome == "":
		return r.Successor
	case r.Outcome == "not-established" && !expected:
		return "unchecked"
	default:
		return r.Outcome
	}
}

func decodeWeekLines[T any](w *weekWorld, output []byte) []T {
	var values []T
	for line := range bytes.Lines(output) {
		var value T
		w.decode(line, &value)
		values = append(values, value)
	}
	return values
}

// readLog returns every call, oldest first.
func (w *weekWorld) readLog() []weekRow {
	roomForOneTooMany := strconv.Itoa(len(w.logged) + 1)
	rows := decodeWeekLines[weekRow](w, w.mustRun("log", "--format", "json", "--limit", roomForOneTooMany))
	slices.Reverse(rows)
	return rows
}

// checkRows requires one row for each call that was let through or denied, in order, and no other.
func (w *weekWorld) checkRows(view string, rows []weekRow) {
	if len(rows) != len(w.logged) {
		w.t.Fatalf("%s has %d calls, want %d", view, len(rows), len(w.logged))
	}
	for i, c := range w.logged {
		w.checkRow(view, c, rows[i])
	}
}

func (w *weekWorld) checkRow(view string, c *weekCall, row weekRow) {
	c.id = cmp.Or(c.id, row.ID)
	c.reason = cmp.Or(c.reason, row.Reason)
	w.checkSays(view, c, "verdict", row.verdict(c), c.expectedVerdict())
	w.checkSays(view, c, "reason", row.Reason, c.reason)
	w.checkSays(view, c, "id", row.ID, c.id)
	w.checkSays(view, c, "tool", row.Tool, c.rule.tool)
	w.checkSays(view, c, "authorizer", row.Authorizer, c.expectedAuthorizer())
	w.checkSays(view, c, "reported status", row.Reported, c.reported)
}

// checkSays lets the test go on, so that a failure names every view that is wrong.
func (w *weekWorld) checkSays(view string, c *weekCall, what, got, want string) {
	w.t.Helper()
	if got != want {
		w.t.Errorf("%v: in %s its %s is %q, want %q", c, view, what, got, want)
	}
}

// A weekVerification is what `verify` printed, and how it ended.
type weekVerification struct {
	rows     []weekRow
	summary  []byte
	exitCode int
}

func (w *weekWorld) verifyLedger() weekVerification { return w.verify("") }

// verifyExport checks as an auditor does, with the files that they are given.
func (w *weekWorld) verifyExport(export []byte) weekVerification {
	return w.verify(string(export), "--trust", w.state.TrustPath(), "--policy", w.state.PolicyPath(), "-")
}

func (w *weekWorld) verify(stdin string, args ...string) weekVerification {
	output, exitCode := w.run(stdin, append([]string{"verify", "--format", "json"}, args...)...)
	lastLine := bytes.LastIndexByte(bytes.TrimSpace(output), '\n') + 1
	return weekVerification{rows: decodeWeekLines[weekRow](w, output[:lastLine]), summary: output[lastLine:], exitCode: exitCode}
}

func (w *weekWorld) checkVerification(view string, v weekVerification) {
	w.checkRows(view, v.rows)
	var last struct {
		Summary struct {
			Exit         int
			Completeness string
			Problems     int `json:"problem_count"`
		}
	}
	w.decode(v.summary, &last)
	if want := w.expectedExitCode(); v.exitCode != want || last.Summary.Exit != want {
		w.t.Errorf("%s exits with %d, want %d: %s", view, v.exitCode, want, v.summary)
	}
	// Once a call has failed, the exit code could hide a problem of the log. To have no calls is such a problem.
	if len(w.logged) > 0 && (last.Summary.Completeness != "whole-log" || last.Summary.Problems != 0) {
		w.t.Errorf("%s does not find the log whole and sound: %s", view, v.summary)
	}
}

// checkExportedArguments ties each id to the arguments that the agent sent.
func (w *weekWorld) checkExportedArguments(export []byte) {
	type entry struct {
		Bridge struct {
			Authorization struct {
				ID string `json:"authorization_id"`
			}
		}
		ToolCall struct{ Arguments weekArguments } `json:"tool_call"`
	}
	signed := map[string]weekArguments{}
	for _, e := range decodeWeekLines[entry](w, export) {
		signed[e.Bridge.Authorization.ID] = e.ToolCall.Arguments
	}
	for _, c := range w.logged {
		w.checkSays("the export", c, "path", signed[c.id].Path, c.wanted.Path)
		w.checkSays("the export", c, "content", signed[c.id].Content, c.wanted.Content)
	}
}

// The queue.

// A weekPendingRow is a request as `pending` prints it.
type weekPendingRow struct {
	ID, Preview string
	ExpiresAt   int64 `json:"expires_at"`
}

func (w *weekWorld) readPending() []weekPendingRow {
	return decodeWeekLines[weekPendingRow](w, w.mustRun("pending", "--format", "json"))
}

func (w *weekWorld) findRequest(c *weekCall, rows []weekPendingRow) weekPendingRow {
	i := slices.IndexFunc(rows, func(row weekPendingRow) bool {
		return strings.Contains(row.Preview, w.encode(c.wanted.Content)) && row.ExpiresAt == c.request.expires.Unix()
	})
	if i < 0 {
		w.t.Fatalf("%v: pending lacks its request, which expires at %d: %v", c, c.request.expires.Unix(), rows)
	}
	return rows[i]
}

func (w *weekWorld) checkPending() {
	rows := w.readPending()
	waiting := 0
	for _, c := range w.calls {
		if c.waitsForAnswer() {
			w.findRequest(c, rows)
			waiting++
		}
	}
	if len(rows) != waiting {
		w.t.Errorf("pending has %d requests, want %d: %v", len(rows), waiting, rows)
	}
}

// The console.

// checkConsole reads the first page of History, and the pages of this step's calls and of one earlier call.
func (w *weekWorld) checkConsole(b *weekBrowser) {
	const callsOnPage = 50
	newest := w.logged[max(len(w.logged)-callsOnPage, 0):]
	history := b.readHistory()
	if len(history) != len(newest) {
		w.t.Fatalf("the console's History has %d calls, want %d", len(history), len(newest))
	}
	for i, c := range newest {
		w.checkSays("the console's History", c, "id", history[i].id, c.id)
		w.checkSays("the console's History", c, "verdict", history[i].verdict, c.expectedVerdict())
	}

	opened := slices.Clone(w.logged[w.viewed:])
	if w.viewed > 0 {
		opened = append(opened, pickOne(w.random, w.logged[:w.viewed]...))
	}
	for _, c := range opened {
		w.checkSays("the console's page", c, "verdict", b.readCallPage(c.id), c.expectedVerdict())
	}
}

type weekHistoryRow struct{ id, verdict string }

// readHistory returns the calls on the first page, oldest first.
func (b *weekBrowser) readHistory() []weekHistoryRow {
	linkAndBadge := regexp.MustCompile(`(?s)href="call\?id=([^"]+)".*?class="badge .*?</svg>([^<]+)`)
	_, content, _ := strings.Cut(b.load("history", nil), "<main>")
	var rows []weekHistoryRow
	for _, match := range linkAndBadge.FindAllStringSubmatch(content, -1) {
		rows = append(rows, weekHistoryRow{id: match[1], verdict: b.verdictOfLabel(match[2])})
	}
	slices.Reverse(rows)
	return rows
}

func (b *weekBrowser) readCallPage(id string) (verdict string) {
	return b.verdictOfLabel(b.find("call?id="+id, `id="verdict">([^<]+)`))
}

// verdictOfLabel turns "Not established" into not-established, and "Effect unchecked" into unchecked.
func (*weekBrowser) verdictOfLabel(label string) string {
	words := strings.ToLower(strings.TrimPrefix(label, "Effect "))
	return strings.ReplaceAll(words, " ", "-")
}
