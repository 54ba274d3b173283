package lookup

import (
	"bytes"
	"math"
	"slices"
	"sort"

	"github.com/ringkad/ringkad/kbucket"
)

// Atlas pools what lookups have shown of the swarm, so that neighbouring keys share
// them. The zero value knows nothing. It is not safe for concurrent use.
type Atlas struct {
	peers []*kbucket.Contact // in order of position
	// whole has the regions of which every peer is known.
	whole map[kbucket.Prefix]bool
	// looked has the keys that had a lookup of their own.
	looked map[kbucket.Prefix]bool
}

// Size returns how many items the atlas holds.
func (a *Atlas) Size() int { return len(a.peers) + len(a.whole) + len(a.looked) }

func (a *Atlas) find(c *kbucket.Contact) (int, bool) {
	return slices.BinarySearchFunc(a.peers, c, func(a, b *kbucket.Contact) int { return bytes.Compare(a.Position()[:], b.Position()[:]) })
}

// Add enters peers, or their further addresses.
func (a *Atlas) Add(peers ...*kbucket.Contact) {
	for _, c := range peers {
		if i, known := a.find(c); known {
			a.peers[i] = a.peers[i].Merge(c)
		} else {
			a.peers = slices.Insert(a.peers, i, c)
		}
	}
}

// Drop removes a peer.
func (a *Atlas) Drop(c *kbucket.Contact) {
	if i, known := a.find(c); known {
		a.peers = slices.Delete(a.peers, i, i+1)
	}
}

// Chart enters what a lookup that is done has seen.
func (a *Atlas) Chart(l *Lookup) {
	if a.whole == nil {
		a.whole, a.looked = map[kbucket.Prefix]bool{}, map[kbucket.Prefix]bool{}
	}
	for _, c := range l.candidates {
		a.Add(c.Contact) // the silent too, or the region would not be whole when they are back
	}
	target := &l.config.Target
	a.looked[target.Prefix(kbucket.MaxPrefixBits)] = true
	region := target.Prefix(min(l.seenBits(), kbucket.MaxPrefixBits))
	for a.whole[region] = true; region.Len() > 0 && a.whole[region.Sibling()]; a.whole[region] = true {
		region = target.Prefix(region.Len() - 1)
	}
}

// covers reports whether every peer is known that shares so many bits with key.
func (a *Atlas) covers(key *kbucket.Position, bits int) bool {
	for length := range min(bits, kbucket.MaxPrefixBits) + 1 {
		if a.whole[key.Prefix(length)] {
			return true
		}
	}
	return false
}

// Closest returns the n known peers nearest to key, nearest first, but for those to skip.
func (a *Atlas) Closest(key *kbucket.Position, n int, skip func(*kbucket.Contact) bool) []*kbucket.Contact {
	found := make([]*kbucket.Contact, 0, n)
	var descend func(peers []*kbucket.Contact, bit int)
	descend = func(peers []*kbucket.Contact, bit int) {
		if len(peers) == 0 || len(found) == n {
			return
		} else if len(peers) == 1 {
			if !skip(peers[0]) {
				found = append(found, peers[0])
			}
			return
		}
		ones := sort.Search(len(peers), func(i int) bool { return peers[i].Position().Bit(bit) == 1 })
		halves := [2][]*kbucket.Contact{peers[:ones], peers[ones:]}
		descend(halves[key.Bit(bit)], bit+1)
		descend(halves[1-key.Bit(bit)], bit+1)
	}
	descend(a.peers, 0)
	return found
}

// Explore returns which of the keys to look up next, if the width closest peers of
// some are in doubt. It picks keys that lie too far apart to share a lookup.
func (a *Atlas) Explore(keys []kbucket.Position, width int, swarmSize float64) []int {
	bits := max(0, int(math.Ceil(math.Log2(max(swarmSize, 1)/kbucket.K))))
	pick := func(doubtful func(*kbucket.Position) bool) (picked []int) {
		taken := map[kbucket.Prefix]bool{}
		for i := range keys {
			key := &keys[i]
			if region := key.Prefix(bits); !taken[region] && !a.looked[key.Prefix(kbucket.MaxPrefixBits)] && doubtful(key) {
				taken[region], picked = true, append(picked, i)
			}
		}
		return picked
	}
	// A lookup in the unknown helps the keys around it too, so those go first.
	if picked := pick(func(key *kbucket.Position) bool { return !a.covers(key, kbucket.MaxPrefixBits) }); len(picked) > 0 || a.whole[kbucket.Prefix{}] {
		return picked
	}
	return pick(func(key *kbucket.Position) bool {
		closest := a.Closest(key, width, func(*kbucket.Contact) bool { return false })
		return len(closest) < width || !a.covers(key, key.CommonBits(closest[width-1].Position()))
	})
}
