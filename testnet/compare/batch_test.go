//go:build speed

package compare

import (
	"fmt"
	"iter"
	"strconv"
	"testing"
	"time"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

func numbered(n int, op func(i int) node.Op) iter.Seq[node.Op] {
	return func(yield func(node.Op) bool) {
		for i := range n {
			if !yield(op(i)) {
				return
			}
		}
	}
}

// withClients starts so many servers, and then clients.
func withClients(t *testing.T, servers, clients int, config testnet.Config) *testnet.Swarm {
	config.Peers, config.Seed = servers, *seed
	config.Adjust = func(i int, c *node.Config) {
		if i >= servers && i < servers+clients {
			c.Mode = node.Client
		}
	}
	swarm, err := testnet.Start(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { must(t, swarm.Kill(swarm.Live()...)) })
	must(t, swarm.Add(t.Context(), clients))
	return swarm
}

// TestBatch sets batches beside calls one by one, on the real clock, with 24 servers
// on disk in this process. One client puts, and another gets.
func TestBatch(t *testing.T) {
	t.Run("far", func(t *testing.T) {
		network := testnet.NewSimnet(testnet.Link{MinRTT: 100 * time.Millisecond, MaxRTT: 100 * time.Millisecond})
		t.Cleanup(network.Close)
		batchRates(t, network, 50, 20)
	})
	t.Run("loopback", func(t *testing.T) { batchRates(t, nil, 3000, 1) })
}

func batchRates(t *testing.T, network *testnet.Simnet, singles int, goal float64) {
	const servers = 24
	batched := int(100_000 * *callsScale)
	swarm := withClients(t, servers, 2, testnet.Config{Network: network, Dir: t.TempDir()})
	for i, verb := range []node.Verb{node.Put, node.Get} {
		n := swarm.Node(servers + i)
		op := func(i int) node.Op {
			op := node.Op{Verb: verb, Key: strconv.Itoa(i)}
			if verb == node.Put {
				op.Value = fmt.Appendf(nil, "%0100d", i)
			}
			return op
		}
		check := func(i int, r node.Result) {
			if number, _ := strconv.Atoi(string(r.Entry.Value)); r.Err != nil || verb == node.Get && number != i {
				t.Fatalf("%s %d: %q, %v", verb, i, r.Entry.Value, r.Err)
			}
		}
		start := time.Now()
		for i := batched; i < batched+singles; i++ {
			check(i, n.Do(t.Context(), op(i)))
		}
		oneByOne, done := float64(singles)/time.Since(start).Seconds(), 0
		start = time.Now()
		for r := range n.Batch(t.Context(), numbered(batched, op)) {
			check(done, r)
			done++
		}
		together := float64(done) / time.Since(start).Seconds()
		if fmt.Printf("%s: %.1f a second one by one, %.0f in a batch of %d: %.1fx\n", verb, oneByOne, together, done, together/oneByOne); together < goal*oneByOne {
			t.Fail()
		}
	}
}
