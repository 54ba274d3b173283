package overlay

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/kbucket"
)

// guard needs the lock.
func (o *Overlay) guard() lookup.Guard {
	if !o.refreshed.Load() {
		return lookup.Guard{}
	}
	return lookup.GuardOf(o.table)
}

// Doubt reports whether a key's closest peers, nearest first, may be one attacker's.
type Doubt func(key *kbucket.Position, closest []*kbucket.Contact) bool

// Doubt returns the test by which walks widen, for many keys.
func (o *Overlay) Doubt() Doubt {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.doubt(o.guard())
}

// WaryDoubt is Doubt for deleting.
func (o *Overlay) WaryDoubt() Doubt {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.doubt(lookup.WaryGuardOf(o.table))
}

func (o *Overlay) doubt(guard lookup.Guard) Doubt {
	subnet := func(c *kbucket.Contact) kbucket.Subnet {
		if known := o.table.Standing(c.Position()); known.Proven {
			return known.Subnet
		}
		return c.Subnet()
	}
	return func(key *kbucket.Position, closest []*kbucket.Contact) bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return guard.Doubts(key, closest, subnet, func() []*kbucket.Contact { return o.table.Seeds(key, kbucket.K, time.Now()) })
	}
}

// survey returns the peers in some parts of a region that a cluster of ids hides
// from lookups of its key. Keys in those parts are closer to them than to it.
func (o *Overlay) survey(ctx context.Context, parts []kbucket.Prefix, maxBits int) (found []*kbucket.Contact) {
	var mu sync.Mutex
	scouts := 0
	cover(parts, lookup.ScoutsPerSurvey, func(part kbucket.Prefix) []kbucket.Prefix {
		mu.Lock()
		scouts++
		spent := scouts > lookup.ScoutsPerSurvey
		mu.Unlock()
		if spent {
			return nil
		}
		query := o.scoutQuery(part.Key(rand.New(rand.NewPCG(rand.Uint64(), 0))))
		query.Paths, query.Budget = ToTheEnd, lookup.ScoutBudget
		w := Start(o, query)
		_ = w.Finish(ctx) // what it has heard is of use however it ended
		mu.Lock()
		defer mu.Unlock()
		found = append(found, w.Within(part)...)
		return w.Unseen(part, maxBits)
	})
	return found
}
