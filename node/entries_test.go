package node_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

const day = 24 * time.Hour

func sharedKey(t *testing.T) node.Option {
	t.Helper()
	key, _, err := crypto.GenerateEd25519Key(nil)
	if err != nil {
		t.Fatal(err)
	}
	return node.As(key)
}

func TestValuesComeBackExactlyFromEveryPeer(t *testing.T) {
	for _, peers := range []int{1, 2, 3, 24} {
		t.Run(fmt.Sprint(peers), func(t *testing.T) {
			simulate(t, testnet.Config{Peers: peers}, func(w world) {
				values := map[string]string{
					"empty": "", "\x00\xff": "\x00\x01\xfe\xff\r\n", "ключ": "значение 值",
					strings.Repeat("k", node.MaxKey): strings.Repeat("v", node.MaxValue),
				}
				for key, value := range values {
					receipt := w.put(peers-1, key, value)
					if holders := min(peers, 8); receipt.Holders != holders || 2*receipt.Copies <= holders {
						w.t.Fatalf("got %+v, want a majority of %d", receipt, holders)
					}
					for i := range peers {
						w.expect(i, key, value)
					}
					if got, want := w.holders(key), w.byDistance(key)[:min(peers, 8)]; !slices.Equal(got, want) {
						w.t.Fatalf("held by %v, want the closest, %v", got, want)
					}
				}
				w.is(w.tryGet(0, "never written"), node.ErrNotFound)
			})
		})
	}
}

func TestReadsSeeEveryAcknowledgedWriteDespiteLossAndWrongClocks(t *testing.T) {
	simulate(t, testnet.Config{Peers: 20, Adjust: skewed}, func(w world) {
		w.net.SetLink(testnet.Link{MinRTT: 20 * time.Millisecond, MaxRTT: 400 * time.Millisecond, Loss: 0.05})
		team := sharedKey(w.t)
		for i := range 60 {
			w.put(i%20, "k", fmt.Sprint(i), team)
			w.expect((7*i+3)%20, "k", fmt.Sprint(i))
		}
	})
}

func TestSubkeysAreSeparateEntries(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3}, func(w world) {
		subkeys := []string{"", "\x00", "\x00\x00", "\x00\xff", "a", "a\x00", strings.Repeat("\x00", node.MaxKey)}
		for i, subkey := range subkeys {
			w.put(0, "k", fmt.Sprint(i), node.Subkey(subkey))
		}
		w.ok(w.del(0, "k", node.Subkey("a")))
		for i, subkey := range subkeys {
			if subkey == "a" {
				w.is(w.tryGet(1, "k", node.Subkey(subkey)), node.ErrNotFound)
			} else {
				w.expect(1, "k", fmt.Sprint(i), node.Subkey(subkey))
			}
		}
	})
}

func TestPublishersCannotTouchEachOther(t *testing.T) {
	simulate(t, testnet.Config{Peers: 4}, func(w world) {
		first := node.By(w.put(0, "k", "mine").Publisher)
		w.is(w.del(1, "k"), node.ErrNotFound)
		w.put(1, "k", "mine")
		w.expect(2, "k", "mine") // agreement is no conflict
		w.put(1, "k", "theirs")
		if conflict, ok := errors.AsType[*node.ConflictError](w.tryGet(2, "k")); !ok || len(conflict.Entries) != 2 {
			w.t.Fatalf("got %v, want a conflict of two", conflict)
		}
		w.expect(2, "k", "mine", first)
		w.ok(w.del(1, "k"))
		w.is(w.del(1, "k"), node.ErrNotFound)
		w.expect(3, "k", "mine")
	})
}

func TestManyPublishersAreReadPageByPage(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3}, func(w world) {
		const publishers = 150 // of 4 KiB each: three pages
		for range publishers {
			w.put(0, "k", strings.Repeat("v", 4<<10), sharedKey(w.t), node.TTL(time.Hour))
		}
		w.ok(w.Add(w.t.Context(), 1))
		entries, err := w.Node(3).LookupAll(w.t.Context(), "k")
		if err != nil || len(entries) != publishers {
			w.t.Fatalf("got %d entries, %v; want %d", len(entries), err, publishers)
		}
	})
}

func TestExpiryIsExactAndRevivesNothing(t *testing.T) {
	simulate(t, testnet.Config{Peers: 4}, func(w world) {
		w.put(0, "k", "long", node.TTL(time.Hour))
		time.Sleep(time.Second)
		w.isolate(3) // keeps the long-lived version
		expires := w.put(0, "k", "short", node.TTL(20*time.Second)).Expires
		time.Sleep(time.Until(expires) - time.Second)
		w.expect(1, "k", "short")
		time.Sleep(time.Until(expires))
		w.is(w.tryGet(1, "k"), node.ErrNotFound)
		time.Sleep(5 * time.Minute)
		w.net.Block(nil)
		for i := range 4 {
			w.is(w.tryGet(3-i, "k"), node.ErrNotFound)
		}
	})
}

