//go:build speed

package compare

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

// TestScale measures hops and the spread of keys in swarms of real ringkad
// nodes, each of which has joined in the ordinary way.
func TestScale(t *testing.T) {
	for _, peers := range []int{100, 300, 1000} {
		t.Run(fmt.Sprint(peers), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { scale(t, peers) }) })
	}
}

func scale(t *testing.T, peers int) {
	const lookups = 400
	w := newWorld(t, usualLink())
	swarm, err := testnet.Start(t.Context(), testnet.Config{Peers: 0, Network: w.net, Seed: *seed})
	w.ok(err)
	defer swarm.Close()
	// Every connection is a QUIC session in this one process, so they are not kept.
	hangUp := func() {
		for _, i := range swarm.Live() {
			(&participant{host: swarm.Node(i).Host()}).hangUp()
		}
	}
	for joined := 0; joined < peers; joined += 20 {
		w.ok(swarm.Add(t.Context(), 20))
		hangUp()
	}

	hops, exact, load := 0, 0, map[peer.ID]int{}
	for i := range lookups {
		key := fmt.Sprint("key ", i)
		_, err := swarm.Node(w.random.IntN(peers)).Publish(t.Context(), key, nil, node.TTL(time.Hour))
		w.ok(err)
		time.Sleep(500 * time.Millisecond)
		trace, err := swarm.Node(w.random.IntN(peers)).Trace(t.Context(), key)
		w.ok(err)
		nearest := slices.IndexFunc(trace.Visits, func(v node.Visit) bool { return v.Rank == 1 })
		hops += trace.Visits[nearest].Hop
		for _, id := range trace.Holders {
			load[id]++
		}
		if len(trace.Holders) == 8 && !slices.ContainsFunc(trace.Visits, func(v node.Visit) bool { return v.Rank <= 8 && len(v.Versions) == 0 }) {
			exact++
		}
		if i%20 == 0 {
			hangUp()
		}
	}
	members, most := 0, 0
	for _, i := range swarm.Live() {
		members, most = members+swarm.Node(i).Status().Peers, max(most, load[swarm.Node(i).ID()])
	}
	meanHops := float64(hops) / lookups
	fmt.Printf("%d peers: %.2f hops to the closest, tables of %d; %d of %d keys on exactly the 8 closest; the busiest holds %d, the mean is %.1f\n",
		peers, meanHops, members/peers, exact, lookups, most, 8.0*lookups/float64(peers))
	// Each hop gains at least log2(k) bits.
	if meanHops > 1+math.Log(float64(peers))/math.Log(20) || exact < lookups*99/100 {
		t.Fail()
	}
}
