package replica

import (
	"fmt"
	"slices"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
)

func TestRegionAgreesWithSorting(t *testing.T) {
	for _, size := range []int{1, 8, 9, 10, 17, 40, 300} {
		var all []*kbucket.Contact
		for i := range size {
			all = append(all, kbucket.NewContact(peer.ID(fmt.Sprint(size, "/", i)), nil))
		}
		self := all[0]
		mine := newRegion(self.Position(), all[1:])
		for i := range 3000 {
			key := kbucket.PositionOf(fmt.Sprint(i))
			slices.SortFunc(all, func(a, b *kbucket.Contact) int { return key.Compare(a.Position(), b.Position()) })
			holds := slices.Index(all, self) < R
			if mine.holds(&key) != holds {
				t.Fatalf("%d servers, key %d: holds should be %v", size, i, holds)
			}
			if holds && (!mine.root().Contains(&key) || !mine.overlaps(key.Prefix(i%12))) {
				t.Fatalf("%d servers: key %d is held, but outside the region's ranges", size, i)
			}
			for _, other := range all[:min(size, R+1)] {
				if holds && other != self && !mine.neighbour(other.Position()) {
					t.Fatalf("%d servers: a former holder of key %d is no neighbour", size, i)
				}
			}
		}
	}
}
