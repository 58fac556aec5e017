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
	label, done, total := "reading", read, -1
	if judged > 0 {
		label, done, total = "verifying", judged, read
	}
	if p.bar == nil || p.judging != (total > 0) {
		p.clear()
		p.judging = total > 0
		p.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(p.to), progressbar.OptionSetDescription(label),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	_ = p.bar.Set(done) // a bar that cannot be drawn is no reason to stop
}

func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
