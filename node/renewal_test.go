package node_test

import (
	"slices"
	"testing"
	"time"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

// lastHasAFolder gives only the last peer, a client, a data folder. An open
// badger ticks 40 times a second, so the long waits pass while it is stopped.
func lastHasAFolder(t *testing.T, peers int) testnet.Config {
	t.Helper()
	dir := t.TempDir()
	return testnet.Config{Peers: peers, Adjust: func(i int, c *node.Config) {
		if i == peers-1 {
			c.Mode, c.DataDir = node.Client, dir
		}
	}}
}

// away stops peer 1 for d, and gives it a minute to do what is due.
func (w world) away(d time.Duration) {
	w.t.Helper()
	w.ok(w.Stop(1))
	time.Sleep(d)
	w.ok(w.Restart(w.t.Context(), 1))
	time.Sleep(time.Minute)
}

func TestEntryLivesSevenDaysBeyondItsPublisher(t *testing.T) {
	simulate(t, lastIsClient(2), func(w world) {
		first := w.put(1, "k", "v")
		time.Sleep(day)
		w.ok(w.Kill(1))
		time.Sleep(7 * day)
		if renewed := w.expect(0, "k", "v"); renewed.Sequence != first.Sequence {
			w.t.Fatal("a renewal changed the sequence")
		}
		time.Sleep(day)
		w.is(w.tryGet(0, "k"), node.ErrNotFound)
	})
}

func TestRenewalsGoOnAfterARestart(t *testing.T) {
	simulate(t, lastHasAFolder(t, 2), func(w world) {
		team := sharedKey(w.t)
		for _, key := range []string{"own", "deleted", "now with a ttl"} {
			w.put(1, key, "v")
		}
		w.put(1, "shared", "v", team)
		w.ok(w.del(1, "deleted"))
		w.put(1, "now with a ttl", "v", node.TTL(day))
		for _, text := range []string{"x", "dropped"} {
			w.ok(w.Node(1).Provide(w.t.Context(), content(text), true))
		}
		w.ok(w.Node(1).Unprovide(w.t.Context(), content("dropped")))
		w.away(5 * day)
		w.away(5 * day)
		w.ok(w.Stop(1))

		w.expect(0, "own", "v")
		w.expect(0, "shared", "v")
		w.is(w.tryGet(0, "deleted"), node.ErrNotFound)
		w.is(w.tryGet(0, "now with a ttl"), node.ErrNotFound)
		if found, err := w.providers(0, "x"); err != nil || !slices.Equal(found, []int{1}) {
			w.t.Fatal(found, err)
		}
		_, err := w.providers(0, "dropped")
		w.is(err, node.ErrNotFound)
	})
}

func TestRenewalNeverRevivesWhatATeammateRemoved(t *testing.T) {
	simulate(t, lastHasAFolder(t, 2), func(w world) {
		team := sharedKey(w.t)
		w.put(1, "own", "v")
		for _, key := range []string{"deleted", "replaced", "deleted long ago"} {
			w.put(1, key, "v", team)
		}
		w.ok(w.del(0, "deleted", team))
		w.put(0, "replaced", "w", team, node.TTL(time.Second))
		w.away(day)
		w.ok(w.del(0, "deleted long ago", team))
		w.away(9 * day) // even the tombstones are gone
		for _, key := range []string{"deleted", "replaced", "deleted long ago"} {
			w.is(w.tryGet(0, key), node.ErrNotFound)
		}
		w.expect(0, "own", "v")
	})
}
