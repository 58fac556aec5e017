package evidence

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/internal/merklelog"
	"github.com/tallystick-project/tallystick/internal/spool"
	"github.com/tallystick-project/tallystick/internal/textfile"
	"github.com/tallystick-project/tallystick/jcs"
)

// Objects of at least largeObject bytes stay parsed in memory, up to maxKept
// bytes in all. Parsing them twice would double the time of one large call.
const (
	largeObject = 1 << 20
	maxKept     = 48 << 20
)

// A reader is Verify's first pass: it sorts objects into spools, and proves the log.
type reader struct {
	*run
	since    *merklelog.Checkpoint
	segment  *segment // the one under way, if any
	broken   bool     // some log failed its proof
	extract  bool     // some log was shown only in part
	keptSize int

	// Of the current source.
	hasLog        bool
	firstUnlogged Finding
}

func (r *run) read(ctx context.Context) error {
	rd := &reader{run: r}
	if r.Since != "" {
		since, _, err := merklelog.OpenCheckpoint(r.Since, r.Trust)
		if err != nil {
			return fmt.Errorf("the earlier checkpoint: %w", err)
		}
		rd.since = &since
	}
	for i := range r.sources {
		if err := rd.readSource(ctx, uint32(i)); err != nil {
			return err
		}
	}
	rd.finish()
	return nil
}

func (rd *reader) readSource(ctx context.Context, source uint32) error {
	name := rd.sources[source].Name
	stream := jcs.NewStream(textfile.NewReader(rd.sources[source].Reader))
	// fill runs beside sort, which uses the summary, so it keeps the faults between objects apart.
	var between Summary
	objects := 0
	fill := func(b *spool.Batch) error {
		for size := 0; size < spool.BatchSize; {
			frame, err := stream.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				return fmt.Errorf("reading %s: %w", name, err)
			}
			item := spool.Item{Data: frame.Data, Source: source, Line: frame.Line}
			if fault, ok := errors.AsType[*jcs.Error](frame.Err); ok {
				between.report(rd.where(item), refusalOf(fault, rd.where(item)))
				continue
			}
			b.Items = append(b.Items, item)
			objects++
			size += spool.HeaderSize + len(item.Data)
		}
		return nil
	}
	rd.hasLog = false
	rd.firstUnlogged = Finding{}
	if err := spool.InOrder(ctx, fill, rd.classify, rd.sort); err != nil {
		return err
	}
	for _, problem := range between.Problems {
		rd.summary.add(problem)
	}
	rd.summary.ProblemCount += between.ProblemCount - len(between.Problems)
	if objects == 0 && between.ProblemCount == 0 {
		rd.summary.report(Finding{File: name}, invalid(NoCalls, "the input is empty"))
	}
	if rd.hasLog && rd.firstUnlogged.Line > 0 {
		added := invalid(LogEntryUnlogged, "an object that is not one of its entries stands in the log")
		rd.reportBroken(rd.firstUnlogged, hinted(added, "give evidence from outside the log in a file of its own"))
	}
	return nil
}

func (rd *reader) reportBroken(where Finding, err error) {
	rd.broken = true
	rd.summary.report(where, err)
}

// A classified object is what sorting needs to know of it, worked out on any core.
type classified struct {
	object                          *Object
	isCall, isObservation, isRecord bool
	hasID                           bool
	key                             subjectKey
	leaf                            tlog.Hash
	err                             error
}

func (rd *reader) classify(item spool.Item) classified {
	o, err := rd.parse(item)
	c := classified{object: o, isCall: o.IsCall(), err: err}
	if err == nil {
		c.isObservation = !c.isCall && o.IsObservation()
		c.isRecord = o.IsRecord()
	} else if !o.IsObservation() && !o.IsRecord() && o.Checkpoint == "" {
		c.isCall = true // whatever it was meant to be, it gets a row
	}
	if id := o.AuthorizationID(); id != "" {
		c.hasID = true
		c.key = rd.keyOf(id)
	} else if c.isObservation {
		c.isObservation = false
		c.err = invalid(bridge.SuccessorMalformed, "an observation needs a successor with an authorization_id")
		if err := o.Successor.Check(); err != nil {
			c.err = invalid(bridge.NoCanonicalForm, "successor has no canonical form: %v", err)
		}
	}
	if o.Log != nil {
		c.leaf = o.Leaf()
	}
	return c
}

