package share

import (
	"context"
	"time"

	"github.com/ringkad/ringkad/internal/task"
)

// pacer holds a fetch to a rate, by not asking for more until it is due.
type pacer struct {
	rate     int64 // zero is no cap
	received int64
	due      time.Time
}

func (p *pacer) wait(ctx context.Context, received int64) error {
	if p.rate > 0 && received > p.received {
		// A stall earns at most a second's worth.
		if earliest := time.Now().Add(-time.Second); p.due.IsZero() {
			p.due = time.Now()
		} else if p.due.Before(earliest) {
			p.due = earliest
		}
		p.due, p.received = p.due.Add(time.Duration(received-p.received)*time.Second/time.Duration(p.rate)), received
		task.Sleep(ctx, time.Until(p.due))
	}
	return context.Cause(ctx)
}
