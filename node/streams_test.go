package node_test

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

func (w world) subkeys(i int, key string, span node.Span, opts ...node.Option) (subkeys []string) {
	w.t.Helper()
	for e, err := range w.Node(i).Range(w.t.Context(), key, span, opts...) {
		w.ok(err)
		subkeys = append(subkeys, e.Subkey)
	}
	return subkeys
}

func TestRangeMatchesASortedList(t *testing.T) {
	for name, dir := range map[string]string{"in memory": "", "on disk": t.TempDir()} {
		t.Run(name, func(t *testing.T) {
			simulate(t, testnet.Config{Peers: 2, Dir: dir}, func(w world) { rangesMatch(w, rand.New(rand.NewPCG(1, 2))) })
		})
	}
}

func rangesMatch(w world, random *rand.Rand) {
	text := func(most int) (s string) {
		for range random.IntN(most + 1) {
			s += []string{"\x00", "\x01", "a", "\xff"}[random.IntN(4)]
		}
		return s
	}
	all := []string{strings.Repeat("\xff", node.MaxKey)}
	for range 200 {
		all = append(all, text(4))
	}
	all = slices.Compact(slices.Sorted(slices.Values(all)))
	put := func(i int) node.Op { return node.Op{Verb: node.Put, Key: "k", Subkey: all[i]} }
	w.batch(0, len(all), put)
	w.batch(1, len(all), put)
	w.batch(0, 40, putNumber) // neighbours in the store
	w.batch(0, 30, func(i int) node.Op { return node.Op{Verb: node.Del, Key: "k", Subkey: all[i+5]} })
	for range 60 {
		span, by := node.Span{Prefix: text(1), From: text(2), To: text(2), Reverse: random.IntN(2) == 0}, []node.Option(nil)
		if span.Check() != nil {
			span.From, span.To = span.To, span.From
		}
		if random.IntN(2) == 0 {
			by = []node.Option{node.By(w.Node(0).ID())}
		}
		var want []string
		for i, s := range all {
			if strings.HasPrefix(s, span.Prefix) && s >= span.From && (span.To == "" || s < span.To) {
				copies := 2 - len(by)
				if i >= 5 && i < 35 {
					copies--
				}
				want = append(want, slices.Repeat([]string{s}, copies)...)
			}
		}
		if span.Reverse {
			slices.Reverse(want)
		}
		if got := w.subkeys(1, "k", span, by...); !slices.Equal(got, want) {
			w.t.Fatalf("%+q gives %.9q, not %.9q", fmt.Sprint(span), got, want)
		}
	}
}

func TestRangeIsWholeDuringChurn(t *testing.T) {
	simulate(t, testnet.Config{Peers: 14}, func(w world) {
		const subkeys = 300
		value := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 1+i%50/49*6000) }
		near := w.byDistance("log")
		w.batch(near[13], subkeys, func(i int) node.Op {
			return node.Op{Verb: node.Put, Key: "log", Subkey: fmt.Sprintf("%03d", i), Value: value(i)}
		})
		i := 0
		for e, err := range w.Node(near[12]).Range(w.t.Context(), "log", node.Span{}) {
			if w.ok(err); e.Subkey != fmt.Sprintf("%03d", i) || !bytes.Equal(e.Value, value(i)) {
				w.t.Fatalf("entry %d is %q, with %d bytes", i, e.Subkey, len(e.Value))
			}
			if i++; i == 10 {
				w.ok(w.Kill(near[:5]...)) // most of the holders are now new, and empty
			} else if i == 30 {
				w.ok(w.Add(w.t.Context(), 3))
			}
		}
		if i != subkeys {
			w.t.Fatalf("the range ended after %d", i)
		}
		w.isolate(near[5])
		var last error
		for e, err := range w.Node(near[5]).Range(w.t.Context(), "log", node.Span{Prefix: "00"}) {
			if last = err; err == nil && !e.Stale {
				w.t.Fatal("a peer that is cut off does not mark what it finds")
			}
		}
		w.is(last, node.ErrCutOff)
	})
}

// watcher reads a watch only when it is asked to.
type watcher struct {
	world
	pull func() (node.Event, error, bool)
}

func (w world) watch(i int, key string, span node.Span) (_ watcher, stop func()) {
	ctx, cancel := context.WithTimeout(w.t.Context(), time.Hour)
	pull, end := iter.Pull2(w.Node(i).Watch(ctx, key, span))
	return watcher{w, pull}, func() {
		end()
		cancel()
	}
}

func (w watcher) next() node.Event {
	w.t.Helper()
	e, err, _ := w.pull()
	w.ok(err)
	return e
}

func (w watcher) sees(want ...string) {
	w.t.Helper()
	for _, want := range want {
		if e := w.next(); strings.TrimSpace(fmt.Sprintf("%s %s %s", e.Change, e.Subkey, e.Value)) != want {
			w.t.Fatalf("the watch shows %s %q %.20q, not %q", e.Change, e.Subkey, e.Value, want)
		}
	}
}

