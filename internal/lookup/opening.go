package lookup

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringkad/ringkad/kbucket"
)

const (
	// nearMargin allows for the error in a table's estimate of the swarm's size.
	nearMargin = 1.25
	// minOpening makes it likely that one of the first asked is alive, and quick.
	minOpening = 8
	maxScouts  = 3
	// bitsPerHop is about how much closer to the target one reply leads.
	bitsPerHop = 4
	// Among peers this close, a second round of requests now and then costs less
	// than asking all of them every time.
	nearby = 20 * time.Millisecond
)

// Outlook is what a node knows as it starts a lookup.
type Outlook struct {
	SwarmSize float64
	// Whole says that the seeds come from a table of the whole swarm.
	Whole bool
	// Most bounds the first requests of a search that any one reply may end. Zero
	// means no bound.
	Most int
	// Majority says that more than half of the front is probably enough.
	Majority bool
	// Delay returns how long a peer will probably take to answer, or zero if
	// there is no telling.
	Delay func(*kbucket.Contact) time.Duration
	// Roots, if set, returns the Paths closest members, from which disjoint paths start.
	Roots func() []*kbucket.Contact
	// Wary follows each path to its end, however plausible the peers on the way.
	Wary bool
}

// Open decides whom a new lookup asks until its first reply. Seeds that lie as
// close together as the swarm's peers do are probably the result, and are all
// asked. Of sparser ones only the best are, with a few scouts: peers that are a
// little farther from the target, but connected or near in time.
func (l *Lookup) Open(outlook Outlook) {
	target, width := &l.config.Target, l.config.Width
	if l.branch(outlook); outlook.Majority && l.holdBack(outlook.Delay) {
		return
	}
	radius, near := nearMargin*float64(width)/outlook.SwarmSize, 0
	for near < len(l.candidates) && target.Distance(l.candidates[near].Contact.Position()) <= radius {
		near++
	}
	if l.covered = outlook.Whole || near >= width; l.covered {
		l.opening = min(width+l.config.Reserve, cmp.Or(outlook.Most, maxRequests))
		return
	}
	l.opening = min(max(near, minOpening), width, cmp.Or(outlook.Most, width))
	if l.opening >= len(l.candidates) {
		return
	}
	var offers []offer
	bits := func(c *Candidate) int { return target.CommonBits(c.Contact.Position()) }
	quickest := outlook.Delay(l.candidates[0].Contact)
	for _, c := range l.candidates[1:l.opening] {
		quickest = min(quickest, outlook.Delay(c.Contact))
	}
	for _, c := range l.candidates[l.opening:] {
		short := time.Duration(bits(l.candidates[l.opening/2]) - bits(c))
		if short >= bitsPerHop {
			break
		}
		if cost := outlook.Delay(c.Contact) + short*quickest/bitsPerHop; cost < quickest {
			offers = append(offers, offer{c, cost})
		}
	}
	for _, o := range cheapestFirst(offers)[:min(len(offers), maxScouts)] {
		l.scouts = append(l.scouts, o.candidate)
	}
}

// holdBack keeps all but the quickest majority of a nearby front in reserve, until
// one of those is late or all have answered.
func (l *Lookup) holdBack(delay func(*kbucket.Contact) time.Duration) bool {
	var offers []offer
	for _, c := range l.Front() {
		o := offer{c, delay(c.Contact)}
		if o.cost == 0 || o.cost > nearby {
			return false
		}
		offers = append(offers, o)
	}
	for _, o := range cheapestFirst(offers)[len(offers)/2+1:] {
		o.candidate.held = true
	}
	l.holding = true
	return true
}

type offer struct {
	candidate *Candidate
	cost      time.Duration
}

func cheapestFirst(offers []offer) []offer {
	slices.SortStableFunc(offers, func(a, b offer) int { return cmp.Compare(a.cost, b.cost) })
	return offers
}

// seenBits returns the length of the target's widest region that the lookup has seen
// whole. Replies name K, so it has seen all that are closer than the Kth.
func (l *Lookup) seenBits() int {
	if len(l.candidates) < kbucket.K {
		return 0
	}
	return l.config.Target.CommonBits(l.candidates[kbucket.K-1].Contact.Position()) + 1
}

// Unseen returns the parts of a region of which a lookup inside it may have
// missed peers. No part is longer than maxBits.
func (l *Lookup) Unseen(region kbucket.Prefix, maxBits int) (parts []kbucket.Prefix) {
	for bits := region.Len() + 1; bits <= min(l.seenBits(), maxBits); bits++ {
		parts = append(parts, l.config.Target.Prefix(bits).Sibling())
	}
	return parts
}
