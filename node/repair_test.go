package node_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

// putMany has peer 0 put n keys, each with itself as its value.
func (w world) putMany(n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint("key ", i))
	}
	task.Each(keys, 16, func(key string) {
		if err := w.tryPut(0, key, key); err != nil {
			w.t.Error(err)
		}
	})
	time.Sleep(time.Second)
	return keys
}

// agreed returns an error unless the key's closest live peers all hold one
// version of it. A trace repairs nothing.
func (w world) agreed(key string) error {
	closest := w.byDistance(key)
	trace, err := w.Node(closest[0]).Trace(w.t.Context(), key)
	var versions []node.Version
	for _, v := range trace.Visits {
		if slices.Contains(closest[:min(8, len(closest))], w.Number(v.Peer)) {
			versions = append(versions, v.Versions...)
		}
	}
	if len(versions) != min(8, len(closest)) || len(slices.Compact(slices.Clone(versions))) != 1 {
		return errors.Join(err, fmt.Errorf("the holders of %q have %d copies, of %d versions", key, len(versions), len(slices.Compact(versions))))
	}
	return nil
}

func (w world) fullyCopied(d time.Duration, keys []string) {
	w.t.Helper()
	pending := slices.Clone(keys)
	w.within(d, func() error {
		for ; len(pending) > 0; pending = pending[1:] {
			if err := w.agreed(pending[0]); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestDataOutlivesEveryPeer(t *testing.T) {
	simulate(t, testnet.Config{Peers: 16, Seed: 2}, func(w world) {
		keys := w.putMany(40)
		w.ok(w.del(0, keys[0]))
		for range 4 {
			w.ok(w.Add(w.t.Context(), 4))
			w.ok(w.Kill(w.Live()[:4]...))
			time.Sleep(30 * time.Second)
		}
		w.fullyCopied(time.Minute, keys)
		w.is(w.tryGet(16, keys[0]), node.ErrNotFound)
		for _, key := range keys[1:] {
			w.expect(31, key, key)
		}
	})
}

func TestMembersRepairWithoutACoordinator(t *testing.T) {
	simulate(t, testnet.Config{Peers: 12, Adjust: uncoordinated}, func(w world) {
		keys := w.putMany(20)
		w.ok(w.Kill(0, 1, 2))
		time.Sleep(70 * time.Second)
		w.fullyCopied(0, keys)
	})
}

func TestGracefulStopHandsOver(t *testing.T) {
	simulate(t, testnet.Config{Peers: 18, Adjust: uncoordinated}, func(w world) {
		keys := w.putMany(20)
		leaving := w.byDistance(keys[0])[:8]
		w.ok(w.Kill(leaving[1:]...)) // the last copy is on the one that stops
		w.ok(w.Stop(leaving[0]))
		w.expect(w.Live()[0], keys[0], keys[0])
	})
}

func TestFoundersCopiesMoveOnAndAreDroppedLate(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1, Seed: 3}, func(w world) {
		keys := w.putMany(30)
		w.ok(w.Add(w.t.Context(), 23))
		w.fullyCopied(time.Minute, keys)
		time.Sleep(8 * time.Minute)
		if repair := w.Node(0).Ring().Repair; repair.Dropped > 0 || repair.Surplus == 0 {
			w.t.Fatalf("before ten minutes: %+v", repair)
		}
		time.Sleep(5 * time.Minute)
		for _, key := range keys {
			if got := w.holders(key); !slices.Equal(got, w.byDistance(key)[:8]) {
				w.t.Fatalf("%q is held by %v, want only %v", key, got, w.byDistance(key)[:8])
			}
		}
	})
}

func TestSurplusStaysWhileACloserHolderLacksIt(t *testing.T) {
	full := func(i int, c *node.Config) {
		if i == 11 {
			c.Quota = 1
		}
	}
	simulate(t, testnet.Config{Peers: 8, Adjust: full}, func(w world) {
		keys := w.putMany(20)
		w.ok(w.Add(w.t.Context(), 4))
		time.Sleep(15 * time.Minute)
		for _, key := range keys {
			if got := w.holders(key); len(got) < 8 {
				w.t.Fatalf("%q is down to %v", key, got)
			}
		}
	})
}

func TestNoCopyIsSurplusWhileIdsCrowdRoundItsKey(t *testing.T) {
	target := kbucket.PositionOf("k")
	grind := func(i int, c *node.Config) {
		for i >= 8 {
			c.Identity, _, _ = crypto.GenerateEd25519Key(nil)
			if id, _ := peer.IDFromPrivateKey(c.Identity); target.CommonBits(kbucket.NewContact(id, nil).Position()) >= 8 {
				return
			}
		}
	}
	simulate(t, testnet.Config{Peers: 8, Adjust: grind}, func(w world) {
		w.put(0, "k", "v")
		w.ok(w.Add(w.t.Context(), 8))
		time.Sleep(13 * time.Minute)
		if got := w.holders("k"); len(got) != 16 {
			w.t.Fatalf("%d peers hold it, want the crowd and the 8 that it displaced", len(got))
		}
	})
}

func TestHolderWithNoRoomDoesNotDenyAnEntry(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1, Adjust: func(i int, c *node.Config) { c.Quota = []int64{0, 1, 1}[i] }}, func(w world) {
		w.put(0, "k", "v")
		w.ok(w.Add(w.t.Context(), 2))
		w.expect(1, "k", "v")
		w.ok(w.Kill(0))
		if err := w.tryGet(2, "k"); err == nil || errors.Is(err, node.ErrNotFound) {
			w.t.Fatalf("got %v, want a failure to find out", err)
		}
		w.is(w.tryGet(2, "other"), node.ErrNotFound)
	})
}