func TestWatchShowsEachKindOfChange(t *testing.T) {
	client := func(i int, c *node.Config) { c.Mode = []node.Mode{node.Server, node.Client}[i/3] }
	simulate(t, testnet.Config{Peers: 4, Adjust: client}, func(w world) {
		w.put(0, "k", "1", node.Subkey("a"))
		w.put(0, "k", "1", node.Subkey("left out"))
		all, stop := w.watch(3, "k", node.Span{To: "e"})
		defer stop()
		all.sees("put a 1", "synced")
		w.put(0, "k", "2", node.Subkey("left out"))
		w.put(1, "k", "2", node.Subkey("b"), node.TTL(time.Minute))
		all.sees("put b 2")
		other, stopOther := w.watch(3, "other", node.Span{})
		defer stopOther()
		other.sees("synced")
		w.put(0, "other", "x", node.Subkey("s"))
		other.sees("put s x")
		w.ok(w.del(0, "k", node.Subkey("a")))
		all.sees("delete a")
		w.add(0, "k", 3, node.Subkey("c"))
		all.sees("put c 3")
		w.add(1, "k", 4, node.Subkey("c"))
		all.sees("put c 7", "expire b")
		w.ok(w.del(0, "k", node.Subkey("c")))
		all.sees("put c 4")

		w.isolate(3)
		w.put(0, "k", "missed", node.Subkey("d"))
		all.sees("interrupted")
		w.isolate()
		all.sees("put d missed", "synced")
		w.ok(w.Stop(3))
		_, err, _ := all.pull()
		w.is(err, node.ErrClosed)
	})
}

func TestWatchIsPromptAndOutlivesItsHolders(t *testing.T) {
	simulate(t, testnet.Config{Peers: 18}, func(w world) {
		const roundTrip = 180 * time.Millisecond
		near, version := w.byDistance("k"), 0
		writer := near[16]
		seen, stop := w.watch(near[17], "k", node.Span{Prefix: "v"})
		defer stop()
		seen.sees("synced")
		for _, holder := range near[:8] {
			time.Sleep(15 * time.Second)
			version++
			w.put(writer, "k", strconv.Itoa(version), node.Subkey("v"))
			stored := time.Now()
			if seen.sees(fmt.Sprint("put v ", version)); time.Since(stored) > roundTrip && version == 1 {
				w.t.Errorf("a write showed after %v", time.Since(stored))
			}
			w.ok(w.Kill(holder))
		}
		w.put(writer, "k", "last", node.Subkey("v"))
		seen.sees("put v last")
	})
}

func TestSlowWatcherSkipsToTheLatest(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w world) {
		const versions = 100 // more than may wait for a reader
		seen, stop := w.watch(0, "k", node.Span{})
		defer stop()
		seen.sees("synced")
		for i := range versions {
			w.put(1, "k", string(bytes.Repeat([]byte{byte(i)}, node.MaxValue)), node.TTL(day))
		}
		for last, events := -1, 1; last < versions-1; events++ {
			version := int(seen.next().Value[0])
			if version <= last || events > 3 {
				w.t.Fatalf("event %d shows version %d, after %d", events, version, last)
			}
			last = version
		}
	})
}

func TestStreamsSurviveWritesAndOverflow(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3}, func(w world) {
		w.add(0, "k", math.MaxInt64, node.Subkey("a"))
		w.add(1, "k", 1, node.Subkey("a"))
		w.put(0, "k", "old", node.Subkey("b"))
		var values []string
		for e, err := range w.Node(0).Range(w.t.Context(), "k", node.Span{}) {
			w.ok(err)
			values = append(values, string(e.Value))
			w.put(0, "k", "new", node.Subkey("b"))
		}
		if len(values) != 3 || values[2] != "new" {
			w.t.Fatalf("the range has %q", values)
		}

		// A count becomes a value. The two writes arrive in either order.
		const subkeys = 10
		op := func(verb node.Verb, i int) node.Op { return node.Op{Verb: verb, Key: "turns", Subkey: strconv.Itoa(i)} }
		w.batch(1, subkeys, func(i int) node.Op { return op(node.Add, i) })
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Minute)
		defer cancel()
		last := map[string]node.Event{}
		for e, err := range w.Node(0).Watch(ctx, "turns", node.Span{}) {
			if last[e.Subkey] = e; err == nil && e.Change == node.Synced {
				w.batch(1, 2*subkeys, func(i int) node.Op { return op([]node.Verb{node.Del, node.Put}[i%2], i/2) })
			}
		}
		for i := range subkeys {
			if e := last[strconv.Itoa(i)]; e.Change != node.Stored || e.Counter {
				w.t.Errorf("subkey %d ends on %s %q", i, e.Change, e.Value)
			}
		}
	})
}
