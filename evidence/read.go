package evidence

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/internal/textfile"
	"github.com/tallystick-project/tallystick/jcs"
)

// Large objects stay parsed in memory, up to maxKept bytes, which spares them a second reading.
const large, maxKept = 1 << 20, 48 << 20

// A reader is Verify's first pass: it sorts objects into spools, and proves the log.
type reader struct {
	*run
	since   *Checkpoint
	segment *segment // the one under way, if any

	broken, extract bool
	keptSize        int

	// Of the current source.
	hasLog        bool
	firstUnlogged Finding
}

func (r *run) read(ctx context.Context) error {
	rd := &reader{run: r}
	if r.Since != "" {
		since, _, err := OpenCheckpoint(r.Since, r.Trust)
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
	stream := jcs.NewStream(textfile.NewReader(rd.sources[source].Reader))
	var between Summary // faults between objects, which fill finds while take is using the summary
	objects := 0
	fill := func(b *batch) error {
		for size := 0; size < batchSize; {
			frame, err := stream.Next()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return fmt.Errorf("reading %s: %w", rd.sources[source].Name, err)
			}
			it := item{data: frame.Data, source: source, line: frame.Line, subject: noSubject}
			if fault, ok := errors.AsType[*jcs.Error](frame.Err); ok {
				between.report(rd.where(it), refusalOf(fault, rd.where(it)))
				continue
			}
			b.items, objects, size = append(b.items, it), objects+1, size+itemHeader+len(it.data)
		}
		return nil
	}
	rd.hasLog, rd.firstUnlogged = false, Finding{}
	if err := inOrder(ctx, fill, rd.glance, rd.sort); err != nil {
		return err
	}
	rd.summary.merge(&between)
	if objects == 0 && between.ProblemCount == 0 {
		rd.summary.report(Finding{File: rd.sources[source].Name}, invalid(NoCalls, "the input is empty"))
	}
	if rd.hasLog && rd.firstUnlogged.Line > 0 {
		added := invalid(LogEntryUnlogged, "an object that is not one of its entries stands in the log")
		added.Hint = "give evidence from outside the log in a file of its own"
		rd.broken = true
		rd.summary.report(rd.firstUnlogged, added)
	}
	return nil
}

// A glimpse is what sorting needs to know of an object.
type glimpse struct {
	object                    *Object
	call, observation, record bool
	identified                bool
	key                       subjectKey
	leaf                      tlog.Hash
	err                       error
}

func (rd *reader) glance(it item) glimpse {
	o, err := rd.parse(it)
	g := glimpse{object: o, call: o.IsCall(), err: err}
	if err == nil {
		g.observation, g.record = !g.call && o.IsObservation(), o.IsRecord()
	} else if !o.IsObservation() && !o.IsRecord() && o.Checkpoint == "" {
		g.call = true // whatever it was meant to be, it gets a row
	}
	if id := o.AuthorizationID(); id != "" {
		g.identified, g.key = true, rd.keyOf(id)
	} else if g.observation {
		g.observation, g.err = false, o.errUnidentified()
	}
	if o.Log != nil {
		g.leaf = o.Leaf()
	}
	return g
}

func (o *Object) errUnidentified() error {
	if err := o.Successor.Check(); err != nil {
		return invalid(bridge.NoCanonicalForm, "successor has no canonical form: %v", err)
	}
	return invalid(bridge.SuccessorMalformed, "an observation needs a successor with an authorization_id")
}

func (rd *reader) sort(it item, g glimpse) (err error) {
	if g.err == nil && len(it.data) >= large && rd.keptSize+len(it.data) <= maxKept {
		rd.kept, rd.keptSize = append(rd.kept, g.object), rd.keptSize+len(it.data)
		it.data, it.kept = nil, uint32(len(rd.kept))
	}
	switch o := g.object; {
	case o.Checkpoint != "" && g.err == nil:
		rd.closeSegment(o.Checkpoint, rd.where(it))
	case o.Log != nil:
		rd.openSegment().add(o.Log, g.leaf, rd.where(it))
		it.segment = uint32(len(rd.provedBy) + 1)
	case g.err == nil:
		if rd.summary.Unlogged++; rd.firstUnlogged.Line == 0 {
			rd.firstUnlogged = rd.where(it)
		}
	}

	if g.identified && (g.call || g.observation) {
		it.subject = rd.subject(g.key)
	}
	switch {
	case g.call:
		if g.identified {
			s := &rd.subjects[it.subject]
			s.calls = min(s.calls+1, 2)
		}
		rd.tellProgress(&rd.progress.Read)
		_, err = rd.calls.add(it)
	case g.observation:
		s := &rd.subjects[it.subject]
		it.previous = s.observations
		s.observations, err = rd.observations.add(it)
	case g.err != nil:
		rd.summary.report(rd.where(it), g.err)
	}
	if g.record && err == nil {
		_, err = rd.records.add(it)
	}
	return err
}

func (rd *reader) openSegment() *segment {
	if rd.hasLog = true; rd.segment == nil {
		rd.segment = newSegment(rd.since)
	}
	return rd.segment
}

func (rd *reader) closeSegment(signed string, where Finding) {
	s := rd.openSegment()
	rd.segment = nil
	head, key, err := s.prove(signed, rd.Trust, where)
	if err != nil {
		rd.broken, rd.provedBy = true, append(rd.provedBy, "")
		rd.summary.report(s.where, err)
		return
	}
	rd.extract, rd.provedBy = rd.extract || s.entries < head.Size, append(rd.provedBy, key.Identity())
	if len(rd.summary.Logs) < maxListed {
		rd.summary.Logs = append(rd.summary.Logs, ProvedLog{head.Origin, head.Size, s.entries, key.Identity(), signed})
	}
	if rd.since != nil {
		if err := s.extends(head); err != nil {
			rd.broken = true
			rd.summary.report(where, err)
		}
	}
}

func (rd *reader) finish() {
	if s := rd.segment; s != nil {
		if s.fault == nil {
			s.fault = invalid(CheckpointMissing, "the log ends without a checkpoint: it was cut off")
		}
		rd.closeSegment("", s.where)
	}
	if rd.since != nil && rd.provedBy == nil {
		rd.broken = true
		rd.summary.report(Finding{}, invalid(LogNotExtended, "the evidence holds no log that could extend the earlier checkpoint"))
	}
	switch {
	case rd.broken:
		rd.summary.Completeness = BrokenLog
	case rd.provedBy == nil:
		rd.summary.Completeness, rd.summary.Unlogged = Loose, 0
	case rd.extract:
		rd.summary.Completeness = Extract
	default:
		rd.summary.Completeness = WholeLog
	}
	if rd.since != nil && !rd.broken {
		rd.summary.Extends = &rd.since.Size
	}
}
