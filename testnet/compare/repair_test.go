//go:build speed && unix

package compare

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
	"github.com/ringkad/ringkad/testnet"
)

// traffic returns the bytes that have crossed the network between live peers.
func traffic(swarm *testnet.Swarm) (bytes int64) {
	for _, i := range swarm.Live() {
		bytes += swarm.Socket(i).Bytes()
	}
	return bytes / 2
}

func pulled(swarm *testnet.Swarm) (entries int64) {
	for _, ring := range swarm.Rings() {
		entries += ring.Repair.Pulled
	}
	return entries
}

// TestCoordinator runs the same crashes in a swarm with rings and in one without.
func TestCoordinator(t *testing.T) {
	fmt.Println("coordinator  idle kB/min  to full copies: median s, worst s  kB in the minute after a crash  transfers needed, made")
	for _, coordinated := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) { crashAndRepair(t, coordinated) })
	}
}

func crashAndRepair(t *testing.T, coordinated bool) {
	const peers, entries, crashes, idle = 24, 2000, 8, 8 * time.Minute
	w := newWorld(t, usualLink())
	swarm, err := testnet.Start(t.Context(), testnet.Config{Peers: peers, Network: w.net, Adjust: func(_ int, c *node.Config) { c.Uncoordinated = !coordinated }})
	w.ok(err)
	defer swarm.Close()
	keys := publishMany(w, swarm.Node(0), entries)
	time.Sleep(time.Minute)
	before := traffic(swarm)
	time.Sleep(idle)
	idleBytes := (traffic(swarm) - before) / int64(idle.Minutes())

	var took []time.Duration
	var needed, made, bytes int64
	for victim := range crashes {
		time.Sleep(time.Duration(w.random.Int64N(int64(time.Minute))))
		held := copiesOn(swarm, victim, keys)
		w.ok(swarm.Kill(victim))
		start, pulledBefore, bytesBefore := time.Now(), pulled(swarm), traffic(swarm)
		for pulled(swarm)-pulledBefore < held && time.Since(start) < 10*time.Minute {
			time.Sleep(100 * time.Millisecond)
		}
		took = append(took, time.Since(start))
		time.Sleep(time.Until(start.Add(time.Minute)))
		needed, made, bytes = needed+held, made+pulled(swarm)-pulledBefore, bytes+traffic(swarm)-bytesBefore
	}
	for _, key := range keys[:100] {
		if trace, err := swarm.Node(peers-1).Trace(t.Context(), key); err != nil || len(trace.Holders) != placement.R {
			t.Fatalf("%q has %d holders, %v", key, len(trace.Holders), err)
		}
	}
	slices.Sort(took)
	fmt.Printf("%-11v  %11d  %24.1f  %7.1f  %30d  %16d  %4d\n", coordinated, idleBytes/1000, took[crashes/2].Seconds(), took[crashes-1].Seconds(), bytes/crashes/1000, needed, made)
}

// copiesOn counts the keys that a peer should hold.
func copiesOn(swarm *testnet.Swarm, i int, keys []string) (n int64) {
	live := contactsOf(swarm)
	for _, key := range keys {
		if slices.Contains(holders(live, key), swarm.Node(i).ID()) {
			n++
		}
	}
	return n
}

// TestReconcile measures an idle round, and the cost of ten differences, between
// two stores of a thousand and of a million entries.
func TestReconcile(t *testing.T) {
	for _, entries := range []int{1000, 1_000_000} {
		synctest.Test(t, func(t *testing.T) {
			w, dir := newWorld(t, usualLink()), t.TempDir()
			fill(t, dir, 2, entries)
			swarm, err := testnet.Start(t.Context(), testnet.Config{Peers: 2, Network: w.net, Dir: dir})
			w.ok(err)
			defer swarm.Close()
			time.Sleep(30 * time.Second)
			const rounds = 8
			bytes, cpu := traffic(swarm), processCPU()
			time.Sleep(rounds * time.Minute)
			fmt.Printf("%7d entries: an idle minute, with its round, takes %d bytes and %.1f ms of CPU; ", entries, (traffic(swarm)-bytes)/rounds, (processCPU()-cpu).Seconds()*1000/rounds)

			w.ok(swarm.Stop(1))
			store, err := storage.Open(storage.Config{Dir: filepath.Join(dir, "1")})
			w.ok(err)
			for i := range 10 {
				var first protocol.Stamp
				w.ok(store.Stamps(kbucket.Prefix{}, protocol.Address([]byte{byte(25 * i)}), func(s protocol.Stamp) bool { first = s; return false }))
				w.ok(store.DropEntries(first))
			}
			w.ok(store.Close())
			bytes = swarm.Socket(1).Bytes()
			w.ok(swarm.Restart(t.Context(), 1))
			time.Sleep(10 * time.Second)
			bytes = swarm.Socket(1).Bytes() - bytes
			if fmt.Printf("rejoining and fetching %d missing entries takes %d kB\n", pulled(swarm), bytes/1000); pulled(swarm) != 10 || bytes >= 1e6 {
				t.Fail()
			}
		})
	}
}
