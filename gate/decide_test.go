package gate_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/internal/testkit/ledgertest"
	"github.com/tallystick-project/tallystick/internal/testkit/sample"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

// proposed returns the call with a proposal for it, which cites an invoice.
func proposed(t *testing.T, c gate.Call, impact, evidence string) gate.Call {
	c.Arguments = c.Arguments.With("__pic", sample.JSON(t, fmt.Sprintf(`{"protocol":"PIC/1.0","intent":"settle up","impact":%q,
		"provenance":[{"id":"invoice","trust":"trusted"}],"claims":[{"text":"it is due","evidence":["invoice"]}],
		"action":{"tool":%q,"args":%v},"evidence":[%s]}`, impact, c.Tool, c.Arguments, evidence)))
	return c
}

// vouchedInvoice returns signature evidence by a key that it puts in the directory's PIC keyring.
func (f *fixture) vouchedInvoice() string {
	accounts, encode := sample.Signer(f.t, "accounts"), base64.StdEncoding.EncodeToString
	keyring := fmt.Sprintf(`{"trusted_keys":{"accounts":%q}}`, encode(accounts.PublicKey()))
	testkit.Check(f.t, os.WriteFile(filepath.Join(string(f.dir), "pic_keys.json"), []byte(keyring), 0o600))
	signature, err := accounts.Sign([]byte("invoice 7"))
	testkit.Check(f.t, err)
	return fmt.Sprintf(`{"id":"invoice","type":"sig","ref":"inline","payload":"invoice 7","alg":"ed25519","key_id":"accounts","signature":%q}`, encode(signature))
}

func TestProposalIsSignedAndNeverReachesTheTool(t *testing.T) {
	f := newFixture(t, gate.Config{})
	c := proposed(t, call("read", `{"a":1}`), "read", "")
	c.Arguments = c.Arguments.With("__pic_request_id", jcs.String("r1"))
	permit := f.permitted(c)
	equal(t, permit.Evidence().Declaration.Get("proposal").String(), c.Arguments.Get("__pic").String())
	equal(t, permit.Evidence().ToolCall.String(), `{"arguments":{"a":1},"name":"read"}`)
	_, err := permit.Finish(t.Context(), gate.Result{Status: gate.Succeeded, Executed: &gate.Executed{Tool: "read", Arguments: c.Arguments}})
	testkit.Check(t, err)
	f.audit(ran)
}

func TestUnsoundProposalIsALoggedDenial(t *testing.T) {
	swapped := proposed(t, call("read", `{"a":1}`), "read", "")
	swapped.Arguments = swapped.Arguments.With("a", jcs.Int(2))
	for code, c := range map[string]gate.Call{
		"PIC_ARG_BINDING_MISMATCH": swapped,
		"PIC_VERIFIER_FAILED":      proposed(t, payment(), "read", ""), // the policy's rating counts
		"PIC_INVALID_REQUEST":      call("read", `{"__pic":"trust me"}`),
		"PIC_SCHEMA_INVALID":       call("read", `{"__pic":{"impact":7}}`),
	} {
		f := newFixture(t, gate.Config{})
		equal(t, f.refused(c, gate.Denied, code).Code, code)
		equal(t, f.audit(blocked)[0].Authorization, evidence.Blocked)
	}
}

func TestRuleCanRequireAProposal(t *testing.T) {
	f := newFixture(t, gate.Config{})
	equal(t, f.RequiresProposal("pay"), false)
	f.setPolicy(`rules: [{tool: pay, impact: money, decision: allow, require_proposal: true}]`)
	equal(t, f.RequiresProposal("pay"), true)
	equal(t, f.refused(payment(), gate.Denied, "in the argument __pic").Code, "PIC_INVALID_REQUEST")
	vouched := proposed(t, payment(), "money", f.vouchedInvoice())
	f.permitted(vouched)
	testkit.Check(t, os.WriteFile(filepath.Join(string(f.dir), "pic_keys.json"), []byte("{"), 0o600))
	f.refused(vouched, gate.Unavailable, "pic_keys.json")
	f.audit(blocked, unobserved)
}

func TestProposalCannotSlipUnderAnApproversBounds(t *testing.T) {
	f := newFixture(t, gate.Config{})
	junior := sample.Signer(t, "junior")
	entry := sample.Entry(junior, trust.Authorizer)
	entry.Impacts = []string{"read"}
	f.trustKey(entry)
	c := proposed(t, payment(), "read", f.vouchedInvoice())
	f.answer(f.queue(c), func(call evidence.Object) jcs.Value { return f.signed(junior, call, nil) })
	r := f.review(f.queue(c))
	contains(t, f.logs.String(), "outside its bounds")

	equal(t, fmt.Sprintln(r.Proposal.Get("impact"), r.Server, r.Impact, r.Rule, r.Intent, r.Extra().IsZero()), "\"read\" bank money 5 settle up true\n")
	listed, err := ledgertest.QueueOf(f.person.Ledger).Pending(t.Context())
	testkit.Check(t, err)
	equal(t, listed[0].Impact, "money")
	f.approve(r.ID)
	contains(t, f.permitted(c).Evidence().Bridge.String(), `"impacts":["read","money"]`)
}

func TestProposalCannotHideTheServerFromARule(t *testing.T) {
	f := newFixture(t, gate.Config{})
	f.setPolicy(`rules:
  - {tool: read, when: 'has(declaration.server) && declaration.server == "bank"', decision: deny}
  - {tool: read, impact: read, decision: allow}`)
	f.refused(call("read", `{}`), gate.Denied, "line 2")
	f.refused(proposed(t, call("read", `{}`), "read", f.vouchedInvoice()), gate.Denied, "does not name the server")
}

func TestPICsOwnPolicyCanRequireAProposal(t *testing.T) {
	f := newFixture(t, gate.Config{})
	path := filepath.Join(string(f.dir), "pic_policy.json")
	testkit.Check(t, os.WriteFile(path, []byte(`{"impact_by_tool":{"read":"read"},"require_pic_for_impacts":["read"]}`), 0o600))
	equal(t, f.RequiresProposal("read"), true)
	equal(t, f.RequiresProposal("small"), false)
	equal(t, f.refused(call("read", `{}`), gate.Denied, "PIC's policy requires").Code, "PIC_INVALID_REQUEST")
	f.permitted(proposed(t, call("read", `{}`), "read", ""))
	f.permitted(call("small", `{"n":1}`))
	testkit.Check(t, os.WriteFile(path, []byte("{"), 0o600))
	f.refused(call("read", `{}`), gate.Unavailable, "pic_policy.json")
}
