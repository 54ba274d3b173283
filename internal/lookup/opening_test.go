package lookup

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ringkad/ringkad/kbucket"
)

// opened is a lookup among some of 1,000 peers, each with the delay of its rank.
func opened(t *testing.T, width, every int, outlook Outlook, delay func(rank int) time.Duration) script {
	var seeds []*kbucket.Contact
	for i, c := range ranked(1000)[:40*every] {
		if i%every == 0 {
			seeds = append(seeds, c)
		}
	}
	s := script{New(Config{Width: width, Patience: fixedPatience}, seeds), t}
	outlook.SwarmSize, outlook.Delay = 1000, func(c *kbucket.Contact) time.Duration { return delay(slices.Index(seeds, c)) }
	s.Open(outlook)
	return s
}

func far(int) time.Duration { return 100 * ms }

func TestDenseSeedsAreAllAskedAndSparseOnesWithScouts(t *testing.T) {
	dense := opened(t, 12, 1, Outlook{}, far)
	if dense.expectAsks(0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11); !dense.Settled() {
		t.Fatal("a write should go with these requests")
	}
	opened(t, 12, 1, Outlook{Most: 2}, far).expectAsks(0, 0, 1)
	sparse := opened(t, 12, 10, Outlook{}, func(rank int) time.Duration {
		return map[bool]time.Duration{true: 30 * ms, false: 100 * ms}[rank == 9 || rank == 39]
	})
	if sparse.expectAsks(0, 9, 0, 1, 2, 3, 4, 5, 6, 7); sparse.Settled() { // 39 is as quick, but a whole hop away
		t.Fatal("a write should wait")
	}
}

func TestNearbyMajorityIsAskedFirst(t *testing.T) {
	start := func() script {
		s := opened(t, 4, 1, Outlook{Majority: true}, func(rank int) time.Duration { return time.Duration(9-rank) * ms })
		s.expectAsks(0, 1, 2, 3)
		return s
	}
	s := start()
	for _, rank := range []int{1, 2, 3} {
		s.expectAsks(ms)
		s.Answer(s.candidates[rank], nil, nil, at(ms))
	}
	s.expectAsks(ms, 0) // the caller wants more
	start().expectAsks(100*ms, 0, 4, 5, 6, 7)
	opened(t, 4, 1, Outlook{Majority: true}, far).expectAsks(0, 0, 1, 2, 3)
}

func TestSweepSeesEveryPeer(t *testing.T) {
	all, random, seen, lookups := ranked(1000), rand.New(rand.NewPCG(1, 0)), map[*kbucket.Contact]bool{}, 0
	for regions := []kbucket.Prefix{{}}; len(regions) > 0; lookups++ {
		target := kbucket.PositionOf(regions[0].Key(random))
		slices.SortFunc(all, func(a, b *kbucket.Contact) int { return target.Compare(a.Position(), b.Position()) })
		for _, c := range all[:kbucket.K] {
			seen[c] = true
		}
		regions = append(regions[1:], New(Config{Target: target}, all[:kbucket.K]).Unseen(regions[0], 16)...)
	}
	if len(seen) != len(all) || lookups > len(all)/10 {
		t.Fatalf("%d lookups saw %d peers", lookups, len(seen))
	}
}
