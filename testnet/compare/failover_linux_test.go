//go:build speed

package compare

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

func running(t *testing.T, net testnet.Processes) []testnet.Process {
	t.Helper()
	return slices.DeleteFunc(net.Status(t.Context()), func(p testnet.Process) bool { return !p.Running })
}

func ringsOf(t *testing.T, peers []testnet.Process) map[peer.ID]node.Ring {
	t.Helper()
	rings := map[peer.ID]node.Ring{}
	for _, p := range peers {
		r, err := api.Client{Dir: p.Dir}.Ring(t.Context())
		must(t, err)
		coordinator, _ := peer.Decode(r.Coordinator)
		rings[p.ID] = node.Ring{Prefix: r.Prefix, Members: r.Members, Coordinator: coordinator, Term: r.Term}
	}
	return rings
}

// await prints how long check took to pass, and fails the test if that is past the goal.
func await(t *testing.T, what string, goal time.Duration, check func() error) {
	t.Helper()
	start := time.Now()
	for check() != nil && time.Since(start) < 4*goal {
		time.Sleep(200 * time.Millisecond)
	}
	took := time.Since(start)
	must(t, check())
	if fmt.Printf("%s after %.1f s\n", what, took.Seconds()); took > goal {
		t.Fail()
	}
}

// TestFailover times elections among 48 real processes.
func TestFailover(t *testing.T) {
	net := processes(t, 48)
	peers := running(t, net)
	agreed := func() error { return testnet.CheckRings(ringsOf(t, peers)) }
	await(t, "every ring agreed on a coordinator", 15*time.Second, agreed)

	before := ringsOf(t, peers)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var done, failed atomic.Int64
	task.Each(peers, len(peers), func(p testnet.Process) {
		for client := (api.Client{Dir: p.Dir}); ctx.Err() == nil; done.Add(2) {
			key := api.Params{Key: fmt.Sprint(p.Number, "/", done.Load())}
			_, err := client.Put(t.Context(), key, []byte("v"))
			if _, getErr := client.Get(t.Context(), key); err != nil || getErr != nil {
				failed.Add(1)
			}
		}
	})
	same := maps.EqualFunc(before, ringsOf(t, peers), func(a, b node.Ring) bool { return a.Term == b.Term && a.Coordinator == b.Coordinator })
	if fmt.Printf("a minute at full load: %d puts and gets, %d failed; same terms and coordinators: %v\n", done.Load(), failed.Load(), same); !same || failed.Load() > 0 {
		t.Fail()
	}

	var coordinators []int
	for _, p := range peers {
		if before[p.ID].Coordinator == p.ID {
			coordinators = append(coordinators, p.Number)
		}
	}
	must(t, net.Kill(t.Context(), coordinators...))
	peers = running(t, net)
	await(t, fmt.Sprintf("all %d coordinators were killed, and every ring agreed again", len(coordinators)), 15*time.Second, agreed)
}

// TestReplacement replaces every one of 24 real processes, the publisher first.
func TestReplacement(t *testing.T) {
	const keys = 200
	net, ctx := processes(t, 24), t.Context()
	key := func(i int) api.Params { return api.Params{Key: fmt.Sprint("key ", i)} }
	publisher := api.Client{Dir: net.DataDir(0)}
	for i := range keys {
		_, err := publisher.Put(ctx, key(i), fmt.Append(nil, i))
		must(t, err)
	}
	_, err := publisher.Delete(ctx, key(0))
	must(t, err)
	for old := 0; old < 24; old += 6 {
		next := time.Now().Add(30 * time.Second)
		_, err := net.Add(ctx, 6)
		must(t, errors.Join(err, net.Kill(ctx, old, old+1, old+2, old+3, old+4, old+5)))
		time.Sleep(time.Until(next))
	}
	reader, copies := api.Client{Dir: net.DataDir(47)}, map[int]int{}
	for i := 1; i < keys; i++ {
		trace, err := reader.Trace(ctx, key(i)) // before the read, which would repair
		entry, getErr := reader.Get(ctx, key(i))
		if copies[len(trace.Holders)]++; err != nil || getErr != nil || string(entry.Value()) != fmt.Sprint(i) || len(trace.Holders) < 8 {
			t.Errorf("key %d: %d holders, %v, %v", i, len(trace.Holders), err, getErr)
		}
	}
	_, err = reader.Get(ctx, key(0))
	if fmt.Printf("30 s after the last kill, keys by their number of copies: %v; the deleted key: %v\n", copies, err); !errors.Is(err, node.ErrNotFound) {
		t.Fail()
	}
}
