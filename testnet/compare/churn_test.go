//go:build speed

package compare

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	stock "github.com/libp2p/go-libp2p-kad-dht"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

var churnFor = flag.Duration("churn", 24*time.Hour, "how much simulated time TestChurn covers") //nolint:gochecknoglobals // flags are global

const (
	churnPeers, churnKeys = 24, 100
	medianUptime          = 10 * time.Minute
)

// TestChurn has every server crash at random, with a median uptime of ten
// minutes, and a newcomer take its place. The publisher is gone from the start.
func TestChurn(t *testing.T) {
	t.Run("stock", func(t *testing.T) { synctest.Test(t, stockChurn) })
	t.Run("ringkad", func(t *testing.T) { synctest.Test(t, ourChurn) })
}

// untilNextCrash returns the wait for any one of the servers to crash.
func untilNextCrash(random *rand.Rand) time.Duration {
	return time.Duration(random.ExpFloat64() * float64(medianUptime) / math.Ln2 / churnPeers)
}

func publishMany(w *world, from *node.Node, n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint("key ", i))
	}
	task.Each(keys, 32, func(key string) {
		if _, err := from.Publish(w.t.Context(), key, []byte(key)); err != nil {
			w.t.Error(err)
		}
	})
	time.Sleep(time.Second)
	return keys
}

func ourChurn(t *testing.T) {
	link := usualLink()
	link.Seed = *seed
	w := newWorld(t, link)
	swarm, err := testnet.Start(t.Context(), testnet.Config{Peers: churnPeers + 1, Network: w.net, Seed: *seed})
	w.ok(err)
	defer swarm.Close()
	keys := publishMany(w, swarm.Node(churnPeers), churnKeys)
	w.ok(swarm.Kill(churnPeers))

	var transfers atomic.Int64
	var replacing sync.WaitGroup
	crashes, dying := 0, map[int]bool{}
	for end := time.Now().Add(*churnFor); time.Now().Before(end); crashes++ {
		time.Sleep(untilNextCrash(w.random))
		live := slices.DeleteFunc(swarm.Live(), func(i int) bool { return dying[i] })
		victim := live[w.random.IntN(len(live))]
		dying[victim] = true
		transfers.Add(swarm.Node(victim).Ring().Repair.Pulled)
		replacing.Go(func() { _ = swarm.Kill(victim) })
		replacing.Go(func() { _ = swarm.Add(t.Context(), 1) }) // it may itself crash before it is ready
	}
	replacing.Wait()
	for _, ring := range swarm.Rings() {
		transfers.Add(ring.Repair.Pulled)
	}
	lost := 0
	for _, key := range keys {
		if entry, err := swarm.Node(swarm.Live()[0]).Lookup(t.Context(), key); err != nil || string(entry.Value) != key {
			lost++
		}
	}
	rate := float64(transfers.Load()) / churnKeys / churnFor.Hours()
	fmt.Printf("ringkad: %d servers, %d crashes in %v: %d of %d keys lost, %.1f transfers per key and hour\n", churnPeers, crashes, *churnFor, lost, churnKeys, rate)
	if lost > 0 || rate > 55 {
		t.Fail()
	}
}

// stockChurn ends early if every key is lost, since none can come back.
func stockChurn(t *testing.T) {
	w := newWorld(t, usualLink())
	servers := w.convergedStock(churnPeers)
	publisher := w.stockPeer(stock.ModeClient, servers[0].info())
	var keys []string
	for range churnKeys {
		key, value := w.ipnsRecord(w.key(), 1)
		w.ok(publisher.PutValue(t.Context(), key, value))
		keys = append(keys, key)
	}
	crash := func(p *participant) {
		p.socket.SetDown(true)
		_, _ = p.Close(), p.host.Close()
	}
	crash(publisher)

	start, crashes := time.Now(), 0
	for ; len(keys) > 0 && time.Since(start) < *churnFor; crashes++ {
		time.Sleep(untilNextCrash(w.random))
		i := w.random.IntN(churnPeers)
		crash(servers[i])
		servers[i] = w.openStock(stock.BootstrapPeers(servers[(i+1)%churnPeers].info(), servers[(i+2)%churnPeers].info()))
		w.ok(servers[i].Bootstrap(context.Background()))
		keys = slices.DeleteFunc(keys, func(key string) bool {
			return !slices.ContainsFunc(servers, func(p *participant) bool {
				record, _ := p.values.Get(t.Context(), key)
				return record != nil
			})
		})
	}
	fmt.Printf("stock: %d servers, %d crashes in %v: %d of %d keys lost, and it transfers nothing\n",
		churnPeers, crashes, time.Since(start).Round(time.Minute), churnKeys-len(keys), churnKeys)
}
