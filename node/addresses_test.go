package node_test

import (
	"bufio"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/holepunch"
	punchpb "github.com/libp2p/go-libp2p/p2p/protocol/holepunch/pb"
	ma "github.com/multiformats/go-multiaddr"
	madns "github.com/multiformats/go-multiaddr-dns"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/testnet"
)

func multiaddrs(texts ...string) (addrs []ma.Multiaddr) {
	for _, text := range texts {
		addrs = append(addrs, ma.StringCast(text))
	}
	return addrs
}

// destinations records where a node sends packets.
type destinations struct{ ips sync.Map }

type recordingConn struct {
	net.PacketConn
	to *destinations
}

func (c recordingConn) WriteTo(b []byte, to net.Addr) (int, error) {
	c.to.ips.Store(netip.MustParseAddrPort(to.String()).Addr().String(), true)
	return c.PacketConn.WriteTo(b, to)
}

func (d *destinations) record(c *node.Config) {
	listen := c.ListenUDP
	c.ListenUDP = func(network string, addr *net.UDPAddr) (net.PacketConn, error) {
		conn, err := listen(network, addr)
		return recordingConn{conn, d}, err
	}
}

func (d *destinations) expect(t *testing.T, want map[string]bool) {
	t.Helper()
	for ip, wanted := range want {
		if _, got := d.ips.Load(ip); got != wanted {
			t.Errorf("packets to %s: %v, want %v", ip, got, wanted)
		}
	}
}

func mockDNS(hosts map[string]string) *madns.MockResolver {
	dns := &madns.MockResolver{IP: map[string][]net.IPAddr{}, TXT: map[string][]string{}}
	for name, ip := range hosts {
		dns.IP[name] = []net.IPAddr{{IP: net.ParseIP(ip)}}
	}
	return dns
}

func TestDeniedRangeGetsNoPacket(t *testing.T) {
	var sent destinations
	simulate(t, testnet.Config{Peers: 4, Adjust: func(i int, c *node.Config) {
		if i == 3 {
			c.Deny = []netip.Prefix{netip.MustParsePrefix("128.2.0.0/16"), netip.MustParsePrefix("9.0.0.0/8")}
			c.Resolver = mockDNS(map[string]string{"denied.example": "9.0.0.1"})
			sent.record(c)
		}
	}}, func(w world) {
		w.put(3, "k", "v")
		if closest, err := w.Node(2).GetClosestPeers(w.t.Context(), "k"); err != nil || slices.Contains(closest, w.Node(3).ID()) {
			w.t.Errorf("a denied peer was answered: %v, %v", closest, err)
		}
		_ = w.Node(3).Host().Connect(w.t.Context(), peer.AddrInfo{ID: protocol.IDOf(make([]byte, 32)), Addrs: multiaddrs("/dns4/denied.example/udp/1/quic-v1")})
		sent.expect(w.t, map[string]bool{"128.1.0.1": true, "128.2.0.1": false, "9.0.0.1": false})
	})
}

func TestStrangersAddressesLeadToNothingPrivate(t *testing.T) {
	var sent destinations
	simulate(t, testnet.Config{Peers: 3, Adjust: func(i int, c *node.Config) {
		if c.Resolver = mockDNS(nil); i == 1 {
			c.Announce = multiaddrs("/ip4/10.0.0.1/udp/1/quic-v1", "/dns4/private.example/udp/1/quic-v1", "/dns4/public.example/udp/1/quic-v1")
		} else if i == 2 {
			dns := mockDNS(map[string]string{"private.example": "10.0.0.2", "public.example": "9.0.0.1", "nested.example": "10.0.0.3"})
			dns.TXT["_dnsaddr.list.example"] = []string{
				"dnsaddr=/ip4/10.0.0.4/udp/1/quic-v1", "dnsaddr=/dns4/nested.example/udp/1/quic-v1", "dnsaddr=/ip4/9.0.0.2/udp/1/quic-v1",
			}
			c.Resolver = dns
			sent.record(c)
		}
	}}, func(w world) {
		ctx, stranger := w.t.Context(), w.Node(1).ID()
		w.ok(w.Node(1).Provide(ctx, content("x"), true))
		w.ok(w.Kill(1))
		time.Sleep(time.Minute)
		for info := range w.Node(2).FindProvidersAsync(ctx, content("x"), 0) {
			_ = w.Node(2).Host().Connect(network.WithForceDirectDial(ctx, "past the back-off"), info)
		}
		_ = w.Node(2).Host().Connect(ctx, peer.AddrInfo{ID: stranger, Addrs: multiaddrs("/dnsaddr/list.example")})
		sent.expect(w.t, map[string]bool{"9.0.0.1": true, "9.0.0.2": true, "10.0.0.1": false, "10.0.0.2": false, "10.0.0.3": false, "10.0.0.4": false})
	})
}

func TestHolePunchingLeadsToNothingPrivate(t *testing.T) {
	var sent destinations
	simulate(t, testnet.Config{Peers: 3, Adjust: func(i int, c *node.Config) {
		if c.Mode, c.Reachability = node.Auto, node.Private; i == 0 {
			c.Reachability = node.Public
		} else if i == 1 {
			sent.record(c)
		}
	}}, func(w world) {
		w.net.Block(func(from, to int) bool { return from > 0 && to > 0 })
		time.Sleep(time.Minute)
		caller := w.Node(2).Host()
		caller.SetStreamHandler(holepunch.Protocol, func(s network.Stream) {
			defer s.Close()
			in, reply := bufio.NewReader(s), &punchpb.HolePunch{Type: punchpb.HolePunch_CONNECT.Enum()}
			for _, addr := range multiaddrs("/ip4/10.0.0.1/udp/1/quic-v1", "/ip4/9.0.0.1/udp/1/quic-v1") {
				reply.ObsAddrs = append(reply.ObsAddrs, addr.Bytes())
			}
			_ = protodelim.UnmarshalFrom(in, new(punchpb.HolePunch))
			_, _ = protodelim.MarshalTo(s, reply)
			_ = protodelim.UnmarshalFrom(in, new(punchpb.HolePunch))
		})
		w.ok(caller.Connect(w.t.Context(), w.Node(1).AddrInfo()))
		time.Sleep(time.Minute)
		sent.expect(w.t, map[string]bool{"9.0.0.1": true, "10.0.0.1": false})
	})
}

