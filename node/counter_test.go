package node_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

func (w world) add(i int, key string, n int64, opts ...node.Option) {
	w.t.Helper()
	_, err := w.Node(i).Add(w.t.Context(), key, n, opts...)
	w.ok(err)
}

// addSurely gives up on some tries half-way, and repeats each under its id.
func (w world) addSurely(i int, key string, n int64, patience time.Duration, opts ...node.Option) (retries int) {
	for id := ""; ; retries, patience = retries+1, 2*patience {
		ctx, cancel := context.WithTimeout(w.t.Context(), patience)
		_, err := w.Node(i).Add(ctx, key, n, append(opts, node.ID(id))...)
		cancel()
		failure, ok := errors.AsType[*node.AddError](err)
		if !ok || retries > 10 {
			if err != nil {
				w.t.Error(err)
			}
			return retries
		}
		id = failure.ID
	}
}

func TestEightPeersCountExactlyWhileHoldersDie(t *testing.T) {
	simulate(t, testnet.Config{Peers: 20}, func(w world) {
		const adds = 25
		team, _, _ := crypto.GenerateEd25519Key(nil)
		near := w.byDistance("hits")
		var adding sync.WaitGroup
		retries := make([]int, 8)
		for k, i := range near[12:] {
			adding.Go(func() {
				for n := range int64(adds) {
					retries[k] += w.addSurely(i, "hits", n-3, time.Duration(50+20*n)*time.Millisecond, node.As([]crypto.PrivKey{nil, team}[k%2]))
				}
			})
		}
		for _, i := range near[:6] {
			time.Sleep(2 * time.Second)
			w.ok(w.Kill(i))
		}
		adding.Wait()
		total := strconv.Itoa(8 * (adds*(adds-1)/2 - 3*adds))
		for _, i := range w.Live() {
			w.expect(i, "hits", total)
		}
		all, err := w.Node(near[9]).LookupAll(w.t.Context(), "hits")
		if w.ok(err); len(all) != 5 || slices.Max(retries) == 0 {
			w.t.Errorf("%d publishers have counts, after %v retries", len(all), retries)
		}
	})
}

func TestDeletingACounterRestartsEveryWriter(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3}, func(w world) {
		key, _, _ := crypto.GenerateEd25519Key(nil)
		team := node.As(key)
		w.add(2, "hits", 1000)
		// However an add and a deletion overlap, what was counted before is gone.
		for lead := -300 * time.Millisecond; lead <= 300*time.Millisecond; lead += 50 * time.Millisecond {
			w.add(0, "hits", 100, team)
			w.add(1, "hits", 100, team)
			var both sync.WaitGroup
			both.Go(func() { time.Sleep(-lead); w.add(0, "hits", 1, team) })
			both.Go(func() { time.Sleep(lead); w.ok(w.del(1, "hits", team)) })
			both.Wait()
			if e, err := w.Node(2).Lookup(w.t.Context(), "hits"); err != nil || e.Count != 1000 && e.Count != 1001 {
				w.t.Fatalf("with a lead of %v the total is %d, %v", lead, e.Count, err)
			}
		}
		w.ok(w.del(2, "hits"))
		w.add(2, "hits", 2, node.TTL(time.Minute), node.ID("once"))
		time.Sleep(time.Minute)
		w.add(2, "hits", 2, node.TTL(time.Minute), node.ID("once"))
		w.is(w.tryGet(0, "hits", node.By(w.Node(2).ID())), node.ErrNotFound)
	})
}

func TestCountsOverflowWithAnError(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3}, func(w world) {
		w.add(0, "k", math.MaxInt64)
		_, err := w.Node(0).Add(w.t.Context(), "k", 1)
		w.is(err, node.ErrOverflow)
		w.add(1, "k", 1)
		w.is(w.tryGet(2, "k"), node.ErrOverflow)
		w.expect(2, "k", "1", node.By(w.Node(1).ID()))
		w.add(2, "k", -1)
		w.expect(1, "k", strconv.Itoa(math.MaxInt64))
	})
}

func TestAnIDCountsOnceAcrossRestarts(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1, Dir: t.TempDir()}, func(w world) {
		w.add(0, "k", 5, node.ID("a"))
		w.ok(w.Kill(0))
		w.ok(w.Restart(w.t.Context(), 0))
		w.add(0, "k", 5, node.ID("a"))
		w.add(0, "k", 1)
		_, err := w.Node(0).Add(w.t.Context(), "k", 6, node.ID("a"))
		w.is(err, node.ErrInvalid)
		w.expect(0, "k", "6")
	})
}