// sort puts an object in its place in the log, and in its spool. It runs in input order.
func (rd *reader) sort(item spool.Item, c classified) (err error) {
	if c.err == nil && len(item.Data) >= largeObject && rd.keptSize+len(item.Data) <= maxKept {
		rd.kept = append(rd.kept, c.object)
		rd.keptSize += len(item.Data)
		item.Data = nil
		item.Kept = uint32(len(rd.kept))
	}
	switch {
	case c.object.Checkpoint != "" && c.err == nil:
		rd.closeSegment(c.object.Checkpoint, rd.where(item))
	case c.object.Log != nil:
		rd.openSegment().add(c.object.Log, c.leaf, rd.where(item))
		item.Segment = uint32(len(rd.logSigners) + 1)
	case c.err == nil:
		rd.summary.Unlogged++
		if rd.firstUnlogged.Line == 0 {
			rd.firstUnlogged = rd.where(item)
		}
	}

	if c.hasID && (c.isCall || c.isObservation) {
		if rd.subjectOf[c.key] == 0 {
			rd.subjectOf[c.key] = uint32(len(rd.subjects))
			rd.subjects = append(rd.subjects, subject{})
		}
		item.Subject = rd.subjectOf[c.key]
	}
	s := &rd.subjects[item.Subject]
	switch {
	case c.isCall:
		if c.hasID {
			s.calls = min(s.calls+1, 2)
		}
		rd.callsRead++
		if rd.Progress != nil && rd.callsRead%progressEvery == 0 {
			rd.Progress(rd.callsRead, 0)
		}
		_, err = rd.calls.Add(item)
	case c.isObservation:
		item.Previous = s.observations
		s.observations, err = rd.observations.Add(item)
	case c.err != nil:
		rd.summary.report(rd.where(item), c.err)
	}
	if c.isRecord && err == nil {
		_, err = rd.records.Add(item)
	}
	return err
}

func (rd *reader) openSegment() *segment {
	rd.hasLog = true
	if rd.segment == nil {
		rd.segment = &segment{since: rd.since}
		rd.segment.sinceRoot = rd.segment.tree.Root()
	}
	return rd.segment
}

func (rd *reader) closeSegment(signed string, where Finding) {
	s := rd.openSegment()
	rd.segment = nil
	head, key, err := s.prove(signed, rd.Trust, where)
	if err != nil {
		rd.logSigners = append(rd.logSigners, "")
		rd.reportBroken(s.where, err)
		return
	}
	rd.logSigners = append(rd.logSigners, key.Identity())
	rd.extract = rd.extract || s.entries < head.Size
	if len(rd.summary.Logs) < maxListed {
		rd.summary.Logs = append(rd.summary.Logs, ProvedLog{
			Origin: head.Origin, Size: head.Size, Entries: s.entries, Executor: key.Identity(), Checkpoint: signed,
		})
	}
	if rd.since == nil {
		return
	}
	if err := s.checkExtends(head); err != nil {
		rd.reportBroken(where, err)
	}
}

func (rd *reader) finish() {
	if s := rd.segment; s != nil {
		if s.fault == nil {
			s.fault = invalid(CheckpointMissing, "the log ends without a checkpoint: it was cut off")
		}
		rd.closeSegment("", s.where)
	}
	if rd.since != nil && rd.logSigners == nil {
		rd.reportBroken(Finding{}, invalid(LogNotExtended, "the evidence holds no log that could extend the earlier checkpoint"))
	}
	switch {
	case rd.broken:
		rd.summary.Completeness = BrokenLog
	case rd.logSigners == nil:
		rd.summary.Completeness = Loose
		rd.summary.Unlogged = 0
	case rd.extract:
		rd.summary.Completeness = Extract
	default:
		rd.summary.Completeness = WholeLog
	}
	if rd.since != nil && !rd.broken {
		rd.summary.Extends = &rd.since.Size
	}
}
