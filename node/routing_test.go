package node_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ipfs/boxo/ipns"
	"github.com/ipfs/boxo/path"
	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/routing"
	rcmgr "github.com/libp2p/go-libp2p/p2p/host/resource-manager"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

// lastIsClient makes the last of the given number of peers a client.
func lastIsClient(peers int) testnet.Config {
	return testnet.Config{Peers: peers, Adjust: func(i int, c *node.Config) {
		if i == peers-1 {
			c.Mode = node.Client
		}
	}}
}

// name returns the routing key of a fresh IPNS name, and its records in order.
func (w world) name(records int) (string, [][]byte) {
	key, _, err := crypto.GenerateEd25519Key(nil)
	w.ok(err)
	id, err := peer.IDFromPrivateKey(key)
	w.ok(err)
	values := make([][]byte, records)
	for i := range values {
		record, err := ipns.NewRecord(key, path.FromCid(content("x")), uint64(i), time.Now().Add(10*time.Minute), time.Minute)
		w.ok(err)
		values[i], err = ipns.MarshalRecord(record)
		w.ok(err)
	}
	return string(ipns.NameFromPeer(id).RoutingKey()), values
}

func (w world) providers(i int, text string) (found []int, err error) {
	err = w.Node(i).FindProviders(w.t.Context(), content(text), func(info peer.AddrInfo) bool {
		found = append(found, w.Number(info.ID))
		return true
	})
	slices.Sort(found)
	return found, err
}

func TestClosestPeersAreTheClosestThatLive(t *testing.T) {
	simulate(t, testnet.Config{Peers: 36}, func(w world) {
		w.ok(w.Kill(1, 2, 3, 4, 5, 6, 7, 8, 9))
		for i := range 5 {
			start, key := time.Now(), fmt.Sprint(i)
			ids, err := w.Node(0).GetClosestPeers(w.t.Context(), key)
			want := slices.DeleteFunc(w.byDistance(key), func(i int) bool { return i == 0 })[:20]
			if err != nil || !slices.Equal(w.numbers(ids), want) {
				w.t.Fatalf("got %v, %v; want %v", w.numbers(ids), err, want)
			}
			if took := time.Since(start); took >= 5*time.Second {
				w.t.Fatalf("it waited %v of simulated time, so a dead peer's dial ran out first", took)
			}
		}
	})
}

func TestProvidersAndClientsAreFound(t *testing.T) {
	simulate(t, lastIsClient(25), func(w world) {
		ctx := w.t.Context()
		w.ok(w.Node(24).Provide(ctx, content("x"), true))
		w.ok(w.Node(3).Provide(ctx, content("x"), true))
		if found, err := w.providers(9, "x"); err != nil || !slices.Equal(found, []int{3, 24}) {
			w.t.Fatal(found, err)
		}
		limited := w.Node(9).FindProvidersAsync(ctx, content("x"), 1)
		if first, second := <-limited, <-limited; len(first.Addrs) == 0 || second.ID != "" {
			w.t.Fatal(first, second)
		}
		_, err := w.providers(9, "y")
		w.is(err, node.ErrNotFound)

		for _, i := range w.Live() {
			w.ok(w.Node(i).Host().Network().ClosePeer(w.Node(24).ID()))
			if info, err := w.Node(i).FindPeer(ctx, w.Node(24).ID()); err != nil || len(info.Addrs) != 1 {
				w.t.Fatal(i, info, err)
			}
		}
		_, err = w.Node(0).FindPeer(ctx, "nobody")
		w.is(err, node.ErrNotFound)
		if ids, _ := w.Node(0).GetClosestPeers(ctx, string(w.Node(24).ID())); slices.Contains(ids, w.Node(24).ID()) {
			w.t.Fatal("a client is listed as a server")
		}
	})
}

