//go:build speed && unix

package compare

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/index"
	"github.com/ringkad/ringkad/testnet"
)

// holdersOf returns the numbers of the live servers that should hold a key.
func holdersOf(swarm *testnet.Swarm, key string) (numbers []int) {
	servers := contactsOf(swarm)
	servers = slices.DeleteFunc(servers, func(c *kbucket.Contact) bool { return !swarm.Node(swarm.Number(c.ID())).Status().Serving })
	for _, id := range holders(servers, key) {
		numbers = append(numbers, swarm.Number(id))
	}
	return numbers
}

// TestRange reads 20,000 subkeys in simulated time, and again while each of their
// holders is killed and new servers join.
func TestRange(t *testing.T) {
	const servers, subkeys = 24, 20_000
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, usualLink())
		swarm := withClients(t, servers, 2, testnet.Config{Network: w.net})
		for r := range swarm.Node(servers).Batch(t.Context(), numbered(subkeys, func(i int) node.Op {
			return node.Op{Verb: node.Put, Key: "log", Subkey: fmt.Sprintf("%05d", i), Value: fmt.Append(nil, i)}
		})) {
			w.ok(r.Err)
		}
		first := holdersOf(swarm, "log")
		for _, churn := range []bool{false, true} {
			i, start, paused := 0, time.Now(), time.Duration(0)
			for e, err := range swarm.Node(servers+1).Range(t.Context(), "log", node.Span{}) {
				if w.ok(err); e.Subkey != fmt.Sprintf("%05d", i) || string(e.Value) != strconv.Itoa(i) {
					t.Fatalf("entry %d is %q = %q", i, e.Subkey, e.Value)
				}
				if i++; churn && i%2000 == 0 && len(first) > 0 {
					began := time.Now()
					w.ok(swarm.Add(t.Context(), 1))
					w.ok(swarm.Kill(first[0]))
					first, paused = first[1:], paused+time.Since(began)
				}
			}
			if fmt.Printf("churn %v: %d entries in order, in %.1f s\n", churn, i, (time.Since(start) - paused).Seconds()); i != subkeys {
				t.Fail()
			}
		}
	})
}

// TestWatch times a write from its first copy to its event, in simulated time, and
// then kills all of the key's holders in turn.
func TestWatch(t *testing.T) {
	const servers, writes, roundTrip = 24, 200, 100 * time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, testnet.Link{MinRTT: roundTrip, MaxRTT: roundTrip})
		swarm := withClients(t, servers, 2, testnet.Config{Network: w.net})
		events := make(chan time.Time, 1)
		var latest atomic.Value
		go func() { // it ends with the test's context
			for e, err := range swarm.Node(servers+1).Watch(t.Context(), "k", node.Span{}) {
				if latest.Store(string(e.Value)); err == nil {
					events <- time.Now()
				}
			}
		}()
		<-events
		first := holdersOf(swarm, "k")
		var delays []time.Duration
		for i := range writes {
			if i >= writes-len(first)*10 && i%10 == 0 {
				w.ok(swarm.Kill(first[(writes-i)/10-1]))
			}
			receipt, err := swarm.Node(servers).Publish(t.Context(), "k", fmt.Append(nil, i))
			w.ok(err)
			// A write leaves when it is signed, and so is stored half a round trip later.
			stored := time.UnixMicro(int64(receipt.Sequence)).Add(roundTrip / 2)
			delays = append(delays, (<-events).Sub(stored))
			time.Sleep(time.Duration(w.random.Int64N(int64(3*time.Second))) * time.Duration(i%2))
		}
		calm, churning := slices.Sorted(slices.Values(delays[:writes-len(first)*10])), slices.Sorted(slices.Values(delays[writes-len(first)*10:]))
		fmt.Printf("from storage to event: median %v, at worst %v; while all %d holders are killed: median %v, at worst %v; it ends on version %v of %d\n",
			calm[len(calm)/2], calm[len(calm)-1], placement.R, churning[len(churning)/2], churning[len(churning)-1], latest.Load(), writes-1)
		if calm[len(calm)-1] > 2*roundTrip || latest.Load() != strconv.Itoa(writes-1) {
			t.Fail()
		}
	})
}

// TestIndex has four clients with one key put a million items at once, on the real
// clock, into 32 servers on disk. Two put theirs in order, and two shuffled.
func TestIndex(t *testing.T) {
	const servers, writers = 32, 4
	items, team := int(1_000_000**callsScale), freshKey(t)
	swarm := withClients(t, servers, writers+1, testnet.Config{Dir: t.TempDir()})
	open := func(i int) *index.Index {
		x, err := index.Open(swarm.Node(servers+i), index.Config{Name: "items", As: team})
		must(t, err)
		return x
	}
	key := func(i int) string { return fmt.Sprintf("item/%07d", i) }
	start := time.Now()
	var writing sync.WaitGroup
	for i := range writers {
		order := rand.New(rand.NewPCG(*seed, uint64(i))).Perm(items / writers)
		if i%2 == 0 {
			slices.Sort(order)
		}
		writing.Go(func() {
			for r := range open(i).Batch(t.Context(), numbered(len(order), func(n int) node.Op {
				return node.Op{Verb: node.Put, Key: key(order[n]*writers + i), Value: fmt.Append(nil, order[n]*writers+i), TTL: 24 * time.Hour}
			})) {
				if r.Err != nil {
					t.Error(r.Err)
					return
				}
			}
		})
	}
	writing.Wait()
	fmt.Printf("%d items put in %.0f s\n", items, time.Since(start).Seconds())
	read := func(from, count int) time.Duration {
		i, start := from, time.Now()
		for e, err := range open(writers).Range(t.Context(), node.Span{From: key(from), To: key(from + count)}) {
			if must(t, err); e.Key != key(i) || string(e.Value) != strconv.Itoa(i) {
				t.Fatalf("item %d is %q = %q", i, e.Key, e.Value)
			}
			i++
		}
		if i != from+count {
			t.Fatalf("the range from %d ends at %d", from, i)
		}
		return time.Since(start)
	}
	fmt.Printf("ranges of 10, 1,000 and all, whole and in order: %v, %v, %v\n", read(items/3, 10), read(items/2, 1000), read(0, items))
	var stored []int64
	total := int64(0)
	for i := range servers {
		stored = append(stored, swarm.Node(i).Status().Stored)
		total += stored[i]
	}
	fmt.Printf("a server holds from %.2f to %.2f of the mean\n", float64(slices.Min(stored)*servers)/float64(total), float64(slices.Max(stored)*servers)/float64(total))
}
