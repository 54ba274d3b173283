package node_test

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/control"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/internal/datagram"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/testnet"
)

// longestTrip is the slowest round trip of a simulated world.
const longestTrip = 180 * time.Millisecond

func (w world) timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func (w world) hangUp(i int) {
	for _, conn := range w.Node(i).Host().Network().Conns() {
		w.ok(conn.Close())
	}
}

func TestColdReadTakesOneRoundTripAndNoStream(t *testing.T) {
	simulate(t, lastIsClient(25), func(w world) {
		w.put(0, "k", "v")
		w.hangUp(24)
		time.Sleep(5 * time.Minute) // sessions end
		took := w.timed(func() { w.expect(24, "k", "v") })
		w.put(24, "mine", "v")
		w.ok(w.Node(24).Provide(w.t.Context(), content("x"), true))
		// A stream would still be open, in case it is needed again.
		conns := w.Node(24).Host().Network().Conns()
		if took > longestTrip || slices.ContainsFunc(conns, func(c network.Conn) bool { return len(c.GetStreams()) > 0 }) {
			w.t.Fatalf("it took %v, or a stream", took)
		}
		// libp2p believes an address once 4 peers have seen it.
		if len(conns) < 4 {
			w.t.Fatalf("it keeps %d connections", len(conns))
		}
	})
}

func TestIdleClientHearsOfServersThatLeave(t *testing.T) {
	simulate(t, lastIsClient(25), func(w world) {
		time.Sleep(5 * time.Minute)
		for i := range 22 {
			w.ok(w.Stop(i))
			time.Sleep(2 * time.Second)
		}
		w.put(24, "k", "v")
	})
}

func TestBusyClientStaysFindable(t *testing.T) {
	simulate(t, lastIsClient(8), func(w world) {
		for range 25 {
			w.is(w.tryGet(7, "k"), node.ErrNotFound)
			w.hangUp(7)
			time.Sleep(time.Minute)
		}
		w.hangUp(7)
		time.Sleep(time.Second)
		for _, i := range w.Live() {
			w.Node(i).Host().Peerstore().ClearAddrs(w.Node(7).ID())
		}
		_, err := w.Node(0).FindPeer(w.t.Context(), w.Node(7).ID())
		w.ok(err)
	})
}

// noDatagrams is a socket behind a firewall that lets only QUIC out.
type noDatagrams struct {
	net.PacketConn
	dropped *atomic.Int64
}

func (c noDatagrams) WriteTo(b []byte, to net.Addr) (int, error) {
	if b[0]&0xc0 == 0 {
		c.dropped.Add(1)
		return len(b), nil
	}
	return c.PacketConn.WriteTo(b, to)
}

func TestPathThatDropsDatagramsFallsBackAndIsRemembered(t *testing.T) {
	var dropped atomic.Int64
	config := testnet.Config{Peers: 8, Adjust: func(i int, c *node.Config) {
		if open := c.ListenUDP; i == 7 {
			c.ListenUDP = func(network string, addr *net.UDPAddr) (net.PacketConn, error) {
				conn, err := open(network, addr)
				return noDatagrams{conn, &dropped}, err
			}
		}
	}}
	simulate(t, config, func(w world) {
		w.put(7, "k", "v")
		w.coordinators(time.Minute)
		if holders := w.holders("k"); len(holders) != 8 {
			w.t.Fatalf("it is on %v", holders)
		}
		before, slow := dropped.Load(), 0
		for i := range 40 {
			if w.timed(func() { w.is(w.tryGet(7*(i%2), fmt.Sprint(i)), node.ErrNotFound) }) > longestTrip+time.Millisecond {
				slow++
			}
		}
		if tried := dropped.Load() - before; before == 0 || slow > 2 || tried > 40 {
			w.t.Fatalf("%d of 40 reads from all 8 were slow, and %d more datagrams were tried", slow, tried)
		}
	})
}

func TestPeersWithoutDatagramsMixIn(t *testing.T) {
	config := testnet.Config{Peers: 6, Adjust: func(i int, c *node.Config) {
		if c.StreamsOnly = i == 1; i == 4 {
			c.Identity, _, _ = crypto.GenerateSecp256k1Key(nil)
		}
	}}
	simulate(t, config, func(w world) {
		for _, i := range w.Live() {
			for _, size := range []int{1, 1100, 4000, 20_000} {
				key, value := fmt.Sprint(i, "/", size), strings.Repeat("v", size)
				w.put(i, key, value)
				w.expect((i+3)%6, key, value)
			}
			if ids, err := w.Node(i).GetClosestPeers(w.t.Context(), "k"); err != nil || len(ids) != 5 {
				w.t.Fatal(i, ids, err)
			}
		}
	})
}