func TestTheBestRecordWinsAndSpreads(t *testing.T) {
	simulate(t, testnet.Config{Peers: 6}, func(w world) {
		ctx := w.t.Context()
		key, values := w.name(2)
		_, err := w.Node(0).GetValue(ctx, key)
		w.is(err, routing.ErrNotFound)
		w.ok(w.Node(0).PutValue(ctx, key, values[0]))
		w.ok(w.Node(1).PutValue(ctx, key, values[1], routing.Offline))
		results, err := w.Node(2).SearchValue(ctx, key)
		w.ok(err)
		if first, second, end := <-results, <-results, <-results; !bytes.Equal(first, values[0]) || !bytes.Equal(second, values[1]) || end != nil {
			w.t.Fatal("the search did not go from the older record to the newer")
		}
		time.Sleep(time.Second)
		if held, err := w.Node(5).GetValue(ctx, key, routing.Offline); err != nil || !bytes.Equal(held, values[1]) {
			w.t.Fatalf("the read did not correct a stale server: %v", err)
		}
		if w.Node(5).PutValue(ctx, key, values[0]) == nil {
			w.t.Fatal("an older record was accepted")
		}
		time.Sleep(10 * time.Minute) // servers still hold the record, but it is no longer valid
		_, err = w.Node(3).GetValue(ctx, key)
		w.is(err, routing.ErrNotFound)
	})
}

func TestBadRecordsAreRefusedWithAnExample(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1}, func(w world) {
		key, _ := w.name(0)
		_, others := w.name(1)
		w.is(w.Node(0).PutValue(w.t.Context(), key, others[0]), node.ErrInvalid)
		if err := w.Node(0).PutValue(w.t.Context(), "plain", nil); err == nil || !strings.Contains(err.Error(), `"/ipns/"`) {
			w.t.Fatal(err)
		}
	})
}

func TestWritesFailWhenNobodyStores(t *testing.T) {
	config := testnet.Config{Peers: 4}
	config.Adjust = func(i int, c *node.Config) {
		if c.Quota = 1; i == 3 {
			c.Mode, c.Quota = node.Client, 0
		}
	}
	simulate(t, config, func(w world) {
		key, values := w.name(1)
		for _, want := range []error{node.ErrNotStored, node.ErrCutOff} {
			w.is(w.Node(3).PutValue(w.t.Context(), key, values[0]), want)
			w.is(w.Node(3).Provide(w.t.Context(), content("x"), true), want)
			w.isolate(3)
		}
		_, err := w.providers(3, "x")
		w.is(err, node.ErrCutOff)
	})
}

// A default host has room for a few hundred connections, and frees them slowly.
func TestBurstOfLookupsOnTheCallersHost(t *testing.T) {
	simulate(t, testnet.Config{Peers: 30}, func(w world) {
		h, err := libp2p.New(w.net.Socket().HostOption(), tightLimits(w, 22), libp2p.DisableMetrics())
		w.ok(err)
		defer h.Close()
		n, err := node.New(w.t.Context(), node.Config{Host: h, Mode: node.Client, Bootstrap: w.through(0)})
		w.ok(err)
		defer n.Close()
		w.ok(n.Ready(w.t.Context()))
		for i := range 10 {
			ctx, cancel := context.WithTimeout(w.t.Context(), time.Minute)
			ids, err := n.GetClosestPeers(ctx, fmt.Sprint(i))
			if cancel(); err != nil || !slices.Equal(w.numbers(ids), w.byDistance(fmt.Sprint(i))[:20]) {
				w.t.Fatalf("lookup %d: got %v, %v", i, w.numbers(ids), err)
			}
		}
		w.ok(n.Close())
		w.ok(h.Connect(w.t.Context(), w.Node(0).AddrInfo()))
	})
}

func tightLimits(w world, connections rcmgr.LimitVal) libp2p.Option {
	limits := rcmgr.PartialLimitConfig{System: rcmgr.ResourceLimits{Conns: connections}}.Build(rcmgr.InfiniteLimits)
	manager, err := rcmgr.NewResourceManager(rcmgr.NewFixedLimiter(limits), rcmgr.WithMetricsDisabled())
	w.ok(err)
	return libp2p.ResourceManager(manager)
}
