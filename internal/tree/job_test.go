package tree

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/protocol"
)

func openJob(tree *Tree, number int) *job {
	tree.mu.Lock()
	defer tree.mu.Unlock()
	j := tree.open(numbered(0, number))
	j.begin(protocol.Tally{}, []branch{{}})
	return j
}

func TestHandoversAreBounded(t *testing.T) {
	tree := servingTree(t)
	tree.handovers.TryAcquire(maxHandovers - 1)
	for throttled := range 2 {
		j := openJob(tree, throttled)
		tree.spread(j, 0)
		j.wait(t.Context(), 0)
		if tally, done := j.tally(0); !done || tally.Throttled != int64(throttled) || tally.Missed != 1 {
			t.Errorf("with %d places free: %+v, %v", 1-throttled, tally, done)
		}
		tree.handovers.TryAcquire(1)
	}
}

func TestAJobHoldsPollsAndThenExpires(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		tree, start := servingTree(t), time.Now()
		j := openJob(tree, 0)
		tree.heldPolls.TryAcquire(maxHeldPolls - 1)
		for range 2 {
			tree.hold(j, 0)
			tree.heldPolls.TryAcquire(1)
		}
		if held := time.Since(start); held != pollHold {
			t.Errorf("the last poll with a place, and one without, took %v", held)
		}
		time.Sleep(jobLife - pollHold - 1)
		for _, want := range []int{1, 0} {
			synctest.Wait()
			tree.mu.Lock()
			if len(tree.jobs) != want {
				t.Errorf("after %v there are %d jobs", time.Since(start), len(tree.jobs))
			}
			tree.mu.Unlock()
			time.Sleep(time.Nanosecond)
		}
	})
}
