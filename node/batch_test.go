package node_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

// numbered returns n operations, made as they are read.
func numbered(n int, op func(i int) node.Op) iter.Seq[node.Op] {
	return func(yield func(node.Op) bool) {
		for i := range n {
			if !yield(op(i)) {
				return
			}
		}
	}
}

func putNumber(i int) node.Op {
	return node.Op{Verb: node.Put, Key: fmt.Sprint("key ", i), Value: fmt.Append(nil, i)}
}

func getNumber(i int) node.Op { return node.Op{Verb: node.Get, Key: fmt.Sprint("key ", i)} }

// batch fails the test unless all n operations succeed.
func (w world) batch(i, n int, op func(i int) node.Op) []node.Result {
	w.t.Helper()
	results := slices.Collect(w.Node(i).Batch(w.t.Context(), numbered(n, op)))
	for line, r := range results {
		if r.Err != nil {
			w.t.Fatalf("operation %d: %v", line, r.Err)
		}
	}
	if len(results) != n {
		w.t.Fatalf("%d results for %d operations", len(results), n)
	}
	return results
}

func (w world) expectNumbers(i, n int) {
	w.t.Helper()
	for number, r := range w.batch(i, n, getNumber) {
		if string(r.Entry.Value) != strconv.Itoa(number) {
			w.t.Fatalf("key %d reads as %q", number, r.Entry.Value)
		}
	}
}

// model is what the manual says of operations that run one by one.
type model map[[2]string]map[peer.ID]cell

type cell struct {
	value   string
	count   int64
	counter bool
}

func (m model) apply(publisher peer.ID, op node.Op, counted map[string]bool) string {
	address := [2]string{op.Key, op.Subkey}
	if m[address] == nil {
		m[address] = map[peer.ID]cell{}
	}
	own, held := m[address][publisher]
	id := fmt.Sprint(address, publisher, op.ID)
	switch {
	case op.Verb == node.Get:
		return m.get(address, op.By)
	case op.Verb == node.Del && !held:
		return "none"
	case op.Verb == node.Del:
		delete(m[address], publisher)
	case op.ID != "" && counted[id]:
	case held && own.counter != (op.Verb == node.Add):
		return "mixed"
	case op.Verb == node.Put:
		m[address][publisher] = cell{value: string(op.Value)}
	default:
		m[address][publisher], counted[id] = cell{count: own.count + op.N, counter: true}, true
	}
	return "done"
}

func (m model) get(address [2]string, by peer.ID) string {
	values, total, counters := map[string]bool{}, int64(0), 0
	for publisher, c := range m[address] {
		if by != "" && by != publisher {
			continue
		} else if total += c.count; c.counter {
			counters++
		} else {
			values[c.value] = true
		}
	}
	switch {
	case counters > 0 && len(values) > 0:
		return "mixed"
	case counters > 0:
		return fmt.Sprint("value ", total)
	case len(values) > 1:
		return "conflict"
	}
	for value := range values {
		return "value " + value
	}
	return "none"
}

func describeResult(op node.Op, r node.Result) string {
	switch {
	case errors.Is(r.Err, node.ErrNotFound):
		return "none"
	case errors.Is(r.Err, node.ErrMixed):
		return "mixed"
	case errors.As(r.Err, new(*node.ConflictError)):
		return "conflict"
	case r.Err != nil:
		return r.Err.Error()
	case op.Verb == node.Get:
		return "value " + string(r.Entry.Value)
	}
	return "done"
}

func (w world) randomOp(random *rand.Rand, keys int) node.Op {
	op := node.Op{Key: fmt.Sprint(random.IntN(keys)), Subkey: []string{"", "\x00"}[random.IntN(2)]}
	switch op.Verb = []node.Verb{node.Put, node.Get, node.Get, node.Del, node.Add}[random.IntN(5)]; op.Verb {
	case node.Put:
		op.Value = bytes.Repeat([]byte{byte('a' + random.IntN(2))}, []int{0, 1, 1, 1, 5000}[random.IntN(5)])
		op.TTL = time.Duration(random.IntN(2)) * day
	case node.Add:
		if op.N = random.Int64N(7) - 3; random.IntN(3) == 0 {
			op.ID = fmt.Sprint("id ", op.N)
		}
	case node.Get:
		op.By = []peer.ID{"", "", w.Node(0).ID(), w.Node(1).ID()}[random.IntN(4)]
	default:
	}
	return op
}

func TestBatchesMatchOneByOne(t *testing.T) {
	simulate(t, testnet.Config{Peers: 10}, func(w world) {
		want, counted := model{}, map[string]bool{}
		for seed := range uint64(16) {
			random := rand.New(rand.NewPCG(seed, 0))
			n, keys := w.Node(random.IntN(2)), 1+random.IntN(30)
			ops := slices.Collect(numbered([]int{1, 10, 100, 300}[seed%4], func(int) node.Op { return w.randomOp(random, keys) }))
			results := slices.Collect(n.Batch(w.t.Context(), slices.Values(ops)))
			for i, op := range ops {
				if got, want := describeResult(op, results[i]), want.apply(n.ID(), op, counted); got != want {
					w.t.Fatalf("seed %d, operation %d, %+.40v: got %.40q, want %.40q", seed, i, op, got, want)
				}
			}
		}
		for address := range want {
			op := node.Op{Verb: node.Get, Key: address[0], Subkey: address[1]}
			if got, want := describeResult(op, w.Node(5).Do(w.t.Context(), op)), want.get(address, ""); got != want {
				w.t.Fatalf("in the end %q reads as %.40q, not %.40q", address, got, want)
			}
		}
	})
}

