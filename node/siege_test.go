package node_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

// liars join the swarm until the returned function stops them.
func (w world) liars(keys []crypto.PrivKey, lies testnet.Lies, socket func(i int) *testnet.Socket) (stop func()) {
	w.t.Helper()
	config := testnet.LiarConfig{Keys: keys, Bootstrap: w.through(w.Live()[0]), Lies: lies}
	for i := range keys {
		config.Sockets = append(config.Sockets, socket(i))
	}
	liars, err := testnet.StartLiars(w.t.Context(), config)
	w.ok(err)
	return func() { w.ok(liars.Close()) }
}

func (w world) ownSubnet(int) *testnet.Socket { return w.net.Socket() }

// besiege surrounds a key with more ids than a reply can name, all closer than any honest peer.
func (w world) besiege(key string, lies testnet.Lies) (stop func()) {
	return w.liars(testnet.GrindKeys(key, 24, 8, 1), lies, w.ownSubnet)
}

// newcomer returns a peer that has never seen the swarm as it was.
func (w world) newcomer() int {
	w.ok(w.Add(w.t.Context(), 1))
	return slices.Max(w.Live())
}

func TestSiegeHidesNoEntry(t *testing.T) {
	simulate(t, testnet.Config{Peers: 48}, func(w world) {
		const key = "key 3"
		far := w.byDistance(key)[47]
		w.put(far, key, "older", node.Subkey("before"))
		defer w.besiege(key, testnet.Lies{Replay: true})()
		w.put(far, key, "replaced")
		w.put(far, key, "3")
		for _, reader := range []int{w.newcomer(), w.byDistance(key)[0], w.byDistance(key)[30]} {
			w.expect(reader, key, "3")
			w.expect(reader, key, "older", node.Subkey("before"))
		}
		if got := w.subkeys(w.newcomer(), key, node.Span{}); !slices.Equal(got, []string{"", "before"}) {
			w.t.Fatalf("a range has %q", got)
		}
		w.ok(w.del(far, key))
		w.is(w.tryGet(w.newcomer(), key), node.ErrNotFound)
		w.batch(far, 32, putNumber)
		w.expectNumbers(w.newcomer(), 32)
	})
}

func TestSiegeOutlastingTheHonestHoldersLosesNothing(t *testing.T) {
	simulate(t, testnet.Config{Peers: 40}, func(w world) {
		honest := w.byDistance("k")
		w.put(honest[39], "k", "v")
		w.ok(w.Kill(honest[39]))
		defer w.besiege("k", testnet.Lies{})()
		time.Sleep(12 * time.Minute) // the liars have confirmed their copies twice
		w.ok(w.Kill(honest[:8]...))
		w.expect(w.newcomer(), "k", "v")
	})
}

func TestSiegeCannotRefuseAWriteOrMisleadIt(t *testing.T) {
	simulate(t, testnet.Config{Peers: 40}, func(w world) {
		for i, lies := range []testnet.Lies{{Refuse: true}, {Phantoms: true}} {
			key := fmt.Sprint("key ", i)
			defer w.besiege(key, lies)()
			w.put(w.byDistance(key)[39], key, "v")
			w.expect(w.byDistance(key)[38], key, "v")
		}
	})
}

func TestSiegeHidesNoProviderOrRecord(t *testing.T) {
	simulate(t, testnet.Config{Peers: 48}, func(w world) {
		name, records := w.name(1)
		defer w.besiege(string(content("film").Hash()), testnet.Lies{})()
		defer w.liars(testnet.GrindKeys(name, 24, 8, 2), testnet.Lies{}, w.ownSubnet)()
		writer, reader := w.newcomer(), w.newcomer()
		w.ok(w.Node(writer).Provide(w.t.Context(), content("film"), true))
		w.ok(w.Node(writer).PutValue(w.t.Context(), name, records[0]))
		w.ok(w.Kill(writer))
		if found, err := w.providers(reader, "film"); err != nil || !slices.Equal(found, []int{writer}) {
			w.t.Fatalf("found %v, %v", found, err)
		}
		if got, err := w.Node(reader).GetValue(w.t.Context(), name); err != nil || !bytes.Equal(got, records[0]) {
			w.t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestLiarsFromAFewSubnetsTakeNoKey(t *testing.T) {
	for name, lies := range map[string]testnet.Lies{"they forget": {}, "they refuse": {Refuse: true}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, testnet.Config{Peers: 30}, func(w world) {
				w.batch(1, 20, putNumber)
				defer w.liars(testnet.GrindKeys("", 90, 0, 1), lies, func(i int) *testnet.Socket { return w.net.SubnetSocket(uint8(i % 3)) })()
				w.batch(2, 40, func(i int) node.Op { return putNumber(20 + i) })
				w.expectNumbers(w.newcomer(), 60)
			})
		})
	}
}

func TestLiarsThatInventPeersOnlyDelay(t *testing.T) {
	simulate(t, testnet.Config{Peers: 40}, func(w world) {
		defer w.liars(testnet.GrindKeys("", 10, 0, 1), testnet.Lies{Phantoms: true}, w.ownSubnet)()
		writer, reader := w.newcomer(), w.newcomer()
		for i := range 3 {
			w.put(writer, fmt.Sprint(i), "v")
			w.expect(reader, fmt.Sprint(i), "v")
		}
	})
}

func TestLiarsAmongTheHoldersStopNoRangeOrWatch(t *testing.T) {
	simulate(t, testnet.Config{Peers: 12}, func(w world) {
		defer w.liars(testnet.GrindKeys("k", 3, 6, 1), testnet.Lies{Stall: true}, w.ownSubnet)()
		w.batch(1, 40, func(i int) node.Op { return node.Op{Verb: node.Put, Key: "k", Subkey: fmt.Sprint(i)} })
		if got := w.subkeys(2, "k", node.Span{}); len(got) != 40 {
			w.t.Fatalf("the range has %q", got)
		}
		watcher, stop := w.watch(3, "k", node.Span{From: "9"})
		defer stop()
		watcher.sees("put 9", "synced")
		w.put(1, "k", "v", node.Subkey("new"))
		watcher.sees("put new v")
	})
}
