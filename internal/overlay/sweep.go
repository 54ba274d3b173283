package overlay

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
)

const (
	// sweepWidth is how many peers around each key must say whom they know.
	sweepWidth   = 3
	sweepsAtOnce = 8
	// sweepPeriod has two sweeps fit in the life of a spare.
	sweepPeriod = kbucket.SpareLife / 3

	// A region is cut until it holds about a quarter of K peers at the most, so
	// invented peers cannot make a sweep endless.
	sweepSlack = -2
	// maxSweepBits covers half a million peers.
	maxSweepBits = 16
)

// Sweep learns of every server in the swarm, by one narrow lookup in each region
// of about K peers. It never connects to most of them. It returns how many
// lookups that took.
func (o *Overlay) Sweep(ctx context.Context) (lookups int, err error) {
	return o.sweep(ctx, sweepsAtOnce, 0)
}

// KeepSwept repeats a sweep that took so many lookups until ctx ends, spread
// evenly over time.
func (o *Overlay) KeepSwept(ctx context.Context, lookups int) {
	for err := error(nil); err == nil; {
		lookups, err = o.sweep(ctx, 1, sweepPeriod/time.Duration(max(lookups, kbucket.K)))
	}
}

func (o *Overlay) sweep(ctx context.Context, atOnce int, pause time.Duration) (lookups int, err error) {
	var mu sync.Mutex
	for regions := []kbucket.Prefix{{}}; len(regions) > 0 && err == nil; {
		maxBits := min(int(math.Ceil(math.Log2(o.SwarmSize())))+sweepSlack, maxSweepBits)
		wave := regions
		regions, lookups = nil, lookups+len(wave)
		task.Each(wave, atOnce, func(region kbucket.Prefix) {
			if !task.Sleep(ctx, pause) {
				return
			}
			w := o.scout(region.Key(rand.New(rand.NewPCG(rand.Uint64(), 0))))
			if w.Finish(ctx) == nil {
				mu.Lock()
				defer mu.Unlock()
				regions = append(regions, w.Unseen(region, maxBits)...)
			}
		})
		err = cmp.Or(ctx.Err(), context.Cause(o.tasks.Context()))
	}
	o.swept.Store(err == nil)
	return lookups, err
}

// scout starts a lookup that hears of the K peers closest to key, and asks few of them.
func (o *Overlay) scout(key string) *Walk[[]*kbucket.Contact] {
	query := o.FindQuery(key)
	query.Width = sweepWidth
	return Start(o, query)
}
