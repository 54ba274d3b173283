package kbucket

import (
	"cmp"
	"slices"
	"time"
)

const (
	// RefreshInterval is how long a bucket may go without a lookup.
	RefreshInterval = 10 * time.Minute

	// maxSilence is how long a member may go unheard. It is past
	// RefreshInterval, so that refreshes spare most probes.
	maxSilence = 15 * time.Minute

	// A lost contact is tried again after firstRetry, then at doubling
	// intervals of up to 8 minutes, for a day: that is what heals a partition.
	firstRetry   = 30 * time.Second
	maxDoublings = 4
	maxRetries   = 180
	// retriesAtOnce keeps churn, where the lost are many and dead, from costing
	// more than the odd dial.
	retriesAtOnce = 2

	// maxRefreshDepth bounds the search for a key in a bucket to about 2^17
	// hashes. It covers swarms of a million peers.
	maxRefreshDepth = 16
)

// DueForProbe returns the contacts to check: members that have been silent
// for long, and the few lost contacts, of those whose place is still free, that
// were tried longest ago.
func (t *Table) DueForProbe(now time.Time) []*Contact {
	var due []*Contact
	var lost []slot
	for _, b := range t.buckets {
		for _, s := range b.members {
			if s.idle(now) >= maxSilence {
				due = append(due, s.contact)
			}
		}
		for i := 0; len(b.members) < K && i < len(b.spares); i++ {
			if s := b.spares[i]; s.lost() && s.failures <= maxRetries && s.idle(now) >= firstRetry<<min(s.failures-1, maxDoublings) {
				lost = append(lost, s)
			}
		}
	}
	slices.SortFunc(lost, func(a, b slot) int { return cmp.Compare(a.at, b.at) })
	for _, s := range lost[:min(len(lost), retriesAtOnce)] {
		due = append(due, s.contact)
	}
	return due
}

// Looked records that a whole lookup for target ended, which refreshed the
// bucket that holds target.
func (t *Table) Looked(target *Position, now time.Time) {
	if i := t.self.CommonBits(target); i < len(t.buckets) {
		t.buckets[i].looked = now.UnixNano()
	}
}

// Unrefreshed returns the buckets that, since the given time, have had neither
// a lookup nor word from K members, or whose sample of the swarm's size is old. It
// leaves out those that a lookup of the table's own position covers whole.
func (t *Table) Unrefreshed(since time.Time) []int {
	neighbours := t.Closest(&t.self, K)
	if len(neighbours) < K {
		return nil
	}
	var due []int
	for i := range min(t.self.CommonBits(&neighbours[K-1].position), maxRefreshDepth) + 1 {
		b := &t.buckets[i]
		silent := len(b.members) < K || slices.ContainsFunc(b.members, func(s slot) bool { return s.at <= since.UnixNano() })
		if silent && b.looked <= since.UnixNano() || b.sampled <= since.Add(-sampleEvery).UnixNano() {
			due = append(due, i)
		}
	}
	return due
}
