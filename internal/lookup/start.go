package lookup

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringkad/ringkad/kbucket"
)

// Seeds returns the contacts of a table from which a lookup starts. Spares start
// it near its target; members are there if those are stale.
func Seeds(table *kbucket.Table, target *kbucket.Position, now time.Time) []*kbucket.Contact {
	seeds := table.Seeds(target, 3*kbucket.K/2, now)
	return append(seeds, slices.DeleteFunc(table.Closest(target, 2*kbucket.K), func(c *kbucket.Contact) bool { return slices.Contains(seeds, c) })...)
}

// OwnDelay is Delay for the node itself: next to nothing, once there is a usual step.
func OwnDelay(step time.Duration) time.Duration { return min(step, 1) }

// Delay returns how long a peer will probably take to answer, given a usual step.
// Direct says that it needs no handshake first.
func Delay(peer kbucket.Standing, step time.Duration, direct bool) time.Duration {
	if step = cmp.Or(peer.LeastRTT, step); direct {
		return step
	}
	return 2 * step
}

// Plus returns p with an allowance added to each wait.
func (p Patience) Plus(extra time.Duration) Patience {
	return Patience{Slow: p.Slow + extra, GiveUp: p.GiveUp + extra, Timeout: p.Timeout + extra}
}
