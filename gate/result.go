package gate

import (
	"fmt"
	"slices"
	"sync"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
)

// A Status is a tool's own word on a call.
type Status string

// The statuses.
const (
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	Unknown   Status = "unknown" // it may have run, but no answer came
)

// A Result is what came of a call.
type Result struct {
	Status Status
	// Content is the tool's answer, if it gave one. Only its digest is kept: that
	// of its canonical form or, if it has none, of its bytes.
	Content []byte
	// Executed, unless nil, is the call as it really ran. If that is not the one
	// that was authorized, verification reports a mismatch.
	Executed *Executed
}

// Executed is a call as its tool received it.
type Executed struct {
	Tool      string
	Arguments jcs.Value
}

func (r Result) check() error {
	if !slices.Contains([]Status{Succeeded, Failed, Unknown}, r.Status) {
		return &Refusal{Kind: Invalid, Message: fmt.Sprintf(
			"A result's status is succeeded, failed or unknown, not %.40q.", r.Status)}
	}
	return nil
}

// observation is what the gate has seen for itself.
func (r Result) observation(toolCall jcs.Value) jcs.Value {
	var digest, executed jcs.Value
	if r.Content != nil {
		if canonical, err := jcs.Parse(r.Content); err == nil {
			digest = canonical.Digest().Value()
		} else {
			digest = jcs.String(jcs.Sum(r.Content).String())
		}
	}
	if e := r.Executed; e != nil {
		// A call with no canonical form has the digest of no bytes, which no authorization holds.
		ran := toolCall.With("name", jcs.String(e.Tool)).With("arguments", liveArguments(e.Arguments))
		executed = jcs.String(jcs.Sum(ran.AppendTo(nil)).String())
	}
	return jcs.Object(
		jcs.M("result", jcs.Object(jcs.M("status", jcs.String(string(r.Status))), jcs.M("digest", digest))),
		jcs.M("executed_call_digest", executed))
}

// A Verdict is what the evidence shows about a call. An auditor reaches their own.
type Verdict struct {
	// Notice, unless empty, warns the model that the tool's answer is not to be believed.
	Notice string
	judge  func() *evidence.Result
}

// Result verifies the call and its observations, the first time that it is called.
func (v *Verdict) Result() *evidence.Result { return v.judge() }

func newVerdict(verifier *evidence.Verifier, call evidence.Object, observations []evidence.Object) *Verdict {
	return &Verdict{judge: sync.OnceValue(func() *evidence.Result { return verifier.Judge(call, observations...) })}
}

// warn sets the notice.
func (v *Verdict) warn() {
	r := v.Result()
	switch {
	case r.Outcome == bridge.Contradicted:
		v.Notice = "Tallystick checked this call's effect, and it is contradicted: " + r.Message +
			". Do not report the call as done; tell the user."
	case r.Verdict() == evidence.VerdictMismatch:
		v.Notice = "Tallystick recorded a mismatch: " + r.Message + ". Tell the user."
	}
}
