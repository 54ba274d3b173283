package share_test

import (
	"errors"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/share"
	"github.com/ringkad/ringkad/testnet"
)

// Peers 0 and 1 are public, and the others are behind NATs.
const sharer, fetcher = 2, 3

// behindNATs lets a packet in to the sharer or the fetcher only from where they have
// sent one. Unless punchable, none passes between the two.
func behindNATs(t *testing.T, punchable bool, script func(w *world)) {
	simulate(t, testnet.Config{Peers: 2, Adjust: func(i int, c *node.Config) {
		if c.Mode, c.Reachability = node.Auto, node.Public; i >= sharer {
			c.Reachability = node.Private
		}
	}}, func(w *world) {
		sent := map[[2]int]bool{}
		w.Network().Block(func(from, to int) bool {
			sent[[2]int{from, to}] = true
			return to >= sharer && (!sent[[2]int{to, from}] || from >= sharer && !punchable)
		})
		w.ok(w.Add(w.t.Context(), 2))
		w.on(fetcher)
		w.write("", tree{"small": noise(1, 50_000), "large": noise(2, 3*mib)})
		script(w)
	})
}

func (w *world) punched() bool {
	return w.Node(fetcher).Host().Network().Connectedness(w.Node(sharer).ID()) == network.Connected
}

func TestFetchPunchesAHole(t *testing.T) {
	behindNATs(t, true, func(w *world) {
		time.Sleep(time.Minute)
		if s := w.Node(sharer).Status(); s.Reachability != node.Private || s.Serving || len(s.Relayed) != 2 {
			w.t.Fatalf("got %+v, want a private client with two relays", s)
		}
		w.fetch(fetcher, w.share(sharer, "large"), "copy", share.FetchOptions{})
		if w.same("large", "copy"); !w.punched() {
			w.t.Fatal("there is no direct connection")
		}
		if members := w.Node(0).Ring().Members; len(members) != 2 {
			w.t.Fatalf("the ring has %v, want the two public peers", members)
		}
	})
}

func TestRelayCarriesSmallFetchesOnly(t *testing.T) {
	behindNATs(t, false, func(w *world) {
		time.Sleep(time.Minute)
		small := w.share(sharer, "small")
		// Together these are past the limit of one connection.
		for _, to := range []string{"a", "b", "c"} {
			w.fetch(fetcher, small, to, share.FetchOptions{})
			w.same("small", to)
		}
		_, err := w.tryFetch(fetcher, w.share(sharer, "large"), "copy", share.FetchOptions{})
		w.is(err, nil, "past its relay's limit of 128 KiB or 2m0s")
		if failed, _ := errors.AsType[*share.ProvidersError](err); !errors.Is(failed.Failures[w.Node(sharer).ID()], share.ErrRelayLimit) || w.punched() {
			w.t.Fatalf("got %v", err)
		}
	})
}

func TestFetchFollowsAProviderToItsNewRelay(t *testing.T) {
	behindNATs(t, true, func(w *world) {
		w.ok(w.Stop(1))
		time.Sleep(time.Minute)
		c := w.share(sharer, "large") // for a minute, the record names relay 0 alone
		w.ok(w.Restart(w.t.Context(), 1))
		w.ok(w.Node(sharer).Host().Connect(w.t.Context(), w.Node(1).AddrInfo()))
		w.Node(0).Host().RemoveStreamHandler("/libp2p/circuit/relay/0.2.0/hop")
		w.ok(w.Node(0).Host().Network().ClosePeer(w.Node(sharer).ID()))
		time.Sleep(30 * time.Second)
		w.fetch(fetcher, c, "copy", share.FetchOptions{})
		w.same("large", "copy")
	})
}
