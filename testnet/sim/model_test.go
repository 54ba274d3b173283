package sim

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/placement"
)

func TestEventsRunByTimeAndThenInOrder(t *testing.T) {
	type planned struct {
		at     time.Duration
		number int
	}
	c, random := newClock(), rand.New(rand.NewPCG(1, 0))
	var want, got []planned
	for i := range 3000 {
		wait := time.Duration(random.IntN(50))
		if i%5 == 0 {
			c.after(wait, &peer{}, func() { t.Error("a crashed peer's event ran") })
		}
		want = append(want, planned{c.elapsed + wait, i})
		if c.after(wait, nil, func() { got = append(got, planned{c.elapsed, i}) }); i%2 == 0 {
			c.step()
		}
	}
	for len(c.events) > 0 {
		c.step()
	}
	if slices.SortStableFunc(want, func(a, b planned) int { return cmp.Compare(a.at, b.at) }); !slices.Equal(got, want) {
		t.Error("events ran out of order")
	}
}

func TestEachKeepsItsLimitAndEndsOnce(t *testing.T) {
	for n := range 12 {
		c, running, most, ran, ended := newClock(), 0, 0, 0, 0
		each(make([]int, n), 3, func(i, _ int, done func()) {
			running++
			most = max(most, running)
			finish := func() {
				running, ran = running-1, ran+1
				done()
			}
			if i%3 == 1 {
				finish()
			} else {
				c.after(time.Duration(n-i), nil, finish)
			}
		}, func() {
			if ended++; ran != n {
				t.Errorf("it ended after %d of %d", ran, n)
			}
		})
		for len(c.events) > 0 {
			c.step()
		}
		if most > 3 || ended != 1 {
			t.Errorf("%d jobs: %d at once, ended %d times", n, most, ended)
		}
	}
}

func TestRangesAndHoldersMatchASearchOfEverything(t *testing.T) {
	r := &run{swarm: newSwarm(Config{Peers: 101, Joined: 1, Seed: 1}), ctx: t.Context()}
	if err := r.found(); err != nil {
		t.Fatal(err)
	}
	keys := store{0, math.MaxUint64}
	for range 200 {
		keys = append(keys, key(r.draws.Uint64()))
	}
	slices.Sort(keys)
	for _, k := range keys {
		for _, bits := range []int{0, 1, 4, 7, 64} {
			region := k.position().Prefix(bits)
			if want := slices.DeleteFunc(slices.Clone(keys), func(k key) bool { return !region.Contains(k.position()) }); !slices.Equal(keys.within(region), want) {
				t.Fatalf("the wrong keys within %q", region)
			}
		}
		nearest := slices.SortedFunc(slices.Values(r.peers), func(a, b *peer) int { return k.position().Compare(a.position(), b.position()) })
		if !slices.Equal(r.holders(k), nearest[:placement.R]) {
			t.Fatalf("the wrong holders of %x", k)
		}
	}
}

func TestLossStrikesBothWays(t *testing.T) {
	const flights, rtt, loss = 20_000, 100 * time.Millisecond, 0.3
	s, arrived, returned := newSwarm(Config{Loss: loss}), 0.0, 0.0
	for range flights {
		arrives, returns := s.fly(0, rtt, dialTimeout)
		if arrives == rtt/2 {
			arrived++
		}
		if returns == rtt {
			returned++
		} else if returns < rtt+firstResend(rtt) {
			t.Fatalf("a reply came after %v, before a second try could bring it", returns)
		}
	}
	if math.Abs(arrived/flights-(1-loss)) > 0.02 || math.Abs(returned/flights-(1-loss)*(1-loss)) > 0.02 {
		t.Errorf("of %d first tries, %.0f arrived and %.0f were answered", flights, arrived, returned)
	}
}
