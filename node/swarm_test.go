package node_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multihash"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

// world is a swarm on a simulated network, in simulated time. Leaving the
// bubble fails the test if any goroutine outlived Close.
type world struct {
	*testnet.Swarm
	t   *testing.T
	net *testnet.Simnet
}

func simulate(t *testing.T, config testnet.Config, script func(w world)) {
	t.Helper()
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		config.Network = testnet.NewSimnet(testnet.Link{MinRTT: 20 * time.Millisecond, MaxRTT: 180 * time.Millisecond, Seed: config.Seed})
		defer config.Network.Close()
		swarm, err := testnet.Start(t.Context(), config)
		if err != nil {
			t.Fatal(err)
		}
		w := world{swarm, t, config.Network}
		defer func() { w.ok(swarm.Close()) }()
		script(w)
	})
}

func (w world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w world) is(err, want error) {
	w.t.Helper()
	if !errors.Is(err, want) {
		w.t.Fatalf("got error %v, want %v", err, want)
	}
}

func (w world) put(i int, key, value string, opts ...node.Option) node.Receipt {
	w.t.Helper()
	receipt, err := w.Node(i).Publish(w.t.Context(), key, []byte(value), opts...)
	w.ok(err)
	return receipt
}

func (w world) tryPut(i int, key, value string, opts ...node.Option) error {
	_, err := w.Node(i).Publish(w.t.Context(), key, []byte(value), opts...)
	return err
}

func (w world) del(i int, key string, opts ...node.Option) error {
	_, err := w.Node(i).Delete(w.t.Context(), key, opts...)
	return err
}

func (w world) tryGet(i int, key string, opts ...node.Option) error {
	_, err := w.Node(i).Lookup(w.t.Context(), key, opts...)
	return err
}

func (w world) expect(i int, key, want string, opts ...node.Option) node.Entry {
	w.t.Helper()
	got, err := w.Node(i).Lookup(w.t.Context(), key, opts...)
	if err != nil || !bytes.Equal(got.Value, []byte(want)) {
		w.t.Fatalf("peer %d reads %.40q as %.40q, %v; want %.40q", i, key, got.Value, err, want)
	}
	return got
}

// byDistance returns the live peers, nearest to key first.
func (w world) byDistance(key string) []int {
	target, live := kbucket.PositionOf(key), w.Live()
	slices.SortFunc(live, func(a, b int) int {
		pa, pb := kbucket.PositionOf(string(w.Node(a).ID())), kbucket.PositionOf(string(w.Node(b).ID()))
		return target.Compare(&pa, &pb)
	})
	return live
}

// holders returns who holds a live entry under key, nearest first.
func (w world) holders(key string) []int {
	w.t.Helper()
	trace, err := w.Node(w.Live()[0]).Trace(w.t.Context(), key)
	w.ok(err)
	return w.numbers(trace.Holders)
}

func (w world) numbers(ids []peer.ID) (numbers []int) {
	for _, id := range ids {
		numbers = append(numbers, w.Number(id))
	}
	return numbers
}

// isolate lets packets pass only within the group, and within the rest.
func (w world) isolate(group ...int) {
	w.net.Block(func(from, to int) bool { return slices.Contains(group, from) != slices.Contains(group, to) })
}

func (w world) through(i int) []peer.AddrInfo { return []peer.AddrInfo{w.Node(i).AddrInfo()} }

func content(text string) cid.Cid {
	sum, _ := multihash.Sum([]byte(text), multihash.SHA2_256, -1)
	return cid.NewCidV1(cid.Raw, sum)
}
