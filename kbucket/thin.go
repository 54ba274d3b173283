package kbucket

import (
	"slices"

	asnutil "github.com/libp2p/go-libp2p-asn-util"
	"github.com/libp2p/go-libp2p/core/peer"
)

// Thin applies the public IPFS swarm's diversity limit to the peers of one reply,
// in place. Once three have an address in a subnet, later ones lose theirs in it,
// and those left with none are dropped. The sought peer loses nothing.
func Thin(contacts []*Contact, sought peer.ID) []*Contact {
	taken := make([]Subnet, 0, 2*K) // each subnet once for every peer that is in it
	thinned := contacts[:0]
	for _, c := range contacts {
		earlier := taken
		full := func(g Subnet) bool { return c.id != sought && occurrences(earlier, g) >= subnetPerTable }
		whole := true
		for raw := range c.RawAddrs() {
			if g := replySubnet(raw); full(g) {
				whole = false
			} else if g != NoSubnet && !slices.Contains(taken[len(earlier):], g) {
				taken = append(taken, g)
			}
		}
		if !whole {
			c = c.Without(func(raw []byte) bool { return full(replySubnet(raw)) })
		}
		if whole || c.Dialable() {
			thinned = append(thinned, c)
		}
	}
	return thinned
}

func occurrences(subnets []Subnet, g Subnet) (n int) {
	for _, other := range subnets {
		if other == g {
			n++
		}
	}
	return n
}

// replySubnet goes by autonomous system for IPv6, as the peers that judge our
// replies do. All unknown systems count as one.
func replySubnet(raw []byte) Subnet {
	const firstSystem = 1 << 16 // above every IPv4 subnet
	ip, _ := IPOf(raw)
	g := SubnetOf(ip)
	if g != NoSubnet && ip.Unmap().Is6() {
		return firstSystem + Subnet(asnutil.AsnForIPv6(ip.AsSlice()))
	}
	return g
}
