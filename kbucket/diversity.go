package kbucket

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// The limits of the public IPFS swarm on members from one network.
const (
	groupPerBucket = 2
	groupPerTable  = 3
)

// group names a block of public addresses that one operator can plausibly
// hold. Loopback and private addresses are in noGroup, which has no limits.
type group uint32

const noGroup group = 0

// groupOf returns an IPv4 /16, a whole /8 where one company owns it, or an
// IPv6 /32, the usual allocation to a provider.
func groupOf(ip netip.Addr) group {
	ip = ip.Unmap()
	if !ip.IsGlobalUnicast() || ip.IsPrivate() {
		return noGroup
	}
	b := ip.AsSlice()
	switch {
	case ip.Is6():
		return group(binary.BigEndian.Uint32(b)) // in 2000::/3, so above every IPv4 group
	case slices.Contains([]byte{12, 17, 19, 38, 48, 53, 56, 73}, b[0]):
		return group(b[0]) << 8
	default:
		return group(binary.BigEndian.Uint16(b))
	}
}

// crowded reports whether one more member from g in b would pass a limit,
// not counting the given number of g's present members in b.
func (t *Table) crowded(b *bucket, g group, ignore int) bool {
	if g == noGroup {
		return false
	}
	inTable := 0
	for i := range t.buckets {
		inTable += t.buckets[i].membersIn(g)
	}
	return b.membersIn(g)-ignore >= groupPerBucket || inTable-ignore >= groupPerTable
}

// overrepresented returns the index of b's newest member whose group is past
// a limit, or -1.
func (t *Table) overrepresented(b *bucket) int {
	for i, s := range slices.Backward(b.members) {
		if t.crowded(b, s.group, 1) {
			return i
		}
	}
	return -1
}

func (b *bucket) membersIn(g group) int {
	n := 0
	for i := range b.members {
		if b.members[i].group == g {
			n++
		}
	}
	return n
}
