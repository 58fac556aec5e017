package ledger

import (
	"errors"
	"fmt"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/sqlstore"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
)

// An Entry is an object to log.
type Entry struct {
	Object     evidence.Object // a call, an observation or a record
	Time       int64           // when the caller verified it, which is when an auditor will
	Dispatched bool            // whether the call is to run
	// Policy decided the call, and will judge it for good. If the log lacks its text, that is
	// logged first. It may be nil only while the log has no policy.
	Policy *policy.Policy

	// Effects commit together with the entry, or not at all. A gate uses one to take an approval from the queue.
	Effects []sqlstore.Effect
}

// A draft is an entry that lacks only its place in the log.
type draft struct {
	log     *evidence.Log
	content []byte
	policy  *policy.Policy // which must be logged before it
}

// newDraft does all that can be done before the ledger is locked.
func newDraft(e Entry) (draft, error) {
	if err := e.checkLoggable(); err != nil {
		return draft{}, fmt.Errorf("the entry cannot be logged: %w", err)
	}
	log, content := e.Object.NewLog()
	log.Time = e.Time
	log.Dispatched = e.Dispatched
	if e.Policy != nil {
		log.Policy = e.Policy.Hash()
	}
	return draft{log: log, content: content, policy: e.Policy}, nil
}

func newPolicyDraft(p *policy.Policy, at int64, coversFormat1 bool) draft {
	log, content := evidence.NewPolicy(p, coversFormat1).NewLog()
	log.Time = at
	log.Policy = p.Hash()
	return draft{log: log, content: content}
}

// checkLoggable refuses what could never be read back, since no entry can be removed.
func (e Entry) checkLoggable() error {
	o := e.Object
	o.Log = nil
	id := o.AuthorizationID()
	hasID := o.IsCall() || o.IsObservation()
	switch {
	case o.Checkpoint != "" || o.IsPolicy() || hasID == o.IsRecord():
		return errors.New("it must be a call, an observation or a record")
	case hasID && (id == "" || evidence.Label(id, evidence.MaxLabel) != id):
		return fmt.Errorf("its authorization_id must have 1 to %d bytes, and no NUL", evidence.MaxLabel)
	case e.Time <= 0 || e.Time > jcs.MaxInteger:
		return errors.New("it has no time")
	case (e.Dispatched || e.Policy != nil) && !o.IsCall():
		return errors.New("only a call can be dispatched, or have a policy")
	}
	return o.CheckStorable()
}
