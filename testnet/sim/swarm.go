package sim

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sort"
	"time"

	p2p "github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
)

// swarm is all the state of a run. One goroutine uses it.
type swarm struct {
	clock
	config Config
	// Each source of chance has a stream of its own, so that runs which differ in one
	// parameter have the same peers, keys and faults as far as they can.
	identities, workload, faults, losses, draws *rand.Rand

	peers    []*peer                   // by number, with those that have crashed
	founders map[kbucket.Prefix]census // by region
	ready    census                    // those that are alive and have joined

	placements map[ringName]*placement.Placement

	copies    map[key]int // on live peers
	written   []key       // acknowledged
	preloaded []key
	waiting   int // operations that have not ended

	requests  Requests
	elections struct{ won, tokens int }
	transfers int
}

func newSwarm(config Config) *swarm {
	s := &swarm{clock: newClock(), config: config, copies: map[key]int{}, founders: map[kbucket.Prefix]census{}, placements: map[ringName]*placement.Placement{}}
	seeds := rand.New(rand.NewPCG(config.Seed, 0))
	for _, stream := range []**rand.Rand{&s.identities, &s.workload, &s.faults, &s.losses, &s.draws} {
		*stream = rand.New(rand.NewPCG(seeds.Uint64(), seeds.Uint64()))
	}
	return s
}

// newPeer returns a peer that knows nobody. Its id starts with its number, and its
// address is in a network of its own, so that no limit on diversity applies.
func (s *swarm) newPeer() *peer {
	const port, firstNetwork = 4001, 0x2400_0000
	number := uint32(len(s.peers))
	id := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, number), s.identities.Uint64())
	ip := [16]byte{15: 1}
	binary.BigEndian.PutUint32(ip[:], firstNetwork+number)
	addr := kbucket.AppendEndpoint(nil, netip.AddrPortFrom(netip.AddrFrom16(ip), port))
	p := &peer{swarm: s, number: int32(number), contact: kbucket.NewRawContact(p2p.ID(id), [][]byte{addr}, true), remoteness: s.identities.Float64()}
	p.process = &process{table: kbucket.New(p.position(), kbucket.Config{SpareBytes: s.config.SpareBytes})}
	s.peers = append(s.peers, p)
	return p
}

func (s *swarm) peerWith(id p2p.ID) *peer { return s.peers[binary.BigEndian.Uint32([]byte(id[:4]))] }

func (s *swarm) peerOf(c *kbucket.Contact) *peer { return s.peerWith(c.ID()) }

func (s *swarm) roundTrip(a, b *peer) time.Duration {
	if a == b {
		return 0
	}
	return s.config.link().RoundTrip(a.remoteness, b.remoteness)
}

func (s *swarm) anyReady() *peer { return s.ready[s.draws.IntN(len(s.ready))] }

// somewhereIn draws a position. A real node must search for a key that hashes to one.
func (s *swarm) somewhereIn(region kbucket.Prefix) *kbucket.Position {
	return new(region.Nearest(key(s.draws.Uint64()).position()))
}

// holders returns the peers that should hold a key, nearest first.
func (s *swarm) holders(k key) []*peer {
	target, near := k.position(), s.ready
	for bit := 0; bit < kbucket.MaxPrefixBits; bit++ {
		half := near.halves(bit)[target.Bit(bit)]
		if len(half) < placement.R {
			break
		}
		near = half
	}
	near = slices.Clone(near)
	slices.SortFunc(near, func(a, b *peer) int { return target.Compare(a.position(), b.position()) })
	return near[:min(len(near), placement.R)]
}

// census lists peers in order of position. No peer sees it: it is what their tables
// and stores are first filled from, and what they are judged by.
type census []*peer

func byPosition(a, b *peer) int { return new(kbucket.Position).Compare(a.position(), b.position()) }

func (c *census) add(p *peer) {
	i, _ := slices.BinarySearchFunc(*c, p, byPosition)
	*c = slices.Insert(*c, i, p)
}

func (c *census) remove(p *peer) {
	if i, found := slices.BinarySearchFunc(*c, p, byPosition); found {
		*c = slices.Delete(*c, i, i+1)
	}
}

// halves parts peers that agree on all earlier bits by the given one.
func (c census) halves(bit int) [2]census {
	ones := sort.Search(len(c), func(i int) bool { return c[i].position().Bit(bit) == 1 })
	return [2]census{c[:ones], c[ones:]}
}
