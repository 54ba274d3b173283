package testnet

import (
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"

	"github.com/libp2p/go-libp2p/config"
	"github.com/libp2p/go-libp2p/p2p/transport/quicreuse"
	ma "github.com/multiformats/go-multiaddr"
	"github.com/quic-go/quic-go"

	"github.com/ringkad/ringkad/internal/transport"
)

// Socket is a peer's place on a test network, with a switch that cuts it off.
// It is safe for concurrent use.
type Socket struct {
	addr  *net.UDPAddr
	open  func(*net.UDPAddr) (net.PacketConn, error)
	drop  func(from, to *net.UDPAddr) bool // may be nil
	down  atomic.Bool
	bytes atomic.Int64
	// A Swarm sets these two for its peers, before it uses the socket.
	swarm *Swarm
	peer  int
}

// Loopback returns a socket on a free UDP port of 127.0.0.1.
func Loopback() *Socket {
	return &Socket{
		addr: &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)},
		open: func(addr *net.UDPAddr) (net.PacketConn, error) { return net.ListenUDP("udp4", addr) },
	}
}

// Listen returns the address to listen on, for node.Config.Listen.
func (s *Socket) Listen() []ma.Multiaddr {
	addr, _ := quicreuse.ToQuicMultiaddr(s.addr, quic.Version1) // fails only for an address that is not UDP
	return []ma.Multiaddr{addr}
}

// ListenUDP opens the socket, for node.Config.ListenUDP.
func (s *Socket) ListenUDP(_ string, addr *net.UDPAddr) (net.PacketConn, error) {
	if !addr.IP.Equal(s.addr.IP) {
		return nil, fmt.Errorf("this test socket is at %s, not %s", s.addr.IP, addr.IP)
	}
	conn, err := s.open(addr)
	if err != nil {
		return nil, err
	}
	if s.swarm != nil {
		s.swarm.bound(s.peer, addrPort(conn.LocalAddr()))
	}
	return &faultyConn{conn, s, newInjector(s.peer, s.rules, func(packet, _ []byte, to netip.AddrPort) {
		_, _ = conn.WriteTo(packet, net.UDPAddrFromAddrPort(to)) // a failure is one more lost packet
	})}, nil
}

func (s *Socket) rules() *rules {
	if s.swarm == nil {
		return nil
	}
	return s.swarm.rules.Load()
}

// HostOption puts any libp2p host on the socket, with QUIC as its only transport.
func (s *Socket) HostOption() config.Option {
	return func(host *config.Config) error {
		host.ListenAddrs = append(host.ListenAddrs, s.Listen()...)
		transport.AddQUIC(host, transport.HostConfig{ListenUDP: s.ListenUDP})
		return nil
	}
}

// SetDown makes the socket drop every packet, in both directions, or stop doing so.
func (s *Socket) SetDown(down bool) { s.down.Store(down) }

// Bytes returns how many bytes of UDP payload the socket has sent and received.
func (s *Socket) Bytes() int64 { return s.bytes.Load() }

type faultyConn struct {
	net.PacketConn
	socket *Socket
	faults *injector
}

func (c *faultyConn) WriteTo(packet []byte, to net.Addr) (int, error) {
	s := c.socket
	if s.down.Load() {
		return len(packet), nil
	}
	s.bytes.Add(int64(len(packet)))
	if udp, ok := to.(*net.UDPAddr); ok && s.drop != nil && s.drop(s.addr, udp) || c.faults.takes(packet, nil, addrPort(to)) {
		return len(packet), nil
	}
	return c.PacketConn.WriteTo(packet, to)
}

func (c *faultyConn) ReadFrom(packet []byte) (int, net.Addr, error) {
	for {
		n, from, err := c.PacketConn.ReadFrom(packet)
		if err != nil || !c.socket.down.Load() {
			c.socket.bytes.Add(int64(n))
			return n, from, err
		}
	}
}

func (c *faultyConn) Close() error {
	defer c.faults.close()
	return c.PacketConn.Close()
}

// SetReadBuffer and SetWriteBuffer pass quic-go's wishes on to a real socket.
func (c *faultyConn) SetReadBuffer(bytes int) error {
	if udp, ok := c.PacketConn.(*net.UDPConn); ok {
		return udp.SetReadBuffer(bytes)
	}
	return nil
}

func (c *faultyConn) SetWriteBuffer(bytes int) error {
	if udp, ok := c.PacketConn.(*net.UDPConn); ok {
		return udp.SetWriteBuffer(bytes)
	}
	return nil
}
