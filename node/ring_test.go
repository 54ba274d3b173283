package node_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

// within waits until check passes, for at most d of simulated time.
func (w world) within(d time.Duration, check func() error) {
	w.t.Helper()
	for deadline := time.Now().Add(d); check() != nil && time.Now().Before(deadline); {
		time.Sleep(d / 60)
	}
	w.ok(check())
}

// coordinators returns one for each ring, once the rings are as they should be.
func (w world) coordinators(d time.Duration) (numbers []int) {
	w.t.Helper()
	w.within(d, func() error { return testnet.CheckRings(w.Rings()) })
	for id, ring := range w.Rings() {
		if ring.Coordinator == id {
			numbers = append(numbers, w.Number(id))
		}
	}
	slices.Sort(numbers)
	return numbers
}

func (w world) terms() (sum uint64) {
	for _, ring := range w.Rings() {
		sum += ring.Term
	}
	return sum
}

func TestEveryRingElectsOneCoordinatorAndReplacesIt(t *testing.T) {
	for _, peers := range []int{1, 2, 3, 40} {
		t.Run(fmt.Sprint(peers), func(t *testing.T) {
			simulate(t, testnet.Config{Peers: peers}, func(w world) {
				first := w.coordinators(20 * time.Second)
				terms := w.terms()
				time.Sleep(2 * time.Minute)
				if !slices.Equal(w.coordinators(0), first) || w.terms() != terms {
					w.t.Fatal("a healthy ring elected again")
				}
				if peers < 3 {
					return
				}
				w.ok(w.Kill(first...))
				next := w.coordinators(30 * time.Second)[0]
				time.Sleep(10 * time.Second)
				// The winner's token alone crosses every link.
				if ring := w.Node(next).Ring(); ring.Phases != 1 || ring.Messages < len(ring.Members) {
					w.t.Fatalf("%+v", ring)
				}
			})
		})
	}
}

func TestOrdinaryJoinsAndLeavesNeedNoElection(t *testing.T) {
	simulate(t, testnet.Config{Peers: 6}, func(w world) {
		coordinator := w.coordinators(20 * time.Second)[0]
		term := w.Node(coordinator).Ring().Term
		w.ok(w.Add(w.t.Context(), 2))
		w.ok(w.Stop((coordinator + 1) % 6))
		w.ok(w.Kill((coordinator + 2) % 6))
		if w.coordinators(15 * time.Second)[0] != coordinator || w.Node(coordinator).Ring().Term != term {
			w.t.Fatal("there was an election")
		}
		w.ok(w.Stop(coordinator))
		if next := w.coordinators(6 * time.Second)[0]; w.Node(next).Ring().Term <= term {
			w.t.Fatal("the term did not rise")
		}
	})
}

func TestRingsSplitAndMergeAndKeepEveryCopy(t *testing.T) {
	simulate(t, testnet.Config{Peers: 10, Seed: 1}, func(w world) {
		keys := w.putMany(40)
		w.ok(w.Add(w.t.Context(), 20))
		if len(w.coordinators(30*time.Second)) < 2 {
			w.t.Fatal("30 servers did not split")
		}
		w.fullyCopied(time.Minute, keys)
		for len(w.Live()) > 10 {
			w.ok(w.Kill(w.Live()[:4]...))
			w.coordinators(40 * time.Second)
			w.fullyCopied(time.Minute, keys)
		}
	})
}

func TestOneBadLinkToTheCoordinatorElectsNobody(t *testing.T) {
	simulate(t, testnet.Config{Peers: 6}, func(w world) {
		coordinator := w.coordinators(20 * time.Second)[0]
		term, deaf := w.Node(coordinator).Ring().Term, (coordinator+1)%6
		w.net.Block(func(from, to int) bool { return from == coordinator && to == deaf })
		time.Sleep(5 * time.Minute)
		w.net.Block(nil)
		if w.coordinators(30 * time.Second)[0] != coordinator || w.Node(coordinator).Ring().Term != term {
			w.t.Fatal("there was an election")
		}
	})
}

func TestClientsStayOutOfRings(t *testing.T) {
	simulate(t, lastIsClient(4), func(w world) {
		w.coordinators(20 * time.Second)
		if ring := w.Node(3).Ring(); len(ring.Members) > 0 || len(w.Node(0).Ring().Members) != 3 {
			w.t.Fatalf("%+v", ring)
		}
	})
}

func uncoordinated(_ int, c *node.Config) { c.Uncoordinated = true }
