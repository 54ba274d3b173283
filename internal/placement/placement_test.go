package placement

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

func swarm(seed, size int) []*kbucket.Contact {
	all := make([]*kbucket.Contact, size)
	for i := range all {
		all[i] = kbucket.NewContact(peer.ID(fmt.Sprint(seed, "/", i)), nil)
	}
	return all
}

func covers(ranges []kbucket.Prefix, key *kbucket.Position) bool {
	return slices.ContainsFunc(ranges, func(r kbucket.Prefix) bool { return r.Contains(key) })
}

func TestPlacementAgreesWithSortingTheWholeSwarm(t *testing.T) {
	for seed, size := range []int{1, 2, 8, 9, 15, 16, 17, 24, 48, 100, 300, 300, 300} {
		all := swarm(seed, size)
		self := all[0]
		p := New(RingPrefix(self.Position(), all[1:]), all...)
		me := p.Index(self.ID())
		if len(p.Members) < min(size, R) {
			t.Fatalf("%d servers: a ring of %d", size, len(p.Members))
		}
		held, foreign := p.Shared(me, me), p.Foreign(me)
		for i := range 2000 {
			key := kbucket.PositionOf(fmt.Sprint(i))
			slices.SortFunc(all, func(a, b *kbucket.Contact) int { return key.Compare(a.Position(), b.Position()) })
			holds := slices.Index(all, self) < R
			if p.Holds(me, &key) != holds || holds && !covers(held, &key) || !holds && !covers(foreign, &key) {
				t.Fatalf("%d servers, key %d: holds should be %v", size, i, holds)
			}
			for _, other := range all[:min(size, R)] {
				if holds && !covers(p.Shared(me, p.Index(other.ID())), &key) {
					t.Fatalf("%d servers: key %d is not shared with one of its holders", size, i)
				}
			}
		}
	}
}

func TestMembersOfARingAgreeOnItsPrefix(t *testing.T) {
	all := swarm(1, 200)
	prefixOf := func(c *kbucket.Contact) kbucket.Prefix {
		return RingPrefix(c.Position(), slices.DeleteFunc(slices.Clone(all), func(other *kbucket.Contact) bool { return other == c }))
	}
	for _, c := range all {
		prefix := prefixOf(c)
		if halves := prefix.Split(1); len(Inside(halves[0], all...)) >= R && len(Inside(halves[1], all...)) >= R {
			t.Fatalf("ring %q should have split", prefix)
		}
		for _, member := range Inside(prefix, all...) {
			if prefixOf(member) != prefix {
				t.Fatalf("ring %q has a member in %q", prefix, prefixOf(member))
			}
		}
	}
}

// store is a model of one member's entries.
type store map[kbucket.Position]bool

func (s store) fingerprints(ranges ...kbucket.Prefix) ([]protocol.Fingerprint, error) {
	sums := make([]protocol.Fingerprint, len(ranges))
	for key := range s {
		for i, r := range ranges {
			if r.Contains(&key) {
				sums[i] = sums[i].Plus(protocol.Digest(key).Fingerprint())
			}
		}
	}
	return sums, nil
}

// round carries out one plan, and returns how many pulls it had.
func round(t *testing.T, p *Placement, stores []store, number uint64) (pulls int) {
	t.Helper()
	reports := make([][]protocol.Fingerprint, len(stores))
	for i, s := range stores {
		reports[i], _ = p.Report(i, s.fingerprints)
	}
	for to, sources := range p.Plan(reports, number) {
		senders := map[kbucket.Position]int{}
		for _, source := range sources {
			pulls++
			for key := range maps.Clone(stores[p.Index(source.From.ID())]) {
				if covers(source.Ranges, &key) {
					if stores[to][key], senders[key] = true, senders[key]+1; senders[key] > 1 || !p.Holds(to, &key) {
						t.Fatal("a key has two senders, or goes to one that should not hold it")
					}
				}
			}
		}
	}
	return pulls
}

func TestRoundsRestoreEveryCopyAndThenRest(t *testing.T) {
	for seed := range 30 {
		p, random := New(kbucket.Prefix{}, swarm(seed, 2+seed%14)...), rand.New(rand.NewPCG(uint64(seed), 0))
		stores, want := make([]store, len(p.Members)), make([]store, len(p.Members))
		for i := range stores {
			stores[i], want[i] = store{}, store{}
		}
		for k := range 100 {
			key, copies := kbucket.PositionOf(fmt.Sprint(k)), 0
			for _, i := range random.Perm(len(stores)) {
				if p.Holds(i, &key) {
					if want[i][key] = true; copies == 0 || random.IntN(3) == 0 {
						stores[i][key], copies = true, copies+1
					}
				}
			}
		}
		for number := uint64(0); round(t, p, stores, number) > 0; number++ {
			if number == 20 {
				t.Fatalf("seed %d: the rounds do not end", seed)
			}
		}
		if !slices.EqualFunc(stores, want, maps.Equal) {
			t.Fatalf("seed %d: the rounds ended with copies missing", seed)
		}
	}
}
