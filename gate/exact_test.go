package gate_test

import (
	"context"
	"strings"
	"testing"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
)

func rawCall(tool, arguments string) gate.Call {
	return gate.Call{Tool: tool, RawArguments: []byte(arguments)}
}

func TestAnApprovalIsForOneOrderAndOneSpelling(t *testing.T) {
	f := newFixture(t, gate.Config{})
	const sent = `{"sort":{"score":-1,"name":1},"id":1311223344556677889,"amount":80.0}`
	id := f.queue(rawCall("pay", sent))
	equal(t, string(f.review(id).Raw("arguments")), sent)
	f.approve(id)
	for old, other := range map[string]string{`"score":-1,"name":1`: `"name":1,"score":-1`, "889": "888", "80.0": "80", "1311223344556677889": `"1311223344556677889"`} {
		f.queue(rawCall("pay", strings.Replace(sent, old, other, 1)))
	}
	permit := f.permitted(rawCall("pay", strings.ReplaceAll(sent, ",", " ,\n")))
	equal(t, string(permit.RawArguments()), sent)
	f.finish(permit)
	f.audit(ran)
}

func TestAKeyIsForOneOrder(t *testing.T) {
	f := newFixture(t, gate.Config{})
	c := rawCall("read", `{"b":1,"a":2}`)
	c.Key = "job"
	f.permitted(c)
	f.refused(c, gate.Repeated, "already allowed")
	c.RawArguments = []byte(`{"a":2,"b":1}`)
	is(t, f.refused(c, gate.Invalid, "key").Err, gate.ErrKeyReused)
}

func TestARuleNeverSeesARoundedNumber(t *testing.T) {
	f := newFixture(t, gate.Config{})
	f.setPolicy("default: deny\nrules: [{tool: get, when: args.id == 1311223344556677889 && args.share <= 1, impact: read, decision: allow}]")
	f.finish(f.permitted(rawCall("get", `{"id":1311223344556677889,"share":1.0}`)))
	f.refused(rawCall("get", `{"id":1311223344556677888,"share":1}`), gate.Denied, "")
	f.refused(rawCall("get", `{"id":1311223344556677889,"share":1.000000000000000001}`), gate.Denied, "")
	f.audit(ran, blocked, blocked)
}

func TestPICsArgumentsAreTakenOutAndTheRestKeepTheirOrder(t *testing.T) {
	f := newFixture(t, gate.Config{})
	const proposal = `{"protocol":"PIC/1.0","intent":"Read","impact":"read","provenance":[],"claims":[],"action":{"tool":"read","args":{"a":2,"z":1}}}`
	permit := f.permitted(rawCall("read", `{"z":1.0,"__pic":`+proposal+`,"__pic_request_id":"r","a":2}`))
	equal(t, string(permit.RawArguments()), `{"z":1.0,"a":2}`)
	equal(t, permit.Evidence().Declaration.Get("proposal").Get("intent").TextOrEmpty(), "Read")
	f.audit(unobserved)
}

func TestAnExecutedCallIsHeldToItsSpelling(t *testing.T) {
	for executed, want := range map[string]evidence.Verdict{
		`{"sort":{"z":1,"a":1},"n":1.0}`:  evidence.VerdictUnchecked,
		`{"n":1.0,"sort":{"z":1,"a":1}}`:  evidence.VerdictUnchecked,
		`{"sort":{"a":1,"z":1},"n":1.0}`:  evidence.VerdictMismatch,
		`{"sort":{"z":1,"a":1},"n":1}`:    evidence.VerdictMismatch,
		`{"sort":{"z":1,"a":1},"n":1.0,}`: evidence.VerdictMismatch,
	} {
		f := newFixture(t, gate.Config{})
		permit := f.permitted(rawCall("read", `{"sort":{"z":1,"a":1},"n":1.0}`))
		verdict, err := permit.Finish(t.Context(), gate.Result{Status: gate.Succeeded, Executed: &gate.Executed{Tool: "read", RawArguments: []byte(executed)}})
		testkit.Check(t, err)
		equal(t, verdict.Result().Verdict, want)
	}
}

func TestOnlyDoRawTakesRawArguments(t *testing.T) {
	f := newFixture(t, gate.Config{})
	c := rawCall("read", `{"b":1.0,"a":2}`)
	content, _, err := f.DoRaw(t.Context(), c, func(_ context.Context, arguments []byte) ([]byte, error) { return arguments, nil })
	testkit.Check(t, err)
	equal(t, string(content), `{"b":1.0,"a":2}`)
	_, _, err = f.Do(t.Context(), c, func(context.Context, jcs.Value) ([]byte, error) { return nil, nil })
	outcome{err: err}.refused(t, gate.Invalid, "DoRaw")
	f.audit(ran)
}
