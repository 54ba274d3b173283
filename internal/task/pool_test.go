package task

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringkad/ringkad/internal/bubble"
)

func TestPoolIsBoundedLetsIdleWorkersGoAndCloses(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		group := NewGroup()
		pool, release := NewPool(group, 2), make(chan struct{})
		workers := func() int {
			pool.mu.Lock()
			defer pool.mu.Unlock()
			return pool.workers
		}
		wait := func(context.Context) { <-release }
		for i, want := range []bool{true, true, false} {
			if pool.Go(wait) != want {
				t.Fatalf("job %d: started is not %v", i, want)
			}
		}
		close(release)
		if synctest.Wait(); !pool.Go(wait) || workers() != 2 {
			t.Fatal("an idle worker was not used again")
		}
		time.Sleep(poolIdle)
		if synctest.Wait(); workers() != 0 {
			t.Fatalf("%d workers stayed", workers())
		}
		pool.Go(func(ctx context.Context) { <-ctx.Done() })
		if group.Close(); pool.Go(wait) {
			t.Fatal("a closed pool took a job")
		}
	})
}
