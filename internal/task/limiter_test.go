package task

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/bubble"
)

func TestLimiterBoundsHoldersAndWaiters(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		l, start := NewLimiter[string](3, 2), time.Now()
		var atOnce atomic.Int32
		errs := Map(make([]int, 6), 6, func(int) error {
			return l.Do(t.Context(), "k", func() error {
				if time.Since(start) == 0 {
					atOnce.Add(1)
				}
				time.Sleep(time.Second)
				return nil
			})
		})
		if errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil }); atOnce.Load() != 3 || len(errs) != 1 || !errors.Is(errs[0], ErrBusy) || len(l.keys) > 0 {
			t.Fatalf("%d ran at once, and %v failed", atOnce.Load(), errs)
		}
	})
}
