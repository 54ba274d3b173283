// Package fair shares out what a peer has little of. Nobody is limited while there
// is plenty, and nothing that was granted is ever taken back.
package fair

import (
	"net/netip"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// The last 1/reserve of a capacity is rationed.
	reserve = 4
	// A subnet gets 1/ration of what is left of that. After 32 have taken all they
	// can, a seventh of the reserve is still there for the next.
	ration = 16
	// One peer holds at most 1/peerShare of a pool.
	peerShare = 4
)

// Admits reports whether a subnet that holds some of what is used of a capacity
// may take n more.
func Admits(capacity, used, held, n int64) bool {
	free := capacity - used
	return n <= free && (free-n >= capacity/reserve || held <= free/ration)
}

// Party is a peer, and where it calls from.
type Party struct {
	Subnet kbucket.Subnet
	Peer   peer.ID
}

// PartyOf returns the party of a peer at an address.
func PartyOf(id peer.ID, ip netip.Addr) Party { return Party{protocol.SubnetOf(ip), id} }

// Shares counts who holds how much of a capacity. It keeps nothing for those who
// hold none, so the capacity bounds its size. It is not safe for concurrent use.
type Shares struct {
	capacity, used int64
	peers          map[peer.ID]int64
	subnets        map[kbucket.Subnet]int64
}

// NewShares returns a capacity of which nothing is taken.
func NewShares(capacity int) *Shares {
	return &Shares{capacity: int64(capacity), peers: map[peer.ID]int64{}, subnets: map[kbucket.Subnet]int64{}}
}

// admits takes a local peer for a subnet by itself.
func (s *Shares) admits(p Party, n int) bool {
	own := s.peers[p.Peer]
	held := own
	if p.Subnet != kbucket.NoSubnet {
		held = s.subnets[p.Subnet]
	}
	return own < s.capacity/peerShare && Admits(s.capacity, s.used, held, int64(n))
}

// Take gives p n more, if that is within its share, and reports which.
func (s *Shares) Take(p Party, n int) bool {
	if !s.admits(p, n) {
		return false
	}
	s.used += int64(n)
	if s.peers[p.Peer] += int64(n); p.Subnet != kbucket.NoSubnet {
		s.subnets[p.Subnet] += int64(n)
	}
	return true
}

// Return undoes Take.
func (s *Shares) Return(p Party, n int) {
	s.used -= int64(n)
	if Subtract(s.peers, p.Peer, int64(n)); p.Subnet != kbucket.NoSubnet {
		Subtract(s.subnets, p.Subnet, int64(n))
	}
}

// Subtract takes n from a count, and forgets one that is used up.
func Subtract[K comparable, N int | int64](held map[K]N, key K, n N) {
	if left := held[key] - n; left > 0 {
		held[key] = left
	} else {
		delete(held, key)
	}
}
