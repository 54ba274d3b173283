package replica

import "github.com/ringkad/ringkad/kbucket"

// region is the part of the keyspace in which a server is one of the R
// closest, as far as it knows the others.
//
// A peer whose position first differs from ours at bit i is closer to a key
// exactly when the key differs from ours at bit i too. So our rank for a key is
// a sum of bucket sizes, and needs no sorting.
type region struct {
	self    *kbucket.Position
	buckets []int // how many servers first differ from us at each bit
}

func newRegion(self *kbucket.Position, others []*kbucket.Contact) region {
	g := region{self: self}
	for _, c := range others {
		i := self.CommonBits(c.Position())
		for len(g.buckets) <= i {
			g.buckets = append(g.buckets, 0)
		}
		g.buckets[i]++
	}
	return g
}

// closer counts the servers that beat us for every key that starts with the
// first bits of p.
func (g region) closer(p *kbucket.Position, bits int) int {
	n := 0
	for i, size := range g.buckets[:min(bits, len(g.buckets))] {
		if p.Bit(i) != g.self.Bit(i) {
			n += size
		}
	}
	return n
}

func (g region) holds(p *kbucket.Position) bool { return g.closer(p, kbucket.PositionBits) < R }

func (g region) overlaps(r kbucket.Prefix) bool {
	first := r.First()
	return g.closer(&first, r.Len()) < R
}

// root returns the longest prefix that holds the whole region.
func (g region) root() kbucket.Prefix {
	bits := 0
	for bits < min(len(g.buckets), kbucket.MaxPrefixBits) && g.buckets[bits] >= R {
		bits++
	}
	return g.self.Prefix(bits)
}

// neighbour reports whether another server would hold some key of the region
// if we were not there.
func (g region) neighbour(p *kbucket.Position) bool {
	i, deeper := g.self.CommonBits(p), 0
	for _, size := range g.buckets[i+1:] {
		deeper += size
	}
	return deeper < R || g.buckets[i] < R
}