func TestRestartedPeerAnswersAtOnce(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2, Dir: t.TempDir()}, func(w world) {
		w.put(0, "k", "v")
		w.ok(w.Kill(1))
		w.ok(w.Restart(w.t.Context(), 1))
		// The old session is refused, the new one opened, and then come a read and a write.
		if took := w.timed(func() { w.put(0, "k", "again") }); took > 3*longestTrip {
			w.t.Fatalf("it took %v", took)
		}
	})
}

// banned refuses one peer.
type banned struct{ id atomic.Value }

func (b *banned) InterceptPeerDial(id peer.ID) bool          { return b.id.Load() != id }
func (*banned) InterceptAddrDial(peer.ID, ma.Multiaddr) bool { return true }
func (*banned) InterceptAccept(network.ConnMultiaddrs) bool  { return true }

func (b *banned) InterceptSecured(_ network.Direction, id peer.ID, _ network.ConnMultiaddrs) bool {
	return b.InterceptPeerDial(id)
}

func (*banned) InterceptUpgraded(network.Conn) (bool, control.DisconnectReason) { return true, 0 }

func TestGaterCoversDatagrams(t *testing.T) {
	gater := &banned{}
	config := testnet.Config{Peers: 3, Adjust: func(i int, c *node.Config) {
		if i == 0 {
			c.Gater = gater
		}
	}}
	simulate(t, config, func(w world) {
		gater.id.Store(w.Node(2).ID())
		w.hangUp(0)
		for _, i := range []int{0, 2} {
			if ids, err := w.Node(i).GetClosestPeers(w.t.Context(), "k"); err != nil || !slices.Equal(w.numbers(ids), []int{1}) {
				w.t.Fatalf("peer %d reaches %v, %v", i, w.numbers(ids), err)
			}
		}
	})
}

// mute is a datagram endpoint that never greets, and so confirms no session.
type mute struct{}

func (mute) Answer(datagram.Sender, datagram.Service, []byte) ([]byte, error) { return nil, nil }
func (mute) Greet(netip.AddrPort) []byte                                      { return make([]byte, 2000) }

func TestFirstPacketChangesNothing(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1}, func(w world) {
		key, _, _ := crypto.GenerateEd25519Key(nil)
		e, err := protocol.Sign(protocol.DefaultSwarm, key, protocol.Succeed(protocol.Header{}, protocol.Value, "k", "", day, time.Now()), nil)
		w.ok(err)
		self := kbucket.NewContact(e.Publisher, w.net.Socket().Listen())
		// Each goes in a first packet, as its sender claims that it only reads.
		send := func(s transport.Service, m transport.Message) error {
			endpoint, err := datagram.New(datagram.Config{Key: key, Swarm: protocol.DefaultSwarm})
			w.ok(err)
			socket := w.net.Socket()
			h, err := transport.NewHost(transport.HostConfig{Key: key, ListenUDP: socket.ListenUDP, Datagrams: endpoint})
			w.ok(err)
			defer h.Close()
			w.ok(h.Network().Listen(socket.Listen()...))
			endpoint.Start(mute{})
			defer endpoint.Close()
			call := endpoint.Call(contactOf(w.Node(0).Host()).WithDatagrams(true), datagram.Request{Service: s, Body: m.Frame, ReadOnly: true})
			defer call.Close(false)
			_, _, err = call.Wait(w.t.Context())
			return err
		}
		w.ok(send(transport.Ring, protocol.Request{Server: self, Call: protocol.Find{Key: "k"}}))
		for _, err := range []error{
			send(transport.Ring, protocol.Request{Call: protocol.Write{Entry: e}}),
			send(transport.Kad, &protocol.KadMessage{Type: protocol.AddProvider, Key: string(content("x").Hash()), Providers: []*kbucket.Contact{self}}),
		} {
			if !errors.Is(err, transport.ErrRefused) {
				w.t.Fatal(err)
			}
		}
		if s := w.Node(0).Status(); s.Known+s.Servers > 0 || s.Stored > 0 {
			w.t.Fatalf("%+v", s)
		}
	})
}

func TestWholeSwarmIsOneHopAway(t *testing.T) {
	const servers = 120
	config := testnet.Config{Peers: servers, Adjust: func(i int, c *node.Config) {
		if c.Uncoordinated = true; i == servers {
			c.Mode, c.WholeSwarm = node.Client, true
		}
	}}
	simulate(t, config, func(w world) {
		w.ok(w.Add(w.t.Context(), 1))
		if known := w.Node(servers).Status().Known; known != servers {
			w.t.Fatalf("it knows %d of %d", known, servers)
		}
		for i := range 10 {
			if took := w.timed(func() { w.is(w.tryGet(servers, fmt.Sprint(i)), node.ErrNotFound) }); took > longestTrip {
				w.t.Fatalf("a lookup took %v", took)
			}
		}
	})
}
