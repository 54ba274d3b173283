//go:build speed

package compare

import (
	"flag"
	"fmt"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

//nolint:gochecknoglobals // flags
var (
	treePeers      = flag.Int("tree-peers", 1000, "how many nodes TestTree joins")
	treeEstimators = flag.Int("tree-estimators", 100, "how many of them estimate the swarm's size")
)

// forest is a swarm of real nodes that all listen, and whose packets are counted.
type forest struct {
	*world
	*testnet.Swarm
	packets atomic.Int64

	mu    sync.Mutex
	heard map[string]map[int]int // by message and peer
}

type countedConn struct {
	net.PacketConn
	packets *atomic.Int64
}

func (c countedConn) WriteTo(packet []byte, to net.Addr) (int, error) {
	c.packets.Add(1)
	return c.PacketConn.WriteTo(packet, to)
}

// TestTree measures broadcasts, counts, queries and estimates in a swarm of real
// ringkad nodes, each of which has joined in the ordinary way.
func TestTree(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := &forest{world: newWorld(t, usualLink()), heard: map[string]map[int]int{}}
		var err error
		f.Swarm, err = testnet.Start(t.Context(), testnet.Config{Network: f.net, Seed: *seed, Adjust: func(_ int, config *node.Config) {
			listen := config.ListenUDP
			config.Uncoordinated = true // rings have no part in this, and their heartbeats are most of the cost
			config.ListenUDP = func(network string, addr *net.UDPAddr) (net.PacketConn, error) {
				conn, err := listen(network, addr)
				return countedConn{conn, &f.packets}, err
			}
		}})
		f.ok(err)
		defer func() { f.ok(f.Kill(f.Live()...)) }()
		f.grow(*treePeers)
		f.broadcasts("all alive", 5, 1, 1.05)
		f.census()
		f.queries()
		f.estimates()
		live := f.Live()
		f.random.Shuffle(len(live), func(i, j int) { live[i], live[j] = live[j], live[i] })
		f.ok(f.Kill(live[:len(live)/5]...))
		f.broadcasts("a fifth just killed", 5, 0.999, 2)
	})
}

func (f *forest) grow(peers int) {
	const batch, mostAtOnce = 16, 64 // more would overrun the bootstrap peers
	for joined := 0; joined < peers; joined = len(f.Live()) {
		// A quarter more at a time keeps the simulated time short, and so the upkeep.
		batches := slices.Collect(slices.Chunk(make([]struct{}, min(max(batch, joined/4), mostAtOnce, peers-joined)), batch))
		task.Each(batches, len(batches), func(b []struct{}) {
			if err := f.Add(f.t.Context(), len(b)); err != nil {
				f.t.Error(err)
			}
		})
		hangUpOnOtherRings(f.Swarm)
		f.t.Log(len(f.Live()), "have joined")
	}
	for _, i := range f.Live() {
		messages, err := f.Node(i).Listen(f.t.Context(), "news")
		f.ok(err)
		go func() {
			for m, err := range messages {
				if err == nil {
					f.mu.Lock()
					f.heard[string(m.Data)][i]++
					f.mu.Unlock()
				}
			}
		}()
	}
}

func (f *forest) anyNode() *node.Node {
	live := f.Live()
	return f.Node(live[f.random.IntN(len(live))])
}

