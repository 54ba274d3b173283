package index_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/index"
	"github.com/ringkad/ringkad/testnet"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// simulate opens the index on each peer of a swarm. Its branches are small, so that they split.
func simulate(t *testing.T, peers int, as func(i int) crypto.PrivKey, script func(*testing.T, []*index.Index)) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		network := testnet.NewSimnet(testnet.Link{MinRTT: 100 * time.Millisecond, MaxRTT: 100 * time.Millisecond})
		defer network.Close()
		swarm, err := testnet.Start(t.Context(), testnet.Config{Peers: peers, Network: network})
		ok(t, err)
		defer func() { ok(t, swarm.Close()) }()
		handles := make([]*index.Index, peers)
		for i := range handles {
			handles[i], err = index.Open(swarm.Node(i), index.Config{Name: "test", As: as(i), BranchItems: 8})
			ok(t, err)
		}
		script(t, handles)
	})
}

func ownKeys(int) crypto.PrivKey { return nil }

func list(t *testing.T, x *index.Index, span node.Span) (items []string) {
	t.Helper()
	for e, err := range x.Range(t.Context(), span) {
		ok(t, err)
		items = append(items, e.Key+"="+string(e.Value))
	}
	return items
}

func putAll(t *testing.T, x *index.Index, keys []string) {
	ops := make([]node.Op, len(keys))
	for i, key := range keys {
		ops[i] = node.Op{Verb: node.Put, Key: key, Value: []byte("v")}
	}
	for r := range x.Batch(t.Context(), slices.Values(ops)) {
		if r.Err != nil {
			t.Error(r.Err)
		}
	}
}

func text(random *rand.Rand, most int) (s string) {
	for range random.IntN(most + 1) {
		s += []string{"\x00", "a", "b", "q", "\xff"}[random.IntN(5)]
	}
	return s
}

// applyRandom holds a batch to a map.
func applyRandom(t *testing.T, x *index.Index, random *rand.Rand, n int, want map[string]string) {
	ops := make([]node.Op, n)
	for i := range ops {
		ops[i] = node.Op{Verb: []node.Verb{node.Put, node.Put, node.Get, node.Del}[random.IntN(4)], Key: "a" + text(random, 4)}
		if ops[i].Verb == node.Put {
			ops[i].Value = fmt.Append(nil, random.IntN(1000))
		}
	}
	for i, r := range slices.Collect(x.Batch(t.Context(), slices.Values(ops))) {
		op := ops[i]
		value, held := want[op.Key]
		if missing := !held && op.Verb != node.Put; missing != errors.Is(r.Err, node.ErrNotFound) || !missing && r.Err != nil ||
			op.Verb == node.Get && string(r.Entry.Value) != value {
			t.Fatalf("%s %q gives %q, %v; it is %q", op.Verb, op.Key, r.Entry.Value, r.Err, value)
		}
		if op.Verb == node.Del {
			delete(want, op.Key)
		}
		if op.Verb == node.Put {
			want[op.Key] = string(op.Value)
		}
	}
}

func TestIndexMatchesASortedMap(t *testing.T) {
	simulate(t, 1, ownKeys, func(t *testing.T, x []*index.Index) {
		random, want := rand.New(rand.NewPCG(1, 1)), map[string]string{}
		for round := range 40 {
			applyRandom(t, x[0], random, []int{1, 5, 60}[round%3], want)
			span := node.Span{Prefix: "a" + text(random, 1), From: text(random, 3), To: text(random, 3), Reverse: round%2 == 0}
			if span.Check() != nil || round > 37 {
				span = node.Span{Reverse: span.Reverse}
			}
			var items []string
			for _, key := range slices.Sorted(maps.Keys(want)) {
				if strings.HasPrefix(key, span.Prefix) && key >= span.From && (span.To == "" || key < span.To) {
					items = append(items, key+"="+want[key])
				}
			}
			if span.Reverse {
				slices.Reverse(items)
			}
			if got := list(t, x[0], span); !slices.Equal(got, items) {
				t.Fatalf("round %d: %q gives %q, not %q", round, fmt.Sprint(span), got, items)
			}
		}
	})
}

func TestConcurrentSplitsLoseNothing(t *testing.T) {
	team, _, _ := crypto.GenerateEd25519Key(nil)
	simulate(t, 4, func(i int) crypto.PrivKey { return []crypto.PrivKey{team, team, team, nil}[i] }, func(t *testing.T, x []*index.Index) {
		var want []string
		var writing sync.WaitGroup
		for i := range x {
			// Each sees other keys first, so they split the same branches in different ways.
			var keys []string
			for n := range 45 {
				keys = append(keys, fmt.Sprintf("item %03d", (n*4+i+50*i*4)%180))
			}
			want = append(want, keys...)
			writing.Go(func() {
				time.Sleep(time.Duration(i) * 70 * time.Millisecond)
				for some := range slices.Chunk(keys, 5+4*i) {
					putAll(t, x[i], some)
				}
			})
		}
		writing.Wait()
		slices.Sort(want)
		if got := strings.Join(list(t, x[0], node.Span{}), ""); got != strings.Join(want, "=v")+"=v" {
			t.Fatalf("the index has %s", got)
		}
		var gets []node.Op
		for _, key := range want {
			gets = append(gets, node.Op{Verb: node.Get, Key: key})
		}
		for r := range x[1].Batch(t.Context(), slices.Values(gets)) {
			ok(t, r.Err)
		}
	})
}

func TestAscendingKeysWithALongPrefixStayShallow(t *testing.T) {
	simulate(t, 2, ownKeys, func(t *testing.T, x []*index.Index) {
		var keys []string
		for i := range 400 {
			keys = append(keys, fmt.Sprintf("%0*d", index.MaxKey, i))
		}
		for some := range slices.Chunk(keys, 40) {
			putAll(t, x[0], some)
		}
		start := time.Now()
		if got := list(t, x[1], node.Span{From: keys[398]}); len(got) != 2 || time.Since(start) > time.Second {
			t.Errorf("the last %d items took %v", len(got), time.Since(start))
		}
		if _, err := x[0].Put(t.Context(), keys[0]+"0", nil, 0); !errors.Is(err, node.ErrInvalid) {
			t.Error("a key past the limit gives", err)
		}
	})
}
