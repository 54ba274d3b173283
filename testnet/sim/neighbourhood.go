package sim

import (
	"slices"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// neighbourhood is what a peer's table says of its ring. A real node works it out
// whenever it needs it, which here would be half of a run.
type neighbourhood struct {
	alive   []*kbucket.Contact // every contact that answered its last request
	region  kbucket.Prefix
	members []*kbucket.Contact // of the region, with the peer itself
}

func (p *peer) neighbourhood() *neighbourhood {
	for p.around == nil {
		alive := p.aliveContacts()
		// A member accepts a view that is one bit wider than it expects.
		if region := placement.RingPrefix(p.position(), alive); !p.fillFrom(max(region.Len()-1, 0)) {
			p.around = &neighbourhood{alive, region, placement.Inside(region, append(placement.Inside(region, alive...), p.contact)...)}
		}
	}
	return p.around
}

// lacks reports whether a live contact belongs in the ring, and is not listed.
func (n *neighbourhood) lacks(c *kbucket.Contact) bool {
	return n != nil && n.region.Contains(c.Position()) && !slices.Contains(n.members, c)
}

// ringName tells placements apart.
type ringName struct {
	region kbucket.Prefix
	roster uint64
}

// placement returns who holds what in the peer's ring, and its own place there.
// Members that agree share one.
func (p *peer) placement() (_ *placement.Placement, self int) {
	s, n := p.swarm, p.neighbourhood()
	name := ringName{n.region, protocol.RosterHash(n.members)}
	if s.placements[name] == nil {
		if len(s.placements) > s.config.Peers/placement.R { // more than there are rings
			clear(s.placements)
		}
		s.placements[name] = placement.New(n.region, n.members...)
	}
	return s.placements[name], slices.Index(n.members, p.contact)
}
