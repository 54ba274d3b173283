package tree

import (
	"context"
	"math/rand/v2"
	"sync"

	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
)

const samplesAtOnce = 8

// Estimate returns about how many servers there are, this one included, from
// lookups whose number does not grow with the swarm.
func (t *Tree) Estimate(ctx context.Context) (int, error) {
	var mu sync.Mutex
	var d density
	task.Each(kbucket.Prefix{}.Split(sampleBits), samplesAtOnce, func(cell kbucket.Prefix) {
		if ctx.Err() != nil {
			return
		}
		key := cell.Key(rand.New(rand.NewPCG(rand.Uint64(), 0)))
		w := overlay.Start(t.Servers, t.Servers.FindQuery(key))
		_ = w.Finish(ctx) // interrupted has the errors that matter
		target := kbucket.PositionOf(key)
		mu.Lock()
		defer mu.Unlock()
		d.add(&target, w.Answered())
	})
	if err := t.interrupted(ctx); err != nil {
		return 0, err
	} else if t.Serving.Load() {
		return d.size() + 1, nil
	}
	return d.size(), nil
}