// broadcasts sends several at once, so that none profits from the dead that another has found.
func (f *forest) broadcasts(name string, count int, leastShare, mostMessages float64) {
	origins, live := map[string]*node.Node{}, len(f.Live())
	f.mu.Lock()
	for i := range count {
		text := fmt.Sprint(name, ", ", i)
		origins[text], f.heard[text] = f.anyNode(), map[int]int{}
	}
	f.mu.Unlock()
	var all sync.WaitGroup
	start, before := time.Now(), f.packets.Load()
	for text, origin := range origins {
		all.Go(func() {
			reach, err := origin.Broadcast(f.t.Context(), "news", []byte(text), node.BroadcastOptions{})
			f.mu.Lock()
			defer f.mu.Unlock()
			deliveries := 0
			for _, times := range f.heard[text] {
				deliveries += times
			}
			reached := len(f.heard[text])
			fmt.Printf("broadcast, %s: %d of %d heard it, %d twice; %+v in %v\n", text, reached, live, deliveries-reached, reach, time.Since(start).Round(time.Millisecond))
			if err != nil || deliveries != reached || reach.Servers > reached || float64(reached) < leastShare*float64(live) || float64(reach.Messages) > mostMessages*float64(*treePeers) {
				f.t.Error("the broadcast fell short", err)
			}
		})
	}
	all.Wait()
	fmt.Printf("  %d UDP packets for each, with handshakes and the swarm's upkeep\n", (f.packets.Load()-before)/int64(count))
}

func (f *forest) census() {
	start := time.Now()
	stats, err := f.anyNode().Stats(f.t.Context())
	fmt.Printf("stats: %+v in %v\n", stats, time.Since(start).Round(time.Millisecond))
	if err != nil || stats.Servers != *treePeers {
		f.t.Error("the count is wrong", err)
	}
}

func (f *forest) queries() {
	for rank, i := range f.random.Perm(*treePeers) {
		for name, every := range map[string]int{"fifth": 5, "twentieth": 20, "unique": *treePeers} {
			if rank%every == 0 {
				f.ok(f.Node(i).AddName(name, ""))
			}
		}
	}
	for _, q := range []struct {
		text    string
		options node.QueryOptions
		times   int
		cheap   bool
	}{
		{"fifth", node.QueryOptions{}, 40, true}, {"fifth", node.QueryOptions{Walk: true}, 10, true},
		{"twentieth", node.QueryOptions{Limit: 1}, 40, true}, {"twentieth", node.QueryOptions{}, 5, false},
		{"unique", node.QueryOptions{Limit: 1}, 5, false}, {"unique", node.QueryOptions{}, 5, false},
	} {
		origins := make([]*node.Node, q.times)
		for i := range origins {
			origins[i] = f.anyNode()
		}
		var asked []int
		var total int
		var took time.Duration
		task.Each(origins, len(origins), func(origin *node.Node) {
			start := time.Now()
			found, err := origin.Query(f.t.Context(), q.text, q.options)
			if err != nil {
				f.t.Error(q.text, err)
			}
			f.mu.Lock()
			defer f.mu.Unlock()
			asked, total, took = append(asked, found.Servers), total+found.Servers, took+time.Since(start)
		})
		fmt.Printf("query %q %+v, %d times: asked %d on average, from %d to %d, in %v\n",
			q.text, q.options, q.times, total/q.times, slices.Min(asked), slices.Max(asked), (took / time.Duration(q.times)).Round(time.Millisecond))
		if q.cheap && total/q.times >= *treePeers/10 {
			f.t.Error("a query for a common name asked a tenth of the peers")
		}
	}
}

func (f *forest) estimates() {
	const atOnce = 100
	var errs []float64
	task.Each(f.random.Perm(*treePeers)[:min(*treeEstimators, *treePeers)], atOnce, func(i int) {
		size, err := f.Node(i).EstimateSize(f.t.Context())
		if err != nil {
			f.t.Error(err)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		errs = append(errs, 100*(float64(size)/float64(*treePeers)-1))
	})
	slices.Sort(errs)
	n := len(errs)
	fmt.Printf("estimates of %d peers: off by %+.1f%% to %+.1f%%; percentiles 5, 50 and 95 are %+.1f%%, %+.1f%% and %+.1f%%\n", n, errs[0], errs[n-1], errs[n/20], errs[n/2], errs[n*19/20])
	if math.Max(-errs[0], errs[n-1]) > 20 {
		f.t.Error("an estimate is off by more than 20%")
	}
}
