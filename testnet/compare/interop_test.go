package compare

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	stock "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/routing"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

func usualLink() testnet.Link {
	return testnet.Link{MinRTT: 20 * time.Millisecond, MaxRTT: 180 * time.Millisecond, Seed: 1}
}

// swarm joins servers one by one: ours where the pattern has an r, and stock
// where it has an s.
func (w *world) swarm(pattern string) (servers []*participant) {
	var through []peer.AddrInfo
	for _, kind := range pattern {
		if kind == 'r' {
			servers = append(servers, w.ourPeer(node.Server, through...))
		} else {
			servers = append(servers, w.stockPeer(stock.ModeServer, through...))
		}
		through = []peer.AddrInfo{servers[0].info()}
	}
	time.Sleep(5 * time.Second)
	return servers
}

func TestEveryRequestInBothDirections(t *testing.T) {
	for name, pattern := range map[string]string{"stock servers": "ssssss", "our servers": "rrrrrr", "mixed": "srsrsrsrsrsrsrsrsrsrsrsr"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, usualLink())
				servers := w.swarm(pattern)
				ours, theirs := w.ourPeer(node.Client, servers[0].info()), w.stockPeer(stock.ModeClient, servers[1].info())
				w.exchange(servers, ours, theirs)
				w.exchange(servers, theirs, ours)
				for _, server := range servers {
					w.ok(theirs.stock().Ping(t.Context(), server.host.ID()))
				}
			})
		})
	}
}

// exchange has one client write, and the other read.
func (w *world) exchange(servers []*participant, writer, reader *participant) {
	ctx, c := w.t.Context(), w.content()
	var want []peer.ID
	for _, p := range closestLive(servers, "key") {
		want = append(want, p.host.ID())
	}
	if got, err := reader.GetClosestPeers(ctx, "key"); err != nil || !slices.Equal(got, want) {
		w.t.Fatalf("closest: got %d peers, %v; want %d", len(got), err, len(want))
	}

	w.ok(writer.Provide(ctx, c, true))
	time.Sleep(time.Second) // stock does not wait for its announcements
	if got := <-reader.FindProvidersAsync(ctx, c, 1); got.ID != writer.host.ID() || len(got.Addrs) == 0 {
		w.t.Fatalf("provider: got %v", got)
	}

	reader.hangUp()
	reader.host.Peerstore().ClearAddrs(writer.host.ID())
	if got, err := reader.FindPeer(ctx, writer.host.ID()); err != nil || !slices.ContainsFunc(got.Addrs, writer.info().Addrs[0].Equal) {
		w.t.Fatalf("peer: got %v, %v", got, err)
	}

	owner := w.key()
	name, older := w.ipnsRecord(owner, 1)
	_, newer := w.ipnsRecord(owner, 2)
	_, rsa, err := crypto.GenerateRSAKeyPair(2048, w.bytes)
	w.ok(err)
	id, _ := peer.IDFromPublicKey(rsa)
	public, _ := crypto.MarshalPublicKey(rsa)
	for _, record := range [][2]string{{name, string(older)}, {name, string(newer)}, {routing.KeyForPublicKey(id), string(public)}} {
		w.ok(writer.PutValue(ctx, record[0], []byte(record[1])))
		if got, err := reader.GetValue(ctx, record[0]); err != nil || !bytes.Equal(got, []byte(record[1])) {
			w.t.Fatalf("value under %.4s: %v", record[0], err)
		}
	}
}

func TestStockAdmitsOurServersAndNotOurClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, usualLink())
		servers := w.swarm("sr")
		client := w.ourPeer(node.Client, servers[0].info())
		time.Sleep(2 * time.Hour) // stock probes its table several times
		if got := servers[0].stock().RoutingTable().ListPeers(); !slices.Equal(got, []peer.ID{servers[1].host.ID()}) {
			t.Fatalf("stock's table has %v; our client is %s", got, client.host.ID())
		}
	})
}

func TestStockRefusalsFailOurPut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, usualLink())
		servers, owner := w.swarm("sss"), w.key()
		name, older := w.ipnsRecord(owner, 1)
		_, newer := w.ipnsRecord(owner, 2)
		w.ok(servers[0].PutValue(t.Context(), name, newer))
		if err := w.ourPeer(node.Client, servers[0].info()).PutValue(t.Context(), name, older); !errors.Is(err, node.ErrNotStored) {
			t.Fatal(err)
		}
	})
}

func TestRingkadServersMeetAmongStock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, usualLink())
		servers := w.convergedStock(300)
		join := func(mode node.Mode, i int) *node.Node {
			return w.ourPeer(mode, servers[i].info()).router.(*node.Node) //nolint:forcetypeassert // a test
		}
		early := join(node.Client, 0)
		if _, err := early.Lookup(t.Context(), "k"); !errors.Is(err, node.ErrNoServers) {
			t.Fatalf("with no ringkad server: %v", err)
		}
		_, err := join(node.Server, 1).Publish(t.Context(), "k", []byte("v"))
		w.ok(err)
		join(node.Server, 2)
		if receipt, err := join(node.Server, 3).Publish(t.Context(), "other", nil); err != nil || receipt.Holders != 3 {
			t.Fatalf("got %+v, %v; want 3 holders", receipt, err)
		}
		for _, client := range []*node.Node{join(node.Client, 4), early} {
			if entry, err := client.Lookup(t.Context(), "k"); err != nil || string(entry.Value) != "v" {
				t.Fatal(entry, err)
			}
		}
	})
}
