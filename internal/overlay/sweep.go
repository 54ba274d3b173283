package overlay

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
)

const (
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
	lookups = cover([]kbucket.Prefix{{}}, atOnce, func(region kbucket.Prefix) []kbucket.Prefix {
		if !task.Sleep(ctx, pause) {
			return nil
		}
		query := o.scoutQuery(region.Key(rand.New(rand.NewPCG(rand.Uint64(), 0))))
		query.Paths = NoPaths
		if w := Start(o, query); w.Finish(ctx) == nil {
			return w.Unseen(region, min(int(math.Ceil(math.Log2(o.SwarmSize())))+sweepSlack, maxSweepBits))
		}
		return nil
	})
	err = o.interrupted(ctx)
	o.swept.Store(err == nil)
	return lookups, err
}

// cover looks into some regions, and then into the parts that each look has left
// unseen. It returns how many looks that took.
func cover(regions []kbucket.Prefix, atOnce int, look func(kbucket.Prefix) (unseen []kbucket.Prefix)) (looks int) {
	for len(regions) > 0 {
		looks += len(regions)
		regions = slices.Concat(task.Map(regions, atOnce, look)...)
	}
	return looks
}

// scoutQuery is for a lookup that hears of the K peers closest to key, and asks few of them.
func (o *Overlay) scoutQuery(key string) Query[[]*kbucket.Contact] {
	query := o.FindQuery(key)
	query.Width = lookup.ScoutWidth
	return query
}
