package reach

import (
	"context"
	"time"

	"github.com/ringkad/ringkad/internal/task"
)

const (
	pulse = 5 * time.Second
	// After longSleep without a packet, the other end of a QUIC connection gives up.
	longSleep = 30 * time.Second
)

// WatchSleep calls woke each time that the process has stood still for long, until
// ctx ends. It goes by the wall clock, since the monotonic one stops with the machine.
func WatchSleep(ctx context.Context, now func() time.Time, woke func(slept time.Duration)) {
	for last := now(); task.Sleep(ctx, pulse); {
		current := now()
		if slept := current.Round(0).Sub(last.Round(0)) - pulse; slept >= longSleep {
			woke(slept)
		}
		last = current
	}
}
