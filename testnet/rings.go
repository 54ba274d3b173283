package testnet

import (
	"fmt"
	"maps"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
)

// Rings returns each live server's ring, as it sees it.
func (s *Swarm) Rings() map[peer.ID]node.Ring {
	rings := map[peer.ID]node.Ring{}
	for _, n := range s.servers() {
		rings[n.ID()] = n.Ring()
	}
	return rings
}

// CheckRings takes what every live server of a swarm says of its ring. It
// returns an error unless they form the rings that their positions call for,
// and each ring agrees on its members and on one of them as coordinator.
func CheckRings(rings map[peer.ID]node.Ring) error {
	var all []*kbucket.Contact
	for _, id := range slices.Sorted(maps.Keys(rings)) {
		all = append(all, kbucket.NewContact(id, nil))
	}
	for i, c := range all {
		prefix, ring := placement.RingPrefix(c.Position(), slices.Delete(slices.Clone(all), i, i+1)), rings[c.ID()]
		var members []peer.ID
		for _, member := range placement.Inside(prefix, all...) {
			members = append(members, member.ID())
		}
		switch {
		case ring.Prefix != prefix.String():
			return fmt.Errorf("%s is in ring %q, not %q", c.ID(), ring.Prefix, prefix)
		case !slices.Equal(ring.Members, members):
			return fmt.Errorf("%s lists %d members of ring %q, not the %d that there are", c.ID(), len(ring.Members), prefix, len(members))
		case !slices.Contains(members, ring.Coordinator):
			return fmt.Errorf("%s knows of no live coordinator of ring %q", c.ID(), prefix)
		case ring.Coordinator != rings[members[0]].Coordinator || ring.Term != rings[members[0]].Term:
			return fmt.Errorf("ring %q disagrees about its coordinator", prefix)
		}
	}
	return nil
}
