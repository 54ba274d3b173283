package scenario

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
	"github.com/ringkad/ringkad/testnet/history"
)

// simulated is real nodes in this process, on a simulated network.
type simulated struct {
	testnet.Fleet
	swarm     *testnet.Swarm
	publisher publisher

	mu sync.Mutex
	// closing has, for each killed peer, the end of its node.
	closing map[int]chan error
}

func newSimulated(ctx context.Context, config Config, seed uint64, p publisher) (*simulated, error) {
	// About as quick as loopback, so that a file means the same in both worlds.
	network := testnet.NewSimnet(testnet.Link{MinRTT: time.Millisecond, MaxRTT: 2 * time.Millisecond, Seed: seed})
	swarm, err := testnet.Start(ctx, testnet.Config{Network: network, Dir: config.Dir, Seed: seed, Adjust: config.Adjust})
	if err != nil {
		network.Close()
		return nil, err
	}
	return &simulated{Fleet: swarm.Fleet(), swarm: swarm, publisher: p, closing: map[int]chan error{}}, nil
}

func (s *simulated) up(ctx context.Context, peers int) error { return s.swarm.Add(ctx, peers) }

func (s *simulated) down(context.Context) (testnet.Peers, error) {
	defer s.swarm.Network().Close()
	return nil, errors.Join(s.closed(func(int) bool { return true }), s.swarm.Close())
}

// Kill is as sudden as that of a process. The nodes spend some more seconds on
// farewells that nobody hears.
func (s *simulated) Kill(_ context.Context, peers ...int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, i := range peers {
		s.swarm.Socket(i).SetDown(true)
		done := make(chan error, 1)
		s.closing[i] = done
		go func() { done <- s.swarm.Kill(i) }()
	}
	return nil
}

func (s *simulated) Start(ctx context.Context, peers ...int) error {
	if err := s.closed(func(i int) bool { return slices.Contains(peers, i) }); err != nil {
		return err
	}
	return s.Fleet.Start(ctx, peers...)
}

// closed waits until some of the killed peers have let go of their folders.
func (s *simulated) closed(wanted func(i int) bool) (err error) {
	var ends []chan error
	s.mu.Lock()
	for i, done := range s.closing {
		if wanted(i) {
			ends = append(ends, done)
			delete(s.closing, i)
		}
	}
	s.mu.Unlock()
	for _, done := range ends {
		err = errors.Join(err, <-done)
	}
	return err
}

func (s *simulated) socket() *testnet.Socket { return s.swarm.Network().Socket() }

func (s *simulated) usage(context.Context, int) map[Resource]int64 { return nil }

// on asks peer i, if it runs.
func on[T any](s *simulated, i int, ask func(*node.Node) (T, error)) (none T, _ error) {
	if n := s.swarm.Node(i); n != nil {
		return ask(n)
	}
	return none, node.ErrClosed
}

func (s *simulated) address(_ context.Context, i int) (peer.AddrInfo, error) {
	return on(s, i, func(n *node.Node) (peer.AddrInfo, error) { return n.AddrInfo(), nil })
}

func (s *simulated) ring(_ context.Context, i int) (node.Ring, error) {
	return on(s, i, func(n *node.Node) (node.Ring, error) { return n.Ring(), nil })
}

func (s *simulated) trace(ctx context.Context, i int, key string) (node.Trace, error) {
	return on(s, i, func(n *node.Node) (node.Trace, error) { return n.Trace(ctx, key, node.By(s.publisher.id)) })
}

func (s *simulated) do(ctx context.Context, i int, r request) (answer, error) {
	return on(s, i, func(n *node.Node) (answer, error) {
		options := []node.Option{node.As(s.publisher.key)}
		switch r.verb {
		case history.Get:
			entry, err := n.Lookup(ctx, r.key, node.By(s.publisher.id))
			return answer{entry.Value, entry.Sequence, entry.Stale}, err
		case history.Del:
			receipt, err := n.Delete(ctx, r.key, options...)
			return answer{sequence: receipt.Sequence}, err
		default:
			if r.ttl > 0 {
				options = append(options, node.TTL(r.ttl))
			}
			receipt, err := n.Publish(ctx, r.key, r.value, options...)
			return answer{sequence: receipt.Sequence}, err
		}
	})
}
