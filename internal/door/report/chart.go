package report

import (
	"fmt"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/door/pages"
)

const (
	minute, hour, day = 60, 3600, 86400

	mostBars, fewestBars = 60, 12
)

// A histogram counts calls over time, and widens its bars as the span grows.
type histogram struct {
	width       int64 // in seconds
	first, last int64
	bars        map[int64]*tally // by time divided by width
}

func (h *histogram) add(at int64, verdict evidence.Verdict) {
	if at <= 0 {
		return
	}
	if h.bars == nil {
		*h = histogram{width: 1, first: at, last: at, bars: map[int64]*tally{}}
	}
	h.first, h.last = min(h.first, at), max(h.last, at)
	for h.last/h.width-h.first/h.width >= mostBars {
		narrow, width := h.bars, h.width
		h.bars, h.width = map[int64]*tally{}, wider(width)
		for i, t := range narrow {
			h.barAt(i * width).add(t)
		}
	}
	h.barAt(at)[verdict]++
}

func (h *histogram) barAt(at int64) *tally {
	t := h.bars[at/h.width]
	if t == nil {
		t = new(tally)
		h.bars[at/h.width] = t
	}
	return t
}

// wider returns a multiple of width, so that bars merge exactly.
func wider(width int64) int64 {
	for _, next := range []int64{5, 15, minute, 5 * minute, 15 * minute, hour, 3 * hour, 6 * hour, day, 2 * day} {
		if next > width {
			return next
		}
	}
	return 2 * width
}

// A chart is measured in percent, so that it fits any page without stretching its patterns.
type chart struct {
	Bars          []bar
	Step          string
	From, To      int64
	Peak, Undated int
}

type bar struct {
	Start    int64
	Tally    *tally
	Segments []segment
}

type segment struct {
	Verdict             evidence.Verdict
	Count               int
	X, Y, Width, Height string
}

func (h *histogram) chart(calls int) *chart {
	if h.bars == nil {
		return nil
	}
	first := h.first / h.width
	slots := max(h.last/h.width-first+1, fewestBars)
	c := &chart{Step: span(h.width), From: first * h.width, To: (first + slots) * h.width, Undated: calls}
	for _, t := range h.bars {
		c.Peak, c.Undated = max(c.Peak, t.Sum()), c.Undated-t.Sum()
	}
	percent := func(f float64) string { return fmt.Sprintf("%.2f%%", f) }
	for i := range slots {
		t := h.bars[first+i]
		if t == nil {
			continue
		}
		b, top, slot := bar{Start: (first + i) * h.width, Tally: t}, 100.0, 100/float64(slots)
		for v := evidence.Verdicts - 1; v >= 0; v-- {
			if t[v] > 0 {
				height := max(96*float64(t[v])/float64(c.Peak), 1.5) // one failure in a million still shows
				top -= height
				b.Segments = append(b.Segments, segment{v, t[v], percent((float64(i) + 0.1) * slot), percent(top), percent(0.8 * slot), percent(height)})
			}
		}
		c.Bars = append(c.Bars, b)
	}
	return c
}

func span(seconds int64) string {
	switch {
	case seconds >= day:
		return pages.Count(int(seconds/day), "day")
	case seconds >= hour:
		return pages.Count(int(seconds/hour), "hour")
	case seconds >= minute:
		return pages.Count(int(seconds/minute), "minute")
	default:
		return pages.Count(int(seconds), "second")
	}
}

// hatching is a path across a tile of 6 by 6, which tells a verdict from others without colour.
func hatching(v evidence.Verdict) string {
	return [evidence.Verdicts]string{
		evidence.VerdictInvalid:        "M0 3h6M3 0v6",
		evidence.VerdictMismatch:       "M0 0l6 6",
		evidence.VerdictDenied:         "M3 0v6",
		evidence.VerdictContradicted:   "M0 0l6 6M0 6l6-6",
		evidence.VerdictWithheld:       "M2 3h2",
		evidence.VerdictNotEstablished: "M0 6l6-6",
		evidence.VerdictBlocked:        "M0 3h6",
		evidence.VerdictUnchecked:      "M3 3h.1",
	}[v]
}
