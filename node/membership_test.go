package node_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/network"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

func (w world) expectState(i int, want node.State) {
	w.t.Helper()
	if got := w.Node(i).Status().State; got != want {
		w.t.Fatalf("peer %d is %q, want %q", i, got, want)
	}
}

func TestFounderReplicatesWhenOthersArrive(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1}, func(w world) {
		w.expectState(0, node.Alone)
		for i := range 300 {
			w.put(0, fmt.Sprint(i), "v")
		}
		w.ok(w.Add(w.t.Context(), 2))
		w.expectState(0, node.Joined)
		w.ok(w.Kill(0))
		for i := range 300 {
			w.expect(1+i%2, fmt.Sprint(i), "v")
		}
	})
}

func TestNewcomerFetchesItsRegionAndNoMore(t *testing.T) {
	simulate(t, testnet.Config{Peers: 24}, func(w world) {
		for i := range 60 {
			w.put(i%24, fmt.Sprint(i), "v")
		}
		time.Sleep(time.Second)
		w.ok(w.Add(w.t.Context(), 1))
		for i := range 60 {
			key := fmt.Sprint(i)
			if holds, should := slices.Contains(w.holders(key), 24), slices.Contains(w.byDistance(key)[:8], 24); holds != should {
				w.t.Fatalf("the newcomer holds %q: %v, want %v", key, holds, should)
			}
		}
	})
}

func TestPutStraightAfterStarting(t *testing.T) {
	simulate(t, testnet.Config{Peers: 12}, func(w world) {
		socket := w.net.Socket()
		n, err := node.New(w.t.Context(), node.Config{Listen: socket.Listen(), ListenUDP: socket.ListenUDP, Mode: node.Server, Bootstrap: w.through(0)})
		w.ok(err)
		defer n.Close()
		receipt, err := n.Publish(w.t.Context(), "k", []byte("v"))
		if err != nil || receipt.Holders != 8 {
			w.t.Fatalf("got %+v, %v; want 8 holders", receipt, err)
		}
		w.expect(5, "k", "v")
	})
}

func TestEveryPeerRestartsWithoutBootstrap(t *testing.T) {
	simulate(t, testnet.Config{Peers: 10, Dir: t.TempDir()}, func(w world) {
		w.put(1, "kept", "v")
		w.put(1, "deleted", "v")
		w.ok(w.del(1, "deleted"))
		all := w.Live()
		w.ok(w.Kill(all...))
		w.ok(w.Restart(w.t.Context(), all...))
		for _, i := range all {
			w.expect(i, "kept", "v")
			w.is(w.tryGet(i, "deleted"), node.ErrNotFound)
		}
	})
}

func TestRestartedHolderCatchesUpBothWays(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3, Dir: t.TempDir()}, func(w world) {
		w.put(0, "deleted", "v")
		time.Sleep(time.Second)
		w.ok(w.Stop(2))
		w.put(0, "missed", "v")
		w.ok(w.del(0, "deleted"))
		w.ok(w.Restart(w.t.Context(), 2))
		w.ok(w.Stop(0, 1))
		w.expect(2, "missed", "v")
		w.is(w.tryGet(2, "deleted"), node.ErrNotFound)

		w.put(2, "written alone", "v")
		w.ok(w.Stop(2))
		w.ok(w.Restart(w.t.Context(), 0, 1))
		w.ok(w.Restart(w.t.Context(), 2))
		time.Sleep(5 * time.Second)
		w.ok(w.Stop(2))
		w.expect(0, "written alone", "v")
	})
}

func TestCutOffNodeClaimsNothing(t *testing.T) {
	for _, side := range [][]int{{0}, {0, 1, 2}} {
		t.Run(fmt.Sprint(len(side)), func(t *testing.T) {
			simulate(t, testnet.Config{Peers: 8}, func(w world) {
				w.put(0, "k", "v")
				time.Sleep(time.Second)
				w.isolate(side...)
				for range 2 { // the hour does not run while it is cut off
					w.is(w.tryPut(0, "other", "v"), node.ErrCutOff)
					w.is(w.tryGet(0, "missing"), node.ErrCutOff)
					if !w.expect(0, "k", "v").Stale {
						w.t.Fatal("a value read while cut off is not marked stale")
					}
					w.expectState(0, node.CutOff)
					w.put(7, "meanwhile", "v")
					time.Sleep(90 * time.Minute)
				}
				w.net.Block(nil)
				w.expect(0, "meanwhile", "v")
				w.put(0, "after", "v")
				w.is(w.tryGet(7, "other"), node.ErrNotFound)
				time.Sleep(time.Minute)
				w.expectState(0, node.Joined)
			})
		})
	}
}

