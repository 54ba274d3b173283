package share_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/ipfs/go-cid"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/share"
	"github.com/ringkad/ringkad/testnet"
)

func (w *world) timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// providers has the first peers share one file, each at the given rate.
func (w *world) providers(size int, rates ...int64) (root cid.Cid) {
	w.write(".", tree{"in": noise(1, size)})
	for i, rate := range rates {
		w.start(i, share.Config{UploadRate: rate})
		root = w.share(i, "in")
	}
	return root
}

func TestProvidersAddUp(t *testing.T) {
	simulate(t, testnet.Config{Peers: 4}, func(w *world) {
		root := w.providers(24*mib, 2*mib, 2*mib, 2*mib)
		if took := w.timed(func() { w.fetch(3, root, "out", share.FetchOptions{}) }); took < 3*time.Second || took > 6*time.Second {
			w.t.Fatalf("24 MiB from three at 2 MiB/s took %v", took)
		}
		w.same("in", "out")
	})
}

func TestSlowAndDeadProvidersCostNoLongStall(t *testing.T) {
	simulate(t, testnet.Config{Peers: 6}, func(w *world) {
		root := w.providers(16*mib, 4*mib, 4*mib, share.MinRate, 0)
		w.crash(3)
		killed := false
		options := share.FetchOptions{Progress: func(p share.Progress) {
			if p.Bytes >= 4*mib && !killed {
				killed = true
				w.Socket(0).SetDown(true)
			}
		}}
		if took := w.timed(func() { w.fetch(5, root, "out", options) }); took > 6*time.Second {
			w.t.Fatalf("what one provider serves in 4 s took %v", took)
		}
		w.same("in", "out")
	})
}

func TestFastProviderIsFoundAmongSlowOnes(t *testing.T) {
	simulate(t, testnet.Config{Peers: 6}, func(w *world) {
		root := w.providers(8*mib, share.MinRate, share.MinRate, share.MinRate, share.MinRate, 0)
		if took := w.timed(func() { w.fetch(5, root, "out", share.FetchOptions{}) }); took > 10*time.Second {
			w.t.Fatalf("it took %v", took)
		}
	})
}

func TestOnlyProviderMayBeSlow(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w *world) {
		w.fetch(1, w.providers(mib+1, share.MinRate), "out", share.FetchOptions{})
		w.same("in", "out")
	})
}

func TestDownloadCaps(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3}, func(w *world) {
		root := w.providers(8*mib, 0)
		w.start(1, share.Config{DownloadRate: mib})
		for i, options := range map[int]share.FetchOptions{1: {}, 2: {Rate: mib}} {
			if took := w.timed(func() {
				_, err := w.on(i).Stream(w.t.Context(), share.Ref{CID: root}, io.Discard, options)
				w.ok(err)
			}); took < 7*time.Second || took > 10*time.Second {
				w.t.Fatalf("8 MiB at 1 MiB/s took %v on peer %d", took, i)
			}
		}
	})
}

func TestNextTryMovesOnlyWhatIsMissing(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w *world) {
		w.write("in", tree{"a/large": noise(1, 6*mib), "b": noise(2, 1000), "c/large": noise(3, 6*mib), "link": "-> b"})
		root := w.share(0, "in")
		ctx, interrupt := context.WithCancel(w.t.Context())
		defer interrupt()
		first, err := w.on(1).Fetch(ctx, share.Ref{CID: root}, w.path("out"), share.FetchOptions{Progress: func(p share.Progress) {
			if p.Bytes >= 8*mib {
				interrupt()
			}
		}})
		w.is(err, context.Canceled, "the next try goes on")
		if _, err := os.Lstat(w.path("out")); err == nil {
			w.t.Fatal("the output appeared before it was complete")
		}
		// A power cut may leave anything in what was written.
		stage, _ := filepath.Glob(w.path(".*.partial/content/a/large"))
		file, err := os.OpenFile(stage[0], os.O_WRONLY, 0)
		w.ok(err)
		_, err = file.WriteAt([]byte("spoiled"), 100)
		w.ok(errors.Join(err, file.Close()))

		second := w.fetch(1, root, "out", share.FetchOptions{Seed: true})
		if missing := second.Total - first.Bytes; second.Received < missing || second.Received > missing+mib {
			w.t.Fatalf("%d bytes were missing, and it moved %d", missing, second.Received)
		}
		w.same("in", "out")
		w.only("in", "out")
		w.crash(0)
		if w.problem(1) != "" || w.fetch(1, root, "local", share.FetchOptions{}).Received > 0 {
			w.t.Fatal("the seed lacks the blocks that were there already")
		}
	})
}

func TestNobodyOrNobodyUseful(t *testing.T) {
	simulate(t, testnet.Config{Peers: 5}, func(w *world) {
		ctx, root := w.t.Context(), cid.MustParse("bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4")
		var err error
		if took := w.timed(func() { _, err = w.tryFetch(0, root, "out", share.FetchOptions{}) }); took > time.Second {
			w.t.Fatal(took)
		}
		w.is(err, node.ErrNotFound, "nobody provides")
		w.on(2)
		var failures []string
		for i, failure := range map[int]string{1: "it does not speak Bitswap", 2: "it does not have block", 3: "it cannot be reached"} {
			w.ok(w.Node(i).Provide(ctx, root, true))
			failures = append(failures, w.Node(i).ID().String()+": "+failure)
		}
		w.ok(w.Kill(3))
		time.Sleep(time.Minute)
		_, err = w.tryFetch(0, root, "out", share.FetchOptions{})
		for _, failure := range failures {
			if w.is(err, nil, failure); errors.Is(err, node.ErrNotFound) {
				w.t.Fatal(err)
			}
		}
		w.only()
	})
}

func TestSlowLinkIsNotSpreadTooThin(t *testing.T) {
	simulate(t, testnet.Config{Peers: 5}, func(w *world) {
		root := w.providers(8*mib, 0, 0, 0, 0)
		w.start(4, share.Config{DownloadRate: share.MinRate})
		if took := w.timed(func() { w.fetch(4, root, "out", share.FetchOptions{}) }); took > (256+3*32+10)*time.Second { // each other provider gets one race
			w.t.Fatalf("what the cap lets through in 256 s took %v", took)
		}
	})
}

func TestCappedProviderServesACrowdInTurn(t *testing.T) {
	const crowd = 15
	simulate(t, testnet.Config{Peers: 1 + crowd}, func(w *world) {
		root := w.providers(mib, 256<<10)
		var all sync.WaitGroup
		for i := range crowd {
			service := w.on(1 + i)
			all.Go(func() {
				if _, err := service.Stream(w.t.Context(), share.Ref{CID: root}, io.Discard, share.FetchOptions{}); err != nil {
					w.t.Error(err)
				}
			})
		}
		all.Wait()
	})
}
