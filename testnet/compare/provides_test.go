//go:build speed

package compare

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p"
	stock "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p-kad-dht/provider"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/multiformats/go-multihash"

	"github.com/ringkad/ringkad/node"
)

// announcer announces content, and returns how long that took.
type announcer func(*swarm, []cid.Cid) (*participant, time.Duration)

// TestProvides sets a batch beside stock's sweeping provider among 1,000 stock servers,
// in simulated time. Each side gets the same network and keys, one after the other.
func TestProvides(t *testing.T) {
	for _, keys := range []int{1000, 20_000} {
		t.Run(fmt.Sprint(keys), func(t *testing.T) {
			best := time.Hour
			for _, workers := range []int{4, 16, 64} { // its default, Kubo's, and more
				best = min(best, provideAll(t, fmt.Sprintf("stock, %d workers", workers), keys, sweeping(workers)))
			}
			gain := float64(best) / float64(provideAll(t, "ringkad", keys, batched))
			if fmt.Printf("%d keys: %.1fx stock at its best\n", keys, gain); gain < 2 {
				t.Fail()
			}
		})
	}
}

func provideAll(t *testing.T, name string, keys int, announce announcer) (took time.Duration) {
	const sample = 100
	synctest.Test(t, func(t *testing.T) {
		s, content := newWorld(t, usualLink()).stockSwarm(1000), make([]cid.Cid, keys)
		for i := range content {
			content[i] = s.content()
		}
		var client *participant
		client, took = announce(s, content)
		complete := 0.0
		for _, c := range content[:sample] {
			complete += s.share(string(c.Hash()), func(p *participant) bool { return s.lists(p, c, client.host.ID()) }) / sample
		}
		fmt.Printf("%d keys, %-18s %6.2f s, %7d requests, on %.3f of the 20 closest\n", keys, name+":", took.Seconds(), s.requests.Load(), complete)
		if name == "ringkad" && complete < 0.99 {
			t.Fail()
		}
	})
	return took
}

// batched is timed until every server has confirmed.
func batched(s *swarm, content []cid.Cid) (*participant, time.Duration) {
	client := ownHost(false)(s)
	ops := make([]node.Op, len(content))
	for i, c := range content {
		ops[i] = node.Op{Verb: node.Provide, CID: c}
	}
	s.requests.Store(0)
	start := time.Now()
	for r := range client.router.(*node.Node).Batch(s.t.Context(), slices.Values(ops)) { //nolint:forcetypeassert // a test
		s.ok(r.Err)
	}
	return client, time.Since(start)
}

// sweeping has no resource limits, and is timed until its last request arrives.
func sweeping(workers int) announcer {
	const poll, quiet = 10 * time.Millisecond, 15 * time.Second
	return func(s *swarm, content []cid.Cid) (*participant, time.Duration) {
		client := s.participant(s.net.AverageSocket(), []libp2p.Option{libp2p.ResourceManager(&network.NullResourceManager{})}, func(h host.Host) (router, error) {
			return stock.New(h, stock.Mode(stock.ModeClient))
		})
		s.joinStock(client, s.anyLive().info())
		sweeper, err := provider.New(
			provider.WithHost(client.host), provider.WithPeerID(client.host.ID()), provider.WithRouter(client.stock()),
			provider.WithMessageSender(client.stock().MessageSender()), provider.WithSelfAddrs(client.host.Addrs),
			provider.WithMaxWorkers(workers), provider.WithDedicatedPeriodicWorkers(0),
		)
		s.ok(err)
		defer sweeper.Close()
		time.Sleep(quiet) // it measures the swarm first, which is not counted
		hashes := make([]multihash.Multihash, len(content))
		for i, c := range content {
			hashes[i] = c.Hash()
		}
		s.requests.Store(0)
		start := time.Now()
		s.ok(sweeper.ProvideOnce(hashes...))
		last := start
		for seen := int64(0); time.Since(last) < quiet; time.Sleep(poll) {
			if now := s.requests.Load(); now != seen {
				seen, last = now, time.Now()
			}
		}
		return client, last.Sub(start)
	}
}
