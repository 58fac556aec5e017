package main

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// A progressBar counts calls while they are read, and fills while they are judged.
// It appears only when there are enough of them to report on.
type progressBar struct {
	to      io.Writer
	bar     *progressbar.ProgressBar
	judging bool
}

func (p *progressBar) show(read, judged int) {
	judging := judged > 0
	label := "reading"
	done := read
	total := -1 // unknown
	if judging {
		label = "verifying"
		done = judged
		total = read
	}
	if p.bar == nil || p.judging != judging {
		p.clear()
		p.judging = judging
		p.bar = progressbar.NewOptions(total,
			progressbar.OptionSetWriter(p.to),
			progressbar.OptionSetDescription(label),
			progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetSpinnerChangeInterval(0),
		)
	}
	_ = p.bar.Set(done) // verification goes on even if the bar cannot be drawn
}

func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
