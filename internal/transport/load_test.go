package transport

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/internal/task"
)

func TestARequestWaitsForItsTurnAndIsThenShed(t *testing.T) {
	for _, c := range []struct {
		work   Work
		turns  int
		wait   time.Duration
		evicts bool
	}{{Read, 32, 2 * time.Second, false}, {Write, 128, 2 * time.Second, false}, {Lengthy, 32, 8 * time.Second, false}, {Read, 32, time.Minute, true}} {
		bubble.Test(t, func(t *testing.T) {
			n, done := &Network{tasks: task.NewGroup(), load: newLoad()}, make(chan struct{})
			defer close(done)
			remote := func(subnet byte, i int) Remote {
				return Remote{ID: peer.ID(fmt.Sprint(subnet, "/", i)), IP: netip.AddrFrom4([4]byte{8, subnet, 0, byte(i)}), evicts: c.evicts}
			}
			expect := func(from Remote, want error, wait time.Duration) {
				t.Helper()
				start := time.Now()
				if err := n.InTurn(from, c.work, func() {}); !errors.Is(err, want) || time.Since(start) != wait {
					t.Fatalf("work %d of %s got %v after %v", c.work, string(from.ID), err, time.Since(start))
				}
			}
			for i := range 3 {
				for range c.turns / 4 {
					expect(remote(1, i), nil, 0)
					go func() { _ = n.InTurn(remote(1, i), c.work, func() { <-done }) }()
					synctest.Wait()
				}
				expect(remote(1, i), ErrBusy, c.wait)
			}
			first := remote(1, 3)
			expect(first, ErrBusy, c.wait)
			first.Replayable = true
			expect(first, ErrBusy, 0)
			expect(remote(2, 0), nil, 0)
		})
	}
}

func TestNoPageIsBuiltForAPeerThatHasNoRoomForIt(t *testing.T) {
	n, from := &Network{tasks: task.NewGroup(), load: newLoad()}, Remote{ID: "slow reader"}
	for i, unread := range []int{8<<20 - 1, 1} {
		n.load.replies.Take(from.Party(), unread)
		built := false
		if err := n.InTurn(from, Read, func() { built = true }); built != (i == 0) || errors.Is(err, ErrBusy) == built {
			t.Fatalf("step %d: built %v, %v", i, built, err)
		}
	}
}

type inbound struct {
	network.Conn
	from ma.Multiaddr
}

func (c inbound) RemoteMultiaddr() ma.Multiaddr { return c.from }

func (inbound) Stat() network.ConnStats {
	return network.ConnStats{Stats: network.Stats{Direction: network.DirInbound}}
}

func TestSubnetsShareTheLastInboundConnections(t *testing.T) {
	var conns []network.Conn
	g := gate{conns: func() []network.Conn { return conns }}
	flood := func(subnet string) (accepted int) {
		for ; len(conns) < maxInbound; accepted++ {
			conn := inbound{from: ma.StringCast(fmt.Sprintf("/ip4/%s.%d.1/udp/1/quic-v1", subnet, accepted))}
			if !g.InterceptAccept(conn) {
				break
			}
			conns = append(conns, conn)
		}
		return accepted
	}
	if got := []int{flood("8.1"), flood("8.2"), flood("192.168")}; !slices.Equal(got, []int{144, 3, 45}) {
		t.Fatal(got)
	}
}
