package evidence

import (
	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/internal/merklelog"
	"github.com/tallystick-project/tallystick/trust"
)

// A segment is a run of entries, up to the checkpoint that should prove them.
// It is an extract if its first entry has a proof, and else must be a whole log.
type segment struct {
	entries  int64
	latest   int64 // the greatest logged time
	tree     merklelog.Frontier
	included []inclusion // of an extract

	since     *merklelog.Checkpoint
	sinceRoot tlog.Hash // the root when the tree had the size of since

	fault error // the first, with where it was found
	where Finding
}

type inclusion struct {
	index int64
	leaf  tlog.Hash
	proof tlog.RecordProof
}

func (s *segment) add(log *Log, leaf tlog.Hash, where Finding) {
	if s.fault != nil {
		return
	}
	s.where = where
	s.latest = max(s.latest, log.Time)
	extract := len(s.included) > 0 || s.entries == 0 && log.Proof != nil
	switch {
	case extract && log.Proof == nil:
		s.fault = invalid(LogProofInvalid, "entry %d of an extract has no proof", log.Index)
	case extract && s.entries > 0 && log.Index <= s.included[s.entries-1].index:
		s.fault = invalid(LogOutOfSequence, "entry %d is repeated or out of order", log.Index)
	case extract:
		s.included = append(s.included, inclusion{log.Index, leaf, log.Proof})
	case log.Index != s.entries:
		s.fault = invalid(LogOutOfSequence,
			"found entry %d where entry %d belongs: one was dropped, added, repeated or moved", log.Index, s.entries)
	default:
		s.tree.Append(leaf)
		if s.since != nil && s.tree.Size() == s.since.Size {
			s.sinceRoot = s.tree.Root()
		}
	}
	s.entries++
}

// prove checks the entries against a signed checkpoint.
func (s *segment) prove(signed string, store *trust.Store, where Finding) (merklelog.Checkpoint, *trust.Key, error) {
	if s.fault != nil {
		return merklelog.Checkpoint{}, nil, s.fault
	}
	s.where = where
	head, key, err := merklelog.OpenCheckpoint(signed, store)
	if err != nil {
		return head, nil, invalid(CheckpointInvalid, "%v", err)
	}
	if err := key.InService(s.latest); err != nil {
		return head, nil, invalid(bridge.KeyRetired, "the checkpoint covers entries from after its key's retirement: %v", err)
	}
	for _, entry := range s.included {
		if tlog.CheckRecord(entry.proof, head.Size, head.Root, entry.index, entry.leaf) != nil {
			return head, nil, invalid(LogProofInvalid, "entry %d is not the one in the log: it or its proof was edited", entry.index)
		}
	}
	switch {
	case len(s.included) > 0:
		return head, key, nil
	case head.Size != s.entries:
		return head, nil, invalid(LogSizeMismatch, "the checkpoint covers %d entries, but %d stand before it", head.Size, s.entries)
	case head.Root != s.tree.Root():
		return head, nil, invalid(LogRootMismatch,
			"the entries do not hash to the checkpoint's root: one was edited, replaced or moved")
	}
	return head, key, nil
}

// checkExtends checks a proved head against the checkpoint that was kept earlier.
func (s *segment) checkExtends(head merklelog.Checkpoint) error {
	switch {
	case head == *s.since:
		return nil
	case head.Origin != s.since.Origin:
		return invalid(LogNotExtended, "this is another log: it is named %.80q, and the earlier one %.80q", head.Origin, s.since.Origin)
	case head.Size < s.since.Size:
		return invalid(LogNotExtended, "the log was rolled back: it has %d entries, and had %d", head.Size, s.since.Size)
	case len(s.included) > 0:
		return invalid(LogNotExtended, "an extract cannot show that the log extends an earlier checkpoint; that takes a whole export")
	case s.sinceRoot != s.since.Root:
		return invalid(LogNotExtended,
			"the log was rewritten: its first %d entries are not those of the earlier checkpoint", s.since.Size)
	}
	return nil
}