func TestIdleNodeNoticesThatItIsCutOff(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w world) {
		w.ok(w.Kill(1))
		time.Sleep(time.Minute)
		w.expectState(0, node.CutOff)
	})
}

func TestServersThatLeaveInGoodOrderAreNotMissed(t *testing.T) {
	simulate(t, testnet.Config{Peers: 8}, func(w world) {
		w.ok(w.Stop(1, 2, 3, 4, 5, 6, 7))
		if receipt := w.put(0, "k", "v"); receipt.Copies != 1 {
			w.t.Fatalf("got %+v, want one copy", receipt)
		}
		w.is(w.tryGet(0, "missing"), node.ErrNotFound)
		w.expectState(0, node.Alone)
	})
}

func TestFoundRestartsASwarmAlone(t *testing.T) {
	found := false
	simulate(t, testnet.Config{Peers: 2, Dir: t.TempDir(), Adjust: func(_ int, c *node.Config) { c.Found = found }}, func(w world) {
		w.put(0, "k", "v")
		w.ok(w.Kill(0, 1))
		w.is(w.Restart(w.t.Context(), 0), node.ErrCutOff)
		w.is(w.tryPut(0, "k", "w"), node.ErrCutOff)
		w.ok(w.Stop(0))
		found = true
		w.ok(w.Restart(w.t.Context(), 0))
		w.expect(0, "k", "v")
		w.put(0, "k", "w")
	})
}

func TestNodeKeepsTryingAnUnreachableBootstrap(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1}, func(w world) {
		w.isolate(0)
		w.is(w.Add(w.t.Context(), 1), node.ErrCutOff)
		w.is(w.tryPut(1, "k", "v"), node.ErrCutOff)
		w.net.Block(nil)
		time.Sleep(time.Minute)
		w.ok(w.Node(1).Ready(w.t.Context()))
		w.expectState(1, node.Joined)
		w.put(1, "k", "v")
	})
}

func TestAutoModeFollowsReachabilityAmongPublicPeers(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3, Adjust: func(_ int, c *node.Config) { c.Mode = node.Auto }}, func(w world) {
		expectHolders := func(key string, want int) {
			w.t.Helper()
			time.Sleep(5 * time.Second)
			if receipt := w.put(2, key, "v"); receipt.Holders != want {
				w.t.Fatalf("got %+v, want %d holders", receipt, want)
			}
		}
		expectHolders("the founder alone serves", 1)
		emitter, err := w.Node(1).Host().EventBus().Emitter(new(event.EvtLocalReachabilityChanged))
		w.ok(err)
		defer emitter.Close()
		w.ok(emitter.Emit(event.EvtLocalReachabilityChanged{Reachability: network.ReachabilityPublic}))
		expectHolders("public", 2)
		w.ok(emitter.Emit(event.EvtLocalReachabilityChanged{Reachability: network.ReachabilityPrivate}))
		expectHolders("private", 1)
	})
}

func TestClosedNodeFailsAtOnce(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3}, func(w world) {
		n, ctx := w.Node(0), context.WithoutCancel(w.t.Context())
		unread := n.FindProvidersAsync(ctx, content("x"), 0)
		w.ok(n.Close())
		_, getErr := n.Lookup(ctx, "k")
		_, closestErr := n.GetClosestPeers(ctx, "k")
		for _, err := range []error{n.Ready(ctx), w.tryPut(0, "k", "v"), getErr, closestErr, n.Provide(ctx, content("x"), true)} {
			w.is(err, node.ErrClosed)
		}
		if _, open := <-unread; open {
			w.t.Fatal("a search outlived Close")
		}
	})
}
