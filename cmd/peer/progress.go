package main

import (
	"cmp"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/ringkad/ringkad/internal/api"
)

// bar shows progress, rate and time left, if the log is a terminal.
type bar struct {
	to    *os.File // nil shows nothing
	verb  string
	drawn *progressbar.ProgressBar
	total int64
}

func (c *cli) newBar(verb string) *bar {
	if !isTerminal(c.log) {
		return &bar{}
	}
	return &bar{to: c.log, verb: verb}
}

// set ignores the errors of drawing, which change nothing about the result.
func (b *bar) set(p api.Progress) {
	if b.to == nil {
		return
	}
	if b.drawn == nil || b.total == 0 && p.Total > 0 {
		b.clear()
		b.drawn = progressbar.NewOptions64(cmp.Or(p.Total, -1),
			progressbar.OptionSetWriter(b.to), progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(20), progressbar.OptionThrottle(80*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0))
	} else if p.Total != b.total {
		b.drawn.ChangeMax64(p.Total)
	}
	if b.total = p.Total; p.Providers > 0 {
		b.drawn.Describe(b.verb + " from " + plural(p.Providers, "peer", "peers"))
	} else {
		b.drawn.Describe(b.verb)
	}
	if p.Total == 0 {
		p.Bytes = max(p.Bytes, p.Received) // the folders are being read
	}
	_ = b.drawn.Set64(p.Bytes)
}

func (b *bar) clear() {
	if b.drawn != nil {
		_ = b.drawn.Clear()
	}
}

// counting returns a writer that moves the bar on.
func (b *bar) counting(total int64) io.Writer {
	if b.set(api.Progress{Total: total}); b.drawn == nil {
		return io.Discard
	}
	return b.drawn
}
