package bubble_test

import (
	"sync"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/bubble"
)

// Under the race detector this crashes in a plain synctest bubble.
func TestTimersThatAreDueAtOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		start := time.Now()
		var all sync.WaitGroup
		for range 8 {
			all.Go(func() {
				for range 50_000 {
					<-time.After(0)
				}
			})
		}
		if all.Wait(); time.Since(start) != 0 {
			t.Errorf("timers that were due took %v", time.Since(start))
		}
	})
}
