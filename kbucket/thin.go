package kbucket

import (
	"slices"

	asnutil "github.com/libp2p/go-libp2p-asn-util"
	"github.com/libp2p/go-libp2p/core/peer"
)

// Thin applies the public IPFS swarm's diversity limit to the peers of one reply,
// in place. Once three have an address in a group, later ones lose theirs in it,
// and those left with none are dropped. The sought peer loses nothing.
func Thin(contacts []*Contact, sought peer.ID) []*Contact {
	taken := make([]group, 0, 2*K) // each group once for every peer that is in it
	thinned := contacts[:0]
	for _, c := range contacts {
		earlier := taken
		full := func(g group) bool { return c.id != sought && occurrences(earlier, g) >= groupPerTable }
		whole := true
		for raw := range c.RawAddrs() {
			if g := replyGroup(raw); full(g) {
				whole = false
			} else if g != noGroup && !slices.Contains(taken[len(earlier):], g) {
				taken = append(taken, g)
			}
		}
		if !whole {
			c = c.Without(func(raw []byte) bool { return full(replyGroup(raw)) })
		}
		if whole || c.Dialable() {
			thinned = append(thinned, c)
		}
	}
	return thinned
}

func occurrences(groups []group, g group) (n int) {
	for _, other := range groups {
		if other == g {
			n++
		}
	}
	return n
}

// replyGroup goes by autonomous system for IPv6, as the peers that judge our
// replies do. All unknown systems are one group.
func replyGroup(raw []byte) group {
	const firstSystem = 1 << 16 // above every IPv4 group
	ip, _ := IPOf(raw)
	g := groupOf(ip)
	if g != noGroup && ip.Unmap().Is6() {
		return firstSystem + group(asnutil.AsnForIPv6(ip.AsSlice()))
	}
	return g
}
