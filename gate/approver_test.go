package gate_test

import (
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trust"
)

func TestReviewReadsTheCallAndNotItsLabels(t *testing.T) {
	f := newFixture(t, gate.Config{})
	c := payment()
	c.Intent, c.RequestState = "pay the rent", jcs.String("s1")
	id := f.queue(c)
	f.tamper(`UPDATE tallystick_requests SET server = 'sandbox', tool = 'read', impact = 'read', preview = '{}',
		object = replace(object, '"pic_args_digest":"sha256:', '"pic_args_digest":"md5:')`)
	r := f.review(id)
	equal(t, strings.Join([]string{r.Server, r.Tool, r.Impact, r.Intent, r.Arguments.String(), r.Extra().String()}, " "),
		`bank pay money pay the rent {"amount":100} {"requestState":"s1"}`)
	equal(t, r.Rule, 5)
	f.approve(id)
	f.permitted(c)
}

func TestNothingIsSignedIfTheRequestChanged(t *testing.T) {
	f := newFixture(t, gate.Config{})
	id := f.queue(payment())
	shown := f.review(id).Digest
	f.tamper(`UPDATE tallystick_requests SET object = replace(object, '"amount":100', '"amount":9000')`)
	_, err := f.person.Approve(t.Context(), id, shown)
	is(t, err, gate.ErrChanged)
	_, err = f.person.Deny(t.Context(), id, shown, "")
	is(t, err, gate.ErrChanged)
}

func TestReviewRefusesWhatItCouldNotShow(t *testing.T) {
	for _, edit := range []struct{ old, new, why string }{
		{`"rule":5`, `"rule":5,"secret":1`, `has the member "secret"`},
		{`"server":"bank"`, `"server":["bank"]`, "wrong type"},
		{`"rule":5`, `"rule":"5"`, "wrong type"},
		{`{"amount":100}`, `"100"`, "lacks"},
		{`"amount":100`, `"amount":1,"amount":100`, "duplicate"},
	} {
		f := newFixture(t, gate.Config{})
		id := f.queue(payment())
		f.tamper(`UPDATE tallystick_requests SET object = replace(object, $1, $2)`, edit.old, edit.new)
		_, err := gate.Review(t.Context(), f.person.Ledger, id)
		is(t, err, gate.ErrMalformedRequest)
		contains(t, err.Error(), edit.why)
	}
}

func TestApproverRefusesWhatTheGateWouldDiscard(t *testing.T) {
	f := newFixture(t, gate.Config{})
	id := f.queue(payment())
	shown := f.review(id).Digest
	f.editKey("approver", func(e *trust.Entry) { e.Tools = []string{"deploy_*"} })
	f.person.Trust = f.store()
	_, err := f.person.Approve(t.Context(), id, shown)
	contains(t, err.Error(), "outside its bounds")

	gateway := f.person
	gateway.Signer = f.signer(statedir.PolicyKey, trust.Authorizer)
	_, err = gateway.Approve(t.Context(), id, shown)
	contains(t, err.Error(), "only a person")

	_, err = f.person.Deny(t.Context(), id, shown, "") // bounds limit only what a key allows
	is(t, err, nil)
	_, err = f.person.Deny(t.Context(), id, shown, "")
	is(t, err, gate.ErrAnswered)
}

// A proposal's action is not shown, so it must be the call that is.
func TestReviewRefusesAProposalForAnotherCall(t *testing.T) {
	f := newFixture(t, gate.Config{})
	id := f.queue(proposed(t, payment(), "money", f.vouchedInvoice()))
	f.tamper(`UPDATE tallystick_requests SET object = replace(object, '"args":{"amount":100}', '"args":{"amount":1}')`)
	_, err := gate.Review(t.Context(), f.person.Ledger, id)
	is(t, err, gate.ErrMalformedRequest)
	contains(t, err.Error(), "action")
}