func TestReadRepairsAStaleHolder(t *testing.T) {
	simulate(t, testnet.Config{Peers: 5}, func(w world) {
		w.net.Block(func(from, to int) bool { return from == 0 && to == 4 })
		w.put(0, "k", strings.Repeat("v", 10_000))
		time.Sleep(20 * time.Second)
		w.expect(1, "k", strings.Repeat("v", 10_000))
		time.Sleep(2 * time.Second)
		trace, err := w.Node(1).Trace(w.t.Context(), "k")
		if err != nil || len(trace.Holders) != 5 {
			w.t.Fatalf("held by %v, %v; want all five", w.numbers(trace.Holders), err)
		}
	})
}

func TestWriteGoesRoundDeadHolders(t *testing.T) {
	simulate(t, testnet.Config{Peers: 16}, func(w world) {
		order := w.byDistance("k")
		w.ok(w.Kill(order[:5]...))
		w.put(order[15], "k", "v")
		w.expect(order[14], "k", "v")
		time.Sleep(15 * time.Second)
		if got := w.holders("k"); !slices.Equal(got, order[5:13]) {
			w.t.Fatalf("held by %v, want the closest that live, %v", got, order[5:13])
		}
	})
}

func TestConcurrentWritesUnderOneKeyAgreeOnAWinner(t *testing.T) {
	simulate(t, testnet.Config{Peers: 10}, func(w world) {
		team := sharedKey(w.t)
		var writers sync.WaitGroup
		for i := range 10 {
			writers.Go(func() {
				if err := w.tryPut(i, "k", fmt.Sprint(i), team); err != nil {
					w.t.Error(err)
				}
			})
		}
		writers.Wait()
		winner, err := w.Node(0).Lookup(w.t.Context(), "k")
		w.ok(err)
		for i := range 10 {
			w.expect(i, "k", string(winner.Value))
		}
	})
}

func TestNodeNeverGoesBackToAnOlderVersion(t *testing.T) {
	config, backup := lastIsClient(2), t.TempDir()
	config.Dir = t.TempDir()
	simulate(t, config, func(w world) {
		holder := filepath.Join(config.Dir, "0")
		whileStopped := func(change func() error) {
			w.ok(w.Stop(0))
			w.ok(change())
			w.ok(w.Restart(w.t.Context(), 0))
			time.Sleep(time.Minute)
		}
		w.put(1, "k", "old")
		whileStopped(func() error { return os.CopyFS(backup, os.DirFS(holder)) })
		w.put(1, "k", "new")
		whileStopped(func() error { return errors.Join(os.RemoveAll(holder), os.Rename(backup, holder)) })
		w.expect(0, "k", "old")
		w.is(w.tryGet(1, "k"), node.ErrRegressed)
	})
}

func TestFullHoldersFailTheWriteAndAllowDeletion(t *testing.T) {
	small := func(_ int, c *node.Config) { c.PublisherQuota = 100 << 10 }
	simulate(t, testnet.Config{Peers: 3, Adjust: small}, func(w world) {
		big := strings.Repeat("v", node.MaxValue)
		w.put(0, "first", big)
		time.Sleep(time.Second)
		if err := w.tryPut(0, "second", big); err == nil || !strings.Contains(err.Error(), "quota") || errors.Is(err, node.ErrUncertain) {
			w.t.Fatalf("got %v, want a plain refusal that names the quota", err)
		}
		w.put(1, "second", big)
		w.ok(w.del(0, "first"))
		w.put(0, "third", big)
	})
}

func TestBadArgumentsAreInvalid(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1}, func(w world) {
		long := strings.Repeat("x", node.MaxKey+1)
		for _, err := range []error{
			w.tryPut(0, "", "v"), w.tryPut(0, long, "v"), w.tryPut(0, "k", "v", node.Subkey(long)),
			w.tryPut(0, "k", strings.Repeat("v", node.MaxValue+1)), w.tryPut(0, "k", "v", node.TTL(0)),
			w.tryPut(0, "k", "v", node.TTL(20*365*day)), w.tryPut(0, "k", "no CID", node.Reference()),
			w.tryPut(0, "k", "v", node.By(w.Node(0).ID())), w.del(0, "k", node.TTL(day)), w.tryGet(0, "k", node.TTL(day)), w.tryGet(0, long),
		} {
			w.is(err, node.ErrInvalid)
		}
		w.is(w.tryGet(0, "k"), node.ErrNotFound)
	})
}
