// Package testnet runs swarms on one machine, for tests and for trying things
// out: Swarm in this process, on loopback or a simulated network, and Processes
// as real peers on loopback.
package testnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
)

const (
	// joinsAtOnce keeps a small machine's handshakes from timing out.
	joinsAtOnce = 16
	// bootstrapPeers leaves a newcomer a way in if one of them is killed meanwhile.
	bootstrapPeers = 3
)

// Config describes a swarm in this process.
type Config struct {
	Peers int
	// Network carries the swarm's packets. Nil is real UDP on loopback.
	Network *Simnet
	// Dir holds a data folder for each peer, named by its number. Empty keeps
	// data in memory, where a peer that stops loses it.
	Dir string
	// Seed decides the peers' identities.
	Seed uint64
	// Adjust, if set, may change the configuration of peer i before each start.
	Adjust func(i int, config *node.Config)
}

// Swarm is a set of nodes in this process, numbered from 0. Its methods are
// safe for concurrent use, on different peers.
type Swarm struct {
	config Config
	rules  atomic.Pointer[rules] // nil while there are no faults; stored under mu

	mu    sync.Mutex
	peers []*swarmPeer
}

type swarmPeer struct {
	key    crypto.PrivKey
	socket *Socket
	addr   netip.AddrPort // of its last start
	node   *node.Node     // nil while it is stopped
}

// Start returns once every peer of a new swarm is ready.
func Start(ctx context.Context, config Config) (*Swarm, error) {
	s := &Swarm{config: config}
	if err := s.Add(ctx, config.Peers); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Add starts n more peers, which join through a live one, and waits until they
// are ready.
func (s *Swarm) Add(ctx context.Context, n int) error {
	_, err := s.add(ctx, n)
	return err
}

func (s *Swarm) add(ctx context.Context, n int) (added []int, err error) {
	s.mu.Lock()
	for range n {
		i := len(s.peers)
		var seed [32]byte
		copy(seed[:], fmt.Sprint(s.config.Seed, i))
		key, _, _ := crypto.GenerateEd25519Key(rand.NewChaCha8(seed)) // that reader never fails
		socket := Loopback()
		if s.config.Network != nil {
			socket = s.config.Network.Socket()
		}
		socket.swarm, socket.peer = s, i
		s.peers, added = append(s.peers, &swarmPeer{key: key, socket: socket}), append(added, i)
	}
	s.mu.Unlock()
	joining := added
	if len(added) > 0 && len(s.Live()) == 0 {
		if err := s.Restart(ctx, added[0]); err != nil {
			return added, err
		}
		joining = added[1:]
	}
	through := s.bootstrap()
	return added, each(joining, joinsAtOnce, func(i int) error { return s.start(ctx, i, through) })
}

// Restart starts stopped peers again, with their identities, and waits until
// they are ready. With a Dir they rejoin through the contacts that they saved.
func (s *Swarm) Restart(ctx context.Context, peers ...int) error {
	var through []peer.AddrInfo
	if s.config.Dir == "" {
		through = s.bootstrap()
	}
	return each(peers, len(peers), func(i int) error { return s.start(ctx, i, through) })
}

func (s *Swarm) bootstrap() (through []peer.AddrInfo) {
	for _, n := range s.servers() {
		if len(through) < bootstrapPeers {
			through = append(through, n.AddrInfo())
		}
	}
	return through
}

func (s *Swarm) servers() (servers []*node.Node) {
	for _, i := range s.Faults().unlistedFirst(s.Live()) {
		if n := s.Node(i); n != nil && n.Status().Serving {
			servers = append(servers, n)
		}
	}
	return servers
}

func (s *Swarm) start(ctx context.Context, i int, through []peer.AddrInfo) error {
	p := s.peer(i)
	if p.node != nil {
		return errors.New("it is running")
	}
	config := node.Config{Mode: node.Server, Identity: p.key, Listen: p.socket.Listen(), ListenUDP: p.socket.ListenUDP, Bootstrap: through}
	if s.config.Dir != "" {
		config.DataDir = filepath.Join(s.config.Dir, strconv.Itoa(i))
	}
	if s.config.Adjust != nil {
		s.config.Adjust(i, &config)
	}
	p.socket.SetDown(false)
	n, err := node.New(ctx, config)
	if err != nil {
		return err
	}
	s.swap(i, n)
	return n.Ready(ctx)
}

// Stop ends peers in good order.
func (s *Swarm) Stop(peers ...int) error {
	return each(peers, len(peers), func(i int) error {
		if n := s.swap(i, nil); n != nil {
			return n.Close()
		}
		return nil
	})
}

// Kill ends peers without a word to the others, as a crash would.
func (s *Swarm) Kill(peers ...int) error {
	for _, i := range peers {
		s.Socket(i).SetDown(true)
	}
	return s.Stop(peers...)
}

// Faults returns those that are in force.
func (s *Swarm) Faults() Faults {
	if r := s.rules.Load(); r != nil {
		return r.Faults
	}
	return Faults{}
}

// SetFaults replaces the faults. On a Simnet they come on top of its Link.
func (s *Swarm) SetFaults(faults Faults) error {
	if err := cmp.Or(s.check(faults.named()), faults.Check()); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publish(faults)
	return nil
}

// bound notes where peer i is, which on loopback may change with each start.
func (s *Swarm) bound(i int, addr netip.AddrPort) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.peers[i].addr = addr
	s.publish(s.Faults())
}

func (s *Swarm) publish(faults Faults) {
	if faults.None() {
		s.rules.Store(nil)
		return
	}
	r := &rules{faults, map[netip.AddrPort]int{}}
	for i, p := range s.peers {
		r.Numbers[p.addr] = i
	}
	s.rules.Store(r)
}

func (s *Swarm) check(peers []int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, i := range peers {
		if i < 0 || i >= len(s.peers) {
			return fmt.Errorf("%w: the swarm has no peer %d", ErrNoSuchPeer, i)
		}
	}
	return nil
}

// Close stops every peer.
func (s *Swarm) Close() error { return s.Stop(s.Live()...) }

// Node returns peer i, or nil if it is stopped.
func (s *Swarm) Node(i int) *node.Node { return s.peer(i).node }

// Socket returns peer i's place on the network.
func (s *Swarm) Socket(i int) *Socket { return s.peer(i).socket }

// Network returns the simulated network, or nil on loopback.
func (s *Swarm) Network() *Simnet { return s.config.Network }

// Live returns the numbers of the running peers.
func (s *Swarm) Live() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	var live []int
	for i, p := range s.peers {
		if p.node != nil {
			live = append(live, i)
		}
	}
	return live
}

// Number returns which peer has the given id, running or not, or -1.
func (s *Swarm) Number(id peer.ID) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.IndexFunc(s.peers, func(p *swarmPeer) bool { return id.MatchesPrivateKey(p.key) })
}

func (s *Swarm) peer(i int) swarmPeer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *s.peers[i]
}

func (s *Swarm) swap(i int, n *node.Node) (old *node.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, s.peers[i].node = s.peers[i].node, n
	return old
}

// each runs f for the given peers, limit at a time, and names those that fail.
func each(peers []int, limit int, f func(i int) error) error {
	failures := make(chan error, len(peers))
	task.Each(peers, limit, func(i int) {
		if err := f(i); err != nil {
			failures <- fmt.Errorf("peer %d: %w", i, err)
		}
	})
	var errs []error
	for range len(failures) {
		errs = append(errs, <-failures)
	}
	return errors.Join(errs...)
}
