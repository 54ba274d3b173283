package node_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

func TestBatchWindowsEndAtTheirLimits(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1}, func(w world) {
		// A cancelled batch ends with the window that is under way. An option that it
		// does not take has each operation fail at no cost.
		firstWindow := func(first, rest node.Op, count int) (results int) {
			ctx, cancel := context.WithCancel(w.t.Context())
			defer cancel()
			ops := func(yield func(node.Op) bool) {
				for i, op := 0, first; i < count && yield(op); i++ {
					op = rest
				}
			}
			for range w.Node(0).Batch(ctx, ops, node.TTL(time.Hour)) {
				cancel()
				results++
			}
			return results
		}
		put := func(bytes int) node.Op {
			return node.Op{Verb: node.Put, Key: "k", Subkey: "s", Value: slices.Repeat([]byte{'v'}, bytes-len("ks"))}
		}
		get, provide, large := node.Op{Verb: node.Get, Key: "k"}, node.Op{Verb: node.Provide}, put(64<<10)
		for name, c := range map[string]struct {
			first, rest node.Op
			window      int
		}{
			"operations":        {get, get, 4096},
			"provides":          {provide, provide, 131_072},
			"8 MiB":             {large, large, 128},
			"a byte below that": {put(64<<10 - 1), large, 129},
		} {
			if got := firstWindow(c.first, c.rest, c.window+1); got != c.window {
				w.t.Errorf("%s: a window of %d, want %d", name, got, c.window)
			}
		}
	})
}

func TestABatchCarriesOutAWholeWindowAtOnce(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1}, func(w world) {
		ctx, cancel := context.WithCancel(w.t.Context())
		defer cancel()
		done := 0
		for r := range w.Node(0).Batch(ctx, slices.Values(slices.Repeat([]node.Op{{Verb: node.Get, Key: "k"}}, 4097))) {
			if cancel(); errors.Is(r.Err, node.ErrNotFound) {
				done++
			}
		}
		if done != 4096 {
			w.t.Fatalf("%d operations were done by the first result", done)
		}
	})
}
