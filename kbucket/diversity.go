package kbucket

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
)

// The limits of the public IPFS swarm on members from one network.
const (
	subnetPerBucket = 2
	subnetPerTable  = 3
)

// diverseFrom is how many subnets a table must have for a run of peers from one
// to stand out. Below that the swarm may well live in a few data centres.
const diverseFrom = K

// Subnet names a block of public addresses that one operator can plausibly hold.
type Subnet uint32

const (
	// NoSubnet has loopback and private addresses, and no limits.
	NoSubnet Subnet = 0
	// Unlocated has the peers that answered from we know not where.
	Unlocated Subnet = 1
)

// SubnetOf returns an IPv4 /16, a whole /8 where one company owns it, or an
// IPv6 /32, the usual allocation to a provider.
func SubnetOf(ip netip.Addr) Subnet {
	ip = ip.Unmap()
	if !ip.IsGlobalUnicast() || ip.IsPrivate() {
		return NoSubnet
	}
	b := ip.AsSlice()
	switch {
	case ip.Is6():
		return Subnet(binary.BigEndian.Uint32(b)) // in 2000::/3, so above every IPv4 subnet
	case slices.Contains([]byte{12, 17, 19, 38, 48, 53, 56, 73}, b[0]):
		return Subnet(b[0]) << 8
	default:
		return Subnet(binary.BigEndian.Uint16(b))
	}
}

// crowded reports whether one more member from g in b would pass a limit,
// not counting the given number of g's present members in b.
func (t *Table) crowded(b *bucket, g Subnet, ignore int) bool {
	if g == NoSubnet {
		return false
	}
	inTable := 0
	for i := range t.buckets {
		inTable += t.buckets[i].membersIn(g)
	}
	return b.membersIn(g)-ignore >= subnetPerBucket || inTable-ignore >= subnetPerTable
}

// overrepresented returns the index of b's newest member whose subnet is past
// a limit, or -1.
func (t *Table) overrepresented(b *bucket) int {
	for i, s := range slices.Backward(b.members) {
		if t.crowded(b, s.subnet, 1) {
			return i
		}
	}
	return -1
}

func (b *bucket) membersIn(g Subnet) int {
	n := 0
	for i := range b.members {
		if b.members[i].subnet == g {
			n++
		}
	}
	return n
}

// Subnet returns where c claims to be, or NoSubnet if its addresses are in several.
// Anyone can add to those, so only an answer settles it.
func (c *Contact) Subnet() (sole Subnet) {
	for raw := range c.RawAddrs() {
		ip, _ := IPOf(raw)
		if g := SubnetOf(ip); sole == NoSubnet {
			sole = g
		} else if g != NoSubnet && g != sole {
			return NoSubnet
		}
	}
	return sole
}

// Diverse reports whether the members are from so many subnets that a set of peers
// can be held to a Mix. A flood cannot undo that, since it displaces nobody.
func (t *Table) Diverse() bool {
	found := make([]Subnet, 0, diverseFrom)
	for i := 0; t.located && i < len(t.buckets); i++ {
		for j := range t.buckets[i].members {
			if g := t.buckets[i].members[j].subnet; g != NoSubnet && !slices.Contains(found, g) {
				if found = append(found, g); len(found) == diverseFrom {
					return true
				}
			}
		}
	}
	return false
}

// Mix counts the peers around a key, nearest first, until enough are independent
// of each other. Those of a subnet that has more than its share do not count at all.
type Mix struct {
	lacking, share int
	subnets        []Subnet // of each peer so far
}

// NewMix returns a Mix that needs width peers. A subnet's share is 2 of 8, and 3 of 20.
func NewMix(width int) Mix { return Mix{lacking: width, share: max(2, width/6)} }

// Add takes the next peer's subnet, and reports whether that had room for it.
func (m *Mix) Add(g Subnet) bool {
	before := 0
	if g != NoSubnet {
		before, m.subnets = occurrences(m.subnets, g), append(m.subnets, g)
	}
	if before < m.share {
		m.lacking--
	} else if before == m.share {
		m.lacking += m.share
	}
	return before < m.share
}

// Bar has a subnet that no peer is from yet count as if it had more than its share.
func (m *Mix) Bar(g Subnet) {
	for occurrences(m.subnets, g) <= m.share {
		m.subnets = append(m.subnets, g)
	}
}

// Full reports whether enough peers count.
func (m *Mix) Full() bool { return m.lacking <= 0 }

// Reply returns the members to name to a peer that asks for target: the K nearest
// and, if a few subnets crowd those, up to K from others.
func (t *Table) Reply(target *Position, asker peer.ID) []*Contact {
	nearest := func(n int) []*Contact {
		found := slices.DeleteFunc(t.Closest(target, n+1), func(c *Contact) bool { return c.id == asker })
		return found[:min(n, len(found))]
	}
	reply, mix := nearest(K), NewMix(K)
	if len(reply) < K || !t.Diverse() {
		return reply
	}
	for _, c := range reply {
		mix.Add(t.Standing(&c.position).Subnet)
	}
	if mix.Full() {
		return reply
	}
	for _, c := range nearest(t.Len())[K:] {
		if !mix.Full() && len(reply) < 2*K && mix.Add(t.Standing(&c.position).Subnet) {
			reply = append(reply, c)
		}
	}
	return reply
}
