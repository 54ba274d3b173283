package reach

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/internal/task"
)

func TestSleepOf30SecondsIsNoticedWithinFive(t *testing.T) {
	for slept, want := range map[time.Duration]bool{30*time.Second - 1: false, 30 * time.Second: true} {
		bubble.Test(t, func(t *testing.T) {
			var ahead atomic.Int64
			var noticed atomic.Bool
			tasks := task.NewGroup()
			defer tasks.Close()
			tasks.Go(func(ctx context.Context) {
				WatchSleep(ctx, func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }, func(time.Duration) { noticed.Store(true) })
			})
			synctest.Wait()
			ahead.Store(int64(slept))
			time.Sleep(5 * time.Second)
			if synctest.Wait(); noticed.Load() != want {
				t.Errorf("a sleep of %v is noticed: %t", slept, noticed.Load())
			}
		})
	}
}
