//go:build speed

package compare

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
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
	const lookups, atOnce = 400, 40
	w := newWorld(t, usualLink())
	swarm, err := testnet.Start(t.Context(), testnet.Config{Network: w.net, Seed: *seed})
	w.ok(err)
	defer func() { w.ok(swarm.Kill(swarm.Live()...)) }()
	for joined := 0; joined < peers; joined += 20 {
		w.ok(swarm.Add(t.Context(), 20))
		hangUpOnOtherRings(swarm)
	}

	var hops, exact atomic.Int64
	for batch := range slices.Chunk(w.random.Perm(lookups), atOnce) {
		task.Each(batch, atOnce, func(i int) {
			key := fmt.Sprint("key ", i)
			_, putErr := swarm.Node(i%peers).Publish(t.Context(), key, nil, node.TTL(time.Hour))
			time.Sleep(time.Second)
			trace, err := swarm.Node((7*i+peers/2)%peers).Trace(t.Context(), key)
			if err != nil || putErr != nil {
				t.Error(err, putErr)
				return
			}
			hops.Add(int64(trace.Visits[slices.IndexFunc(trace.Visits, func(v node.Visit) bool { return v.Rank == 1 })].Hop))
			if slices.Equal(trace.Holders, holders(contactsOf(swarm), key)) {
				exact.Add(1)
			}
		})
		hangUpOnOtherRings(swarm)
	}
	members := 0
	for _, i := range swarm.Live() {
		members += swarm.Node(i).Status().Peers
	}
	load, contacts := map[peer.ID]int{}, contactsOf(swarm)
	const meanLoad = 160
	for i := range peers * meanLoad / placement.R {
		for _, id := range holders(contacts, fmt.Sprint(i)) {
			load[id]++
		}
	}
	loads, meanHops := slices.Sorted(maps.Values(load)), float64(hops.Load())/lookups
	fmt.Printf("%d peers: %.2f hops to the closest, tables of %d; %d of %d keys on exactly the 8 closest; shares of the keyspace from %.2f to %.2f of the mean\n",
		peers, meanHops, members/peers, exact.Load(), lookups, float64(loads[0])/meanLoad, float64(loads[len(loads)-1])/meanLoad)
	// Each hop gains at least log2(k) bits.
	if meanHops > math.Log(float64(peers))/math.Log(kbucket.K) || exact.Load() < lookups*99/100 {
		t.Fail()
	}
}

// hangUpOnOtherRings saves memory: both ends of every connection are in this process.
func hangUpOnOtherRings(swarm *testnet.Swarm) {
	for _, i := range swarm.Live() {
		members := swarm.Node(i).Ring().Members
		for _, conn := range swarm.Node(i).Host().Network().Conns() {
			if !slices.Contains(members, conn.RemotePeer()) {
				_ = conn.Close()
			}
		}
	}
}

func contactsOf(swarm *testnet.Swarm) (contacts []*kbucket.Contact) {
	for _, i := range swarm.Live() {
		contacts = append(contacts, kbucket.NewContact(swarm.Node(i).ID(), nil))
	}
	return contacts
}

// holders returns the servers that should hold a key, nearest first.
func holders(servers []*kbucket.Contact, key string) (ids []peer.ID) {
	target := kbucket.PositionOf(key)
	slices.SortFunc(servers, func(a, b *kbucket.Contact) int { return target.Compare(a.Position(), b.Position()) })
	for _, c := range servers[:placement.R] {
		ids = append(ids, c.ID())
	}
	return ids
}
