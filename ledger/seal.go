package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trace"
)

// maxSealed is the number of calls that one commit of records covers.
const maxSealed = 1000

// Seal logs TRACE records for the dispatched calls that none covers yet,
// whoever logged them. It has sign make a record for each run of calls under
// one policy. If another writer seals those calls first, that record is dropped,
// so each call is cited exactly once.
func (w *Writer) Seal(ctx context.Context, sign func(policy jcs.Digest, calls []trace.Call) (evidence.Object, error)) error {
	h, err := readHead(ctx, w, "")
	for goal := h.size; err == nil; h, err = readHead(ctx, w, "") {
		var first, last sql.Null[int64]
		err = readOne(ctx, w, `SELECT min(idx), max(idx) FROM (SELECT idx FROM tallystick_entries
			WHERE spends = 1 AND dispatched AND idx >= $1 AND idx < $2 ORDER BY idx LIMIT $3) AS unsealed`,
			[]any{h.sealed, goal, maxSealed}, &first, &last)
		if err != nil || !first.Valid {
			return err
		}
		if err := w.sealRange(ctx, h, first.V, last.V+1, sign); err != nil && !errors.Is(err, errSealed) {
			return err
		}
	}
	return err
}

func (w *Writer) sealRange(ctx context.Context, h head, start, end int64, sign func(jcs.Digest, []trace.Call) (evidence.Object, error)) error {
	policies, calls, err := w.provenCalls(ctx, h, start, end)
	if err != nil {
		return err
	}
	j := &job{first: func(_ context.Context, _ *session, locked *head) error {
		if locked.sealed != h.sealed {
			return errSealed
		}
		locked.sealed = end
		return nil
	}}
	for _, policy := range policies {
		record, err := sign(policy, calls[policy])
		if err != nil {
			return err
		}
		j.entries = append(j.entries, Entry{Object: record, Time: time.Now().Unix()})
	}
	return w.submit(ctx, j)
}

// provenCalls returns the dispatched calls in [start, end) by policy, having
// proved that they are under the checkpoint: a record must not sign over an edit.
func (w *Writer) provenCalls(ctx context.Context, h head, start, end int64) (policies []jcs.Digest, calls map[jcs.Digest][]trace.Call, err error) {
	hashes := storedHashes(ctx, w)
	signed, err := tree{}.advance(h, w.keys.Load().store, hashes)
	if err != nil {
		return nil, nil, err
	}
	edge, err := evidence.LoadFrontier(start, hashes)
	if err != nil {
		return nil, nil, err
	}
	calls = map[jcs.Digest][]trace.Call{}
	err = w.stream(ctx, `SELECT hashes, policy, CASE WHEN spends = 1 AND dispatched THEN object END
		FROM tallystick_entries WHERE idx >= $1 AND idx < $2 ORDER BY idx`, []any{start, end}, func(rows *sql.Rows) error {
		var stored, policyHash, object sql.RawBytes
		if err := rows.Scan(&stored, &policyHash, &object); err != nil {
			return err
		}
		var leaf tlog.Hash
		copy(leaf[:], stored)
		if object != nil {
			o, err := parseEntry(object)
			if err != nil {
				return err
			}
			if leaf = o.Leaf(); !o.Log.Dispatched {
				return fmt.Errorf("%w: its index misdescribes entry %d", ErrCorrupt, edge.Size())
			}
			var policy jcs.Digest
			copy(policy[:], policyHash)
			if calls[policy] == nil {
				policies = append(policies, policy)
			}
			calls[policy] = append(calls[policy], trace.Call{
				AuthorizationID: o.AuthorizationID(), ToolCallDigest: o.ToolCall.Digest(), BridgeDigest: o.Bridge.Digest(),
			})
		}
		edge.Append(leaf)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return policies, calls, checkExtends(signed.Checkpoint, end, edge.Root(), hashes)
}
