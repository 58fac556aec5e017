package ledger

import (
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/sqlstore"
	"github.com/tallystick-project/tallystick/jcs"
)

// An Entry is an object to log.
type Entry struct {
	Object     evidence.Object // a call, an observation or a record
	Time       int64           // when the caller verified it, which is when an auditor will
	Dispatched bool            // whether the call is to run
	Policy     jcs.Digest      // the policy that decided the call, for its TRACE record

	// Effects commit together with the entry, or not at all. A gate uses one to take an approval from the queue.
	Effects []sqlstore.Effect
}

// A draft is an entry that lacks only its place in the log.
type draft struct {
	object evidence.Object
	leaf   tlog.Hash
	row    sqlstore.Row
}

// newDraft does all that can be done before the ledger is locked.
func newDraft(o evidence.Object, policy []byte) (draft, error) {
	row := sqlstore.Row{Time: o.Log.Time, Dispatched: o.Log.Dispatched}
	if o.IsCall() {
		call := o.Call()
		row.ID = call.ID
		row.Spends = 1
		row.Policy = policy
		row.Decision = sqlstore.Label(string(call.Decision), sqlstore.MaxLabel)
		row.Tool = sqlstore.Label(call.Tool, sqlstore.MaxLabel)
		row.Server = sqlstore.Label(call.Server, sqlstore.MaxLabel)
	} else {
		row.ID = o.AuthorizationID()
	}
	if err := checkLoggable(o, row.ID); err != nil {
		return draft{}, fmt.Errorf("the entry cannot be logged: %w", err)
	}
	return draft{object: o, leaf: o.Leaf(), row: row}, nil
}

// checkLoggable refuses what could never be read back, since no entry can be removed.
func checkLoggable(o evidence.Object, id string) error {
	hasID := o.IsCall() || o.IsObservation()
	switch {
	case o.Checkpoint != "" || hasID == o.IsRecord():
		return errors.New("it must be a call, an observation or a record")
	case hasID && (id == "" || sqlstore.Label(id, sqlstore.MaxLabel) != id):
		return fmt.Errorf("its authorization_id must have 1 to %d bytes, and no NUL", sqlstore.MaxLabel)
	case o.Log.Time <= 0 || o.Log.Time > jcs.MaxInteger:
		return errors.New("it has no time")
	case o.Log.Dispatched && !o.IsCall():
		return errors.New("only a call can be dispatched")
	}
	return o.CheckStorable()
}

// place appends the entry to t, and returns its row.
func (d *draft) place(t *tree) sqlstore.Row {
	row := d.row
	row.Index = t.edge.Size()
	for _, hash := range t.edge.Append(d.leaf) {
		row.Hashes = append(row.Hashes, hash[:]...)
	}
	d.object.Log.Index = row.Index
	row.Object = d.object.AppendJSON(make([]byte, 0, d.object.Size()+256))
	return row
}

func parseEntry(object []byte) (evidence.Object, error) {
	o, err := evidence.ParseObject(object)
	switch {
	case err != nil:
		return o, fmt.Errorf("%w: an entry cannot be read: %w", ErrCorrupt, err)
	case o.Log == nil:
		return o, fmt.Errorf("%w: an entry has no position", ErrCorrupt)
	}
	return o, nil
}