func TestHolderThatReturnsRevivesNothing(t *testing.T) {
	simulate(t, testnet.Config{Peers: 10, Dir: t.TempDir()}, func(w world) {
		team := sharedKey(w.t)
		w.put(0, "k", "old", team)
		w.put(0, "k", "old", team, node.Subkey("replaced"))
		time.Sleep(time.Second)
		order := w.byDistance("k")
		w.ok(w.Kill(order[:3]...))
		w.ok(w.del(order[9], "k", team))
		w.put(order[9], "k", "new", team, node.Subkey("replaced"))
		time.Sleep(30 * time.Second)
		w.ok(w.Restart(w.t.Context(), order[:3]...))
		w.ok(w.Stop(order[3:]...))
		w.is(w.tryGet(order[0], "k"), node.ErrNotFound)
		w.expect(order[0], "k", "new", node.Subkey("replaced"))
	})
}

// skewed sets clocks up to two hours wrong, and a little more so at each restart.
func skewed(i int, c *node.Config) {
	offset := time.Duration(i%5-2)*time.Hour - time.Duration(time.Now().Second())*time.Second
	c.Now = func() time.Time { return time.Now().Add(offset) }
}

// chaos writes under one shared key from anywhere, while the network and the
// peers fail. It remembers what may be the last word on each key.
type chaos struct {
	world
	random  *rand.Rand
	team    node.Option
	acked   map[string]node.Receipt
	stopped []int
}

var faultSeeds = flag.Int("seeds", 3, "how many runs of random faults to make") //nolint:gochecknoglobals // flags are global

func TestFaultsLoseNothingAndHeal(t *testing.T) {
	for seed := range uint64(*faultSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			simulate(t, testnet.Config{Peers: 12 + 4*int(seed%3), Seed: seed, Dir: t.TempDir(), Adjust: skewed}, func(w world) {
				key, _, _ := crypto.GenerateEd25519Key(nil)
				c := &chaos{world: w, random: rand.New(rand.NewPCG(seed, 0)), team: node.As(key), acked: map[string]node.Receipt{}}
				for range 6 {
					c.fault()
					c.write()
					time.Sleep(time.Duration(c.random.IntN(25)) * time.Second)
				}
				c.heal()
				c.coordinators(3 * time.Minute)
				c.fullyCopied(5*time.Minute, slices.Collect(maps.Keys(c.acked)))
				c.coordinators(time.Minute)
				c.checkWinners()
			})
		})
	}
}

func (c *chaos) fault() {
	live := c.Live()
	c.random.Shuffle(len(live), func(i, j int) { live[i], live[j] = live[j], live[i] })
	switch c.random.IntN(5) {
	case 0:
		c.isolate(live[:1+c.random.IntN(len(live)/2)]...)
	case 1: // one-way links
		c.net.Block(func(from, to int) bool { return slices.Contains(live[:3], from) && (from+to)%2 == 0 })
	case 2:
		c.net.SetLink(testnet.Link{MinRTT: 20 * time.Millisecond, MaxRTT: 300 * time.Millisecond, Loss: 0.1})
	case 3:
		if len(c.stopped) == 0 {
			c.stopped = live[:3]
			c.ok(c.Kill(c.stopped...))
		}
	default:
		c.heal()
	}
}

func (c *chaos) heal() {
	c.net.Block(nil)
	c.net.SetLink(testnet.Link{MinRTT: 20 * time.Millisecond, MaxRTT: 180 * time.Millisecond})
	c.ok(c.Restart(c.t.Context(), c.stopped...))
	c.stopped = nil
}

// write makes concurrent writes to a few keys. They may fail.
func (c *chaos) write() {
	type write struct {
		from    int
		key     string
		receipt node.Receipt
		err     error
	}
	live, writes := c.Live(), make([]*write, 10)
	for i := range writes {
		writes[i] = &write{from: live[c.random.IntN(len(live))], key: fmt.Sprint(c.random.IntN(12))}
	}
	task.Each(writes, len(writes), func(w *write) {
		w.receipt, w.err = c.Node(w.from).Publish(c.t.Context(), w.key, fmt.Append(nil, w.from, time.Now()), c.team)
	})
	for _, w := range writes {
		if w.err == nil && w.receipt.Sequence >= c.acked[w.key].Sequence {
			c.acked[w.key] = w.receipt
		}
	}
}

func (c *chaos) checkWinners() {
	if len(c.acked) < 6 {
		c.t.Fatalf("only %d keys were ever written", len(c.acked))
	}
	for key, receipt := range c.acked {
		winner, err := c.Node(0).Lookup(c.t.Context(), key)
		if err != nil || winner.Sequence < receipt.Sequence {
			c.t.Fatalf("key %s is at %d, %v; %d was acknowledged", key, winner.Sequence, err, receipt.Sequence)
		}
		for _, i := range c.Live() {
			c.expect(i, key, string(winner.Value))
		}
	}
}
