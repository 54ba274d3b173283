package reach

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/internal/task"
)

func TestOnlyALongGapIsSleep(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var ahead atomic.Int64
		var sleeps []time.Duration
		now := func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
		tasks := task.NewGroup()
		tasks.Go(func(ctx context.Context) {
			WatchSleep(ctx, now, func(slept time.Duration) { sleeps = append(sleeps, slept) })
		})
		for _, jump := range []time.Duration{0, 20 * time.Second, 20 * time.Second, -time.Hour, 8 * time.Hour, 0} {
			ahead.Add(int64(jump))
			time.Sleep(time.Minute)
		}
		if tasks.Close(); !slices.Equal(sleeps, []time.Duration{8 * time.Hour}) {
			t.Fatalf("got %v", sleeps)
		}
	})
}
