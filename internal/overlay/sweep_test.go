package overlay

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
)

// model is a swarm in which everyone knows the closest peers to any key.
type model struct {
	mu       sync.Mutex
	peers    []*kbucket.Contact
	requests map[int64]int // by minute
}

func (*model) Connect(context.Context, *kbucket.Contact) (bool, error) { return false, nil }
func (*model) Direct(*kbucket.Contact) bool                            { return true }
func (*model) Locate(peer.ID) netip.Addr                               { return netip.Addr{} }

func (m *model) grow(to int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	addrs := [][]byte{kbucket.AppendEndpoint(nil, netip.MustParseAddrPort("127.0.0.1:1"))}
	for len(m.peers) < to {
		m.peers = append(m.peers, kbucket.NewRawContact(peer.ID(fmt.Sprint(len(m.peers))), addrs, false))
	}
}

func (m *model) find(ctx context.Context, _ *kbucket.Contact, key string) ([]*kbucket.Contact, error) {
	task.Sleep(ctx, 100*time.Millisecond)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests[time.Now().Unix()/60]++
	target := kbucket.PositionOf(key)
	slices.SortFunc(m.peers, func(a, b *kbucket.Contact) int { return target.Compare(a.Position(), b.Position()) })
	return slices.Clone(m.peers[:kbucket.K]), nil
}

func TestSweepsKeepUpWithTheSwarmGently(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		m := &model{requests: map[int64]int{}}
		m.grow(500)
		o := New(Config{Self: "self", Network: m, Find: m.find, Bootstrap: slices.Clone(m.peers[:1]), Changed: func(peer.ID, bool) {}})
		defer o.Close()
		_ = o.Revive(t.Context())
		_, _ = o.Refresh(t.Context(), time.Now())
		lookups, err := o.Sweep(t.Context())
		if err != nil || o.Known() != 500 {
			t.Fatalf("it knows %d of 500, %v", o.Known(), err)
		}
		time.Sleep(time.Minute)
		m.grow(600)
		clear(m.requests)
		ctx, cancel := context.WithTimeout(t.Context(), 3*kbucket.SpareLife)
		defer cancel()
		o.KeepSwept(ctx, lookups)
		time.Sleep(time.Minute)
		if busiest := slices.Max(slices.Collect(maps.Values(m.requests))); o.Known() != 600 || busiest > 30 {
			t.Fatalf("it knows %d of 600, after up to %d requests a minute", o.Known(), busiest)
		}
	})
}