func TestNoRelayLeavesAPrivatePeerWithoutOne(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3, Adjust: func(i int, c *node.Config) {
		if c.Mode, c.Reachability, c.NoRelay = node.Auto, node.Public, i == 0; i == 2 {
			c.Reachability = node.Private
		}
	}}, func(w world) {
		time.Sleep(time.Minute)
		if relayed := w.Node(2).Status().Relayed; len(relayed) != 1 || !strings.Contains(relayed[0].String(), w.Node(1).ID().String()) {
			w.t.Fatalf("got %v, want one address, through peer 1", relayed)
		}
	})
}

func TestBootstrapByDNSAddr(t *testing.T) {
	w, listen := world{t: t}, multiaddrs("/ip4/127.0.0.1/udp/0/quic-v1")
	founder, err := node.New(t.Context(), node.Config{Listen: listen})
	w.ok(err)
	defer founder.Close()
	dns := mockDNS(map[string]string{"one.example": "127.0.0.1"})
	dns.TXT["_dnsaddr.swarm.example"] = []string{"dnsaddr=/dnsaddr/eu.swarm.example/p2p/" + founder.ID().String()}
	dns.TXT["_dnsaddr.eu.swarm.example"] = []string{fmt.Sprintf("dnsaddr=/dns4/one.example%s/p2p/%s", founder.AddrInfo().Addrs[0][1:], founder.ID())}
	n, err := node.New(t.Context(), node.Config{Listen: listen, Resolver: dns, Bootstrap: []peer.AddrInfo{{ID: founder.ID(), Addrs: multiaddrs("/dnsaddr/swarm.example")}}})
	w.ok(err)
	defer n.Close()
	w.ok(n.Ready(t.Context()))
	// On loopback AutoNAT says nothing, so it must serve without.
	for deadline := time.Now().Add(time.Minute); founder.Status().Servers == 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it does not serve: %+v", n.Status())
		}
	}
}

func TestBootstrapNameThatDoesNotResolveIsNamed(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1, Adjust: func(i int, c *node.Config) {
		if i == 1 {
			c.Resolver, c.Bootstrap[0].Addrs = mockDNS(nil), multiaddrs("/dnsaddr/gone.example")
		}
	}}, func(w world) {
		if err := w.Add(w.t.Context(), 1); err == nil || !strings.Contains(err.Error(), "/dnsaddr/gone.example: the name resolves to no address") {
			w.t.Fatalf("got %v", err)
		}
	})
}

func TestIPFSRepliesHoldThreePeersOfANetwork(t *testing.T) {
	simulate(t, testnet.Config{Peers: 8, Adjust: func(i int, c *node.Config) {
		c.Swarm, c.Announce = "ipfs", append(multiaddrs(fmt.Sprintf("/ip4/9.9.0.%d/udp/1/quic-v1", i+1)), c.Listen...)
	}}, func(w world) {
		s, err := w.Node(1).Host().NewStream(w.t.Context(), w.Node(0).ID(), protocol.PublicIPFS.Kad())
		w.ok(err)
		defer s.Close()
		_, err = s.Write((&protocol.KadMessage{Type: protocol.FindNode, Key: "k"}).Frame(protocol.Public))
		w.ok(err)
		body, err := protocol.ReadFrame(bufio.NewReader(s), protocol.MaxKadReply)
		w.ok(err)
		reply, err := protocol.DecodeKad(body, protocol.Loopback)
		w.ok(err)
		shared := 0
		for _, c := range reply.Closer {
			shared += strings.Count(fmt.Sprint(c.AddrInfo().Addrs), "/9.9.0.")
		}
		if len(reply.Closer) != 6 || shared != 3 {
			w.t.Fatalf("%d peers, of which %d list the shared network; want 6 and 3", len(reply.Closer), shared)
		}
	})
}

func TestWrongNetworkConfigIsRefused(t *testing.T) {
	socket := testnet.Loopback()
	boot := []peer.AddrInfo{{ID: protocol.IDOf(make([]byte, 32)), Addrs: multiaddrs("/ip4/127.0.0.1/udp/1/quic-v1")}}
	for words, config := range map[string]node.Config{
		"not a usable range":      {Deny: []netip.Prefix{{}}},
		"in a denied range":       {Deny: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}, Bootstrap: boot},
		`announce "/ip4/0.0.0.0`:  {Announce: multiaddrs("/ip4/0.0.0.0/udp/1/quic-v1")},
		`announce "/ip4/9.0.0.1`:  {Announce: multiaddrs("/ip4/9.0.0.1/udp/0/quic-v1")},
		`announce "/ip4/9.0.0.2`:  {Announce: multiaddrs("/ip4/9.0.0.2/udp/1")},
		"cannot be private":       {Mode: node.Server, Reachability: node.Private},
		"Reachability(9)":         {Reachability: 9},
		"cannot go with ListenUD": {MDNS: true, ListenUDP: socket.ListenUDP},
	} {
		config.Listen = socket.Listen()
		_, err := node.New(t.Context(), config)
		if (world{t: t}).is(err, node.ErrInvalid); !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}
