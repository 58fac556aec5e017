package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/mcptest"
)

func TestGoSDK(t *testing.T) {
	for _, c := range []struct{ door, version string }{
		{"stdio", "2025-03-26"}, {"stdio", "2025-06-18"}, {"stdio", "2025-11-25"}, {"stdio", modernVersion},
		{"upstream", "2025-11-25"}, {"upstream", modernVersion},
		{"listen", "2025-11-25"}, {"listen", modernVersion},
	} {
		t.Run(c.door+"/"+c.version, func(t *testing.T) {
			t.Parallel()
			s, j, modern := mcptest.NewState(t, testPolicy), newJournal(t), c.version == modernVersion
			var transport sdk.Transport
			stop := func() error { return nil }
			switch c.door {
			case "stdio":
				transport = stdioTransport(t, s, append([]string{"--hold", "200ms", "--"}, j.command()...)...)
			case "upstream":
				transport = stdioTransport(t, s, "--hold", "200ms", "--upstream", serveSDK(t, j, modern))
			default:
				l := s.Listen("mcp", "--hold", "200ms", "--upstream", serveSDK(t, j, modern))
				transport, stop = httpTransport(l.URL+"/mcp", l.Token), l.Stop
			}
			session := mcptest.Connect(t, transport, c.version, &sdk.ClientOptions{
				ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
					return &sdk.ElicitResult{Action: "decline"}, nil
				},
			})
			equal(t, session.InitializeResult().ProtocolVersion, c.version)
			try := func(tool string, refused bool, want string) *sdk.CallToolResult {
				t.Helper()
				result, text := mcptest.Call(t, session, tool, `{"text":"`+tool+`"}`)
				contains(t, text, want)
				equal(t, result.IsError, refused)
				return result
			}
			allowed := try("record", false, "record")
			try("purge", true, "denied")
			try("pay", true, "tallystick approve")
			s.Approve()
			try("pay", false, "pay")
			try("pay", true, "tallystick approve")
			try("test_rounds", false, "decline")

			ctx, cancel := context.WithCancel(t.Context())
			var waiting sync.WaitGroup
			waiting.Go(func() { _, _ = session.CallTool(ctx, mcptest.Params("wait", `{"text":"wait"}`)) })
			mcptest.Eventually(t, "the call", func() bool { return slices.Contains(j.notes(), "wait") })
			cancel()
			waiting.Wait()
			mcptest.Eventually(t, "its cancellation", func() bool { return slices.Contains(j.notes(), "cancelled") })
			testkit.Check(t, session.Close())
			testkit.Check(t, stop())

			equal(t, strings.Join(j.notes(), " "), "record pay wait cancelled")
			calls, want := entries(t, s), "record:succeeded purge:blocked pay:succeeded test_rounds:succeeded"
			if modern {
				want = strings.Replace(want, "test_rounds", "test_rounds:unknown test_rounds", 1)
			}
			// The server's reply to the cancelled call may come before the connection ends, or not.
			equal(t, strings.Replace(summary(calls), "wait:failed", "wait:unknown", 1), want+" wait:unknown")
			equal[any](t, allowed.Meta[metaAuthorizationID], calls[0].AuthorizationID())
			contains(t, s.Run("verify", "--format", "json"), `"recorded":true`)
		})
	}
}

// load calls "record" from several goroutines until a call fails or each has made this many.
func load(ctx context.Context, session *sdk.ClientSession, name string, each int, callers *sync.WaitGroup) {
	for caller := range 16 {
		callers.Go(func() {
			for i := range each {
				if _, err := session.CallTool(ctx, mcptest.Params("record", fmt.Sprintf(`{"text":"%s-%d-%d"}`, name, caller, i))); err != nil {
					return
				}
			}
		})
	}
}

func TestWhateverRanIsLoggedThoughAGatewayIsKilled(t *testing.T) {
	t.Parallel()
	s, doomed, spared := mcptest.NewState(t, testPolicy), newJournal(t), newJournal(t)
	transport := stdioTransport(t, s, doomed.command()...)
	first, second := mcptest.Connect(t, transport, "", nil), s.Connect(spared.command()...)
	var callers sync.WaitGroup
	load(t.Context(), first, "a", 10_000, &callers)
	load(t.Context(), second, "b", 10, &callers)
	mcptest.Eventually(t, "load", func() bool { return len(doomed.notes()) > 200 })
	testkit.Check(t, transport.Command.Process.Kill())
	callers.Wait()
	first.Close()
	testkit.Check(t, second.Close())

	logged := map[string]bool{}
	for _, e := range entries(t, s) {
		text, _ := e.Call().Arguments.Get("text").Text()
		logged[text] = e.Log.Dispatched
	}
	equal(t, len(spared.notes()), 160)
	for _, ran := range append(doomed.notes(), spared.notes()...) {
		if !logged[ran] {
			t.Fatalf("%s ran twice, or without being logged", ran)
		}
		delete(logged, ran)
	}
	s.Run("verify")
}