func TestBatchReachesTheClosestServersThroughChurn(t *testing.T) {
	simulate(t, testnet.Config{Peers: 26}, func(w world) {
		const keys = 150
		w.batch(0, keys, putNumber) // the next one starts from what this has charted
		w.ok(w.Add(w.t.Context(), 4))
		w.ok(w.Kill(3, 4, 5))
		start := time.Now()
		for i, r := range w.batch(0, keys, func(i int) node.Op { return putNumber(keys + i) }) {
			if r.Receipt.Copies != 8 {
				w.t.Fatalf("key %d has %d copies", keys+i, r.Receipt.Copies)
			}
		}
		if took := time.Since(start); took > 10*time.Second {
			w.t.Errorf("three dead holders cost %v", took)
		}
		for i := keys; i < 2*keys; i += 15 {
			if key := putNumber(i).Key; !slices.Equal(w.holders(key), w.byDistance(key)[:8]) {
				w.t.Errorf("%s is on %v, not %v", key, w.holders(key), w.byDistance(key)[:8])
			}
		}
		w.expectNumbers(29, 2*keys)

		for i, r := range w.batch(1, 40, func(i int) node.Op { return node.Op{Verb: node.Provide, CID: content(strconv.Itoa(i % 30))} }) {
			if r.Receipt.Copies != 20 {
				w.t.Fatalf("content %d was announced to %d servers", i, r.Receipt.Copies)
			}
			w.ok(w.Node(2).FindProviders(w.t.Context(), content(strconv.Itoa(i%30)), func(peer.AddrInfo) bool { return false }))
		}
	})
}

func TestBatchOfLargeValuesIsCutAndKeepsItsOrder(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1}, func(w world) {
		const keys = 400 // 25 MiB
		value := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, node.MaxValue) }
		w.batch(0, keys, func(i int) node.Op { return node.Op{Verb: node.Put, Key: getNumber(i).Key, Value: value(i), TTL: day} })
		results := w.batch(0, 3*keys, func(i int) node.Op {
			if i/keys == 1 {
				return putNumber(i % keys)
			}
			return getNumber(i % keys)
		})
		for i := range keys {
			if !bytes.Equal(results[i].Entry.Value, value(i)) || string(results[2*keys+i].Entry.Value) != strconv.Itoa(i) {
				w.t.Fatalf("key %d reads as %.8q and then %.8q", i, results[i].Entry.Value, results[2*keys+i].Entry.Value)
			}
		}
	})
}

func TestBatchAnswersBeforeItsInputEnds(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w world) {
		answered, count := make(chan struct{}), 0
		for r := range w.Node(0).Batch(w.t.Context(), numbered(3, func(i int) node.Op {
			if i > 0 {
				<-answered
			}
			return putNumber(i)
		})) {
			if w.ok(r.Err); count < 2 {
				answered <- struct{}{}
			}
			count++
		}
		w.expectNumbers(1, 3)

		ctx, cancel := context.WithCancel(w.t.Context())
		defer cancel()
		for range w.Node(0).Batch(ctx, numbered(math.MaxInt, func(int) node.Op { return getNumber(0) })) {
			if cancel(); count > 10_000 {
				w.t.Fatal("the batch goes on after its context has ended")
			}
			count++
		}
	})
}

func TestBatchSaysWhatFailed(t *testing.T) {
	simulate(t, testnet.Config{Peers: 4}, func(w world) {
		results := slices.Collect(w.Node(0).Batch(w.t.Context(), slices.Values([]node.Op{
			putNumber(0), {Verb: "swap", Key: "k"}, {Verb: node.Get, Key: "k", TTL: day}, {Verb: node.Provide}, {Verb: node.Put}, putNumber(1),
		})))
		for _, r := range results[1:5] {
			w.is(r.Err, node.ErrInvalid)
		}
		w.expectNumbers(1, 2)

		w.batch(0, 200, putNumber)
		w.isolate(0)
		start := time.Now()
		for _, r := range w.batch(0, 200, getNumber) {
			if !r.Entry.Stale {
				w.t.Fatal("what a peer finds while it is cut off is not marked")
			}
		}
		for r := range w.Node(0).Batch(w.t.Context(), numbered(1000, putNumber)) {
			w.is(r.Err, node.ErrCutOff)
		}
		if took := time.Since(start); took > time.Minute {
			w.t.Errorf("being cut off took %v to show", took)
		}
	})
}

func TestManyEntriesAreRenewedTogether(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w world) {
		first := w.batch(0, 40, putNumber)[0].Receipt
		w.batch(0, 1, func(int) node.Op { return node.Op{Verb: node.Del, Key: getNumber(39).Key} })
		time.Sleep(11 * time.Hour)
		for i, r := range w.batch(1, 39, getNumber) {
			if !r.Entry.Expires.After(first.Expires.Add(9 * time.Hour)) {
				w.t.Fatalf("key %d expires at %v, as it did", i, r.Entry.Expires)
			}
		}
		w.is(w.tryGet(1, getNumber(39).Key), node.ErrNotFound)
	})
}

func TestBatchIsRightAfterAnOutage(t *testing.T) {
	simulate(t, testnet.Config{Peers: 30, Adjust: func(_ int, c *node.Config) { c.Uncoordinated = true }}, func(w world) {
		const keys = 40
		w.batch(0, keys, putNumber)
		w.isolate(0)
		time.AfterFunc(4*time.Second, func() { w.isolate() })
		for r := range w.Node(0).Batch(w.t.Context(), numbered(keys, getNumber)) {
			if errors.Is(r.Err, node.ErrNotFound) {
				w.t.Fatal("during the outage a key is said not to exist")
			}
		}
		time.Sleep(20 * time.Second)
		w.batch(0, keys, func(i int) node.Op { return putNumber(keys + i) })
		w.expectNumbers(0, 2*keys)
		w.expectNumbers(2, 2*keys)
	})
}
