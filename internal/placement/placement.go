// Package placement decides where entries belong, and what repair should move.
// It does no I/O.
package placement

import (
	"bytes"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
)

// R is how many servers hold an entry: those closest to its key.
const R = 8

// maxDepth bounds a ring at 2^maxDepth segments. Most have a few dozen.
const maxDepth = 12

// RingPrefix returns the region of the ring to which self belongs. A region
// splits when both its halves have R servers, so a key's holders are always in
// one ring.
func RingPrefix(self *kbucket.Position, others []*kbucket.Contact) kbucket.Prefix {
	var parting [kbucket.MaxPrefixBits + 1]int // how many leave our side at each bit
	for _, c := range others {
		parting[min(self.CommonBits(c.Position()), kbucket.MaxPrefixBits)]++
	}
	bits, ours := 0, len(others)+1
	for ; bits < kbucket.MaxPrefixBits && parting[bits] >= R && ours-parting[bits] >= R; bits++ {
		ours -= parting[bits]
	}
	return self.Prefix(bits)
}

// Inside returns the servers in a region, once each and in order of position.
func Inside(region kbucket.Prefix, servers ...*kbucket.Contact) []*kbucket.Contact {
	inside := make([]*kbucket.Contact, 0, 2*R) // most of a table is outside
	for _, c := range servers {
		if region.Contains(c.Position()) {
			inside = append(inside, c)
		}
	}
	slices.SortStableFunc(inside, func(a, b *kbucket.Contact) int { return bytes.Compare(a.Position()[:], b.Position()[:]) })
	return slices.CompactFunc(inside, func(a, b *kbucket.Contact) bool { return a.ID() == b.ID() })
}

// Segment is a range of keys with the same holders.
type Segment struct {
	Range kbucket.Prefix
	// Holders are indexes into Members. Where two servers lie too close for a
	// segment to part their keys, both are listed, so there are more than R.
	Holders []int
}

func (s Segment) exact() bool { return len(s.Holders) <= R }

// Placement is who holds what in one region. It never changes.
type Placement struct {
	Region   kbucket.Prefix
	Members  []*kbucket.Contact // in order of position
	Segments []Segment          // in order; together they make up Region
}

// New places a region's keys on those of the servers that lie in it.
func New(region kbucket.Prefix, servers ...*kbucket.Contact) *Placement {
	p := &Placement{Region: region, Members: Inside(region, servers...)}
	all := make([]int, len(p.Members))
	for i := range all {
		all[i] = i
	}
	p.divide(region, nil, all)
	return p
}

// divide fills the places that the sure holders leave, from contenders whose
// positions agree up to r's length. At each bit, all on the key's side are
// closer than any on the other.
func (p *Placement) divide(r kbucket.Prefix, sure, contenders []int) {
	if len(sure)+len(contenders) <= R || r.Len() >= min(p.Region.Len()+maxDepth, kbucket.MaxPrefixBits) {
		p.Segments = append(p.Segments, Segment{r, slices.Concat(sure, contenders)})
		return
	}
	var sides [2][]int
	for _, i := range contenders {
		bit := p.Members[i].Position().Bit(r.Len())
		sides[bit] = append(sides[bit], i)
	}
	for bit, half := range r.Split(1) {
		if near := sides[bit]; len(sure)+len(near) >= R {
			p.divide(half, sure, near)
		} else {
			p.divide(half, slices.Concat(sure, near), sides[1-bit])
		}
	}
}

// Index returns a server's place in Members, or -1.
func (p *Placement) Index(id peer.ID) int {
	return slices.IndexFunc(p.Members, func(c *kbucket.Contact) bool { return c.ID() == id })
}

// Holds reports whether a member is one of the R closest to a key of the region.
func (p *Placement) Holds(member int, key *kbucket.Position) bool {
	closer := 0
	for _, c := range p.Members {
		if key.Compare(c.Position(), p.Members[member].Position()) < 0 {
			closer++
		}
	}
	return closer < R && p.Region.Contains(key)
}

// Shared returns the ranges in which both members hold keys. They may be the same.
func (p *Placement) Shared(a, b int) []kbucket.Prefix {
	var ranges []kbucket.Prefix
	for _, s := range p.Segments {
		if slices.Contains(s.Holders, a) && slices.Contains(s.Holders, b) {
			ranges = appendRange(ranges, s.Range)
		}
	}
	return ranges
}

// Foreign returns the ranges, in the whole keyspace, that have keys which a
// member does not hold.
func (p *Placement) Foreign(member int) []kbucket.Prefix {
	var ranges []kbucket.Prefix
	first := p.Region.First()
	for bit := range p.Region.Len() {
		ranges = append(ranges, first.Prefix(bit).Split(1)[1-first.Bit(bit)])
	}
	for _, s := range p.Segments {
		if !s.exact() || !slices.Contains(s.Holders, member) {
			ranges = appendRange(ranges, s.Range)
		}
	}
	return ranges
}

// appendRange joins two halves into their whole.
func appendRange(ranges []kbucket.Prefix, r kbucket.Prefix) []kbucket.Prefix {
	first := r.First()
	for len(ranges) > 0 && r.Len() > 0 && ranges[len(ranges)-1] == first.Prefix(r.Len() - 1).Split(1)[0] {
		ranges, r = ranges[:len(ranges)-1], first.Prefix(r.Len()-1)
	}
	return append(ranges, r)
}
