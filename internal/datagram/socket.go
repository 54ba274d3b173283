package datagram

import (
	"net"
	"net/netip"
	"slices"

	"golang.org/x/net/ipv4"
)

// socket is a UDP socket that QUIC reads, and that we take our packets from as
// it does. libp2p's own queue for such packets holds 32, and loses most of a burst.
type socket struct {
	endpoint *Endpoint
	local    netip.Addr
	port     uint16
	write    func(b []byte, to netip.AddrPort, from netip.Addr)
}

// path is the way to one address of a peer.
type path struct {
	socket *socket
	remote netip.AddrPort
	// local is where the peer sent to, on a socket with several addresses. Its
	// firewall lets in nothing from the others.
	local netip.Addr
}

// send takes any failure for a packet that was lost.
func (p path) send(b []byte) { p.socket.write(b, p.remote, p.local) }

// Share returns conn without our packets, for QUIC to use. Whoever reads the
// result also delivers them.
func (e *Endpoint) Share(conn net.PacketConn) net.PacketConn {
	s := &socket{endpoint: e, local: addrOf(conn.LocalAddr()).Addr(), port: addrOf(conn.LocalAddr()).Port()}
	var shared net.PacketConn
	if udp, ok := conn.(systemSocket); ok {
		system := &systemConn{systemSocket: udp, batches: ipv4.NewPacketConn(udp), socket: s}
		shared, s.write = system, system.write
	} else {
		plain := &plainConn{conn, s}
		shared, s.write = plain, plain.write
	}
	e.changeSockets(func(all []*socket) []*socket { return append(all, s) })
	return shared
}

func (e *Endpoint) changeSockets(change func([]*socket) []*socket) {
	for {
		old := e.sockets.Load()
		if e.sockets.CompareAndSwap(old, new(change(slices.Clone(*old)))) {
			return
		}
	}
}

func (s *socket) withdraw() {
	s.endpoint.changeSockets(func(all []*socket) []*socket {
		return slices.DeleteFunc(all, func(other *socket) bool { return other == s })
	})
}

// socketFor returns a socket from which to reach an address, or nil.
func (e *Endpoint) socketFor(to netip.AddrPort) *socket {
	ip := to.Addr()
	if to.Port() == 0 || ip.Is4In6() || !ip.IsGlobalUnicast() && !ip.IsLoopback() {
		return nil
	}
	for _, s := range *e.sockets.Load() {
		if s.local.Is4() == ip.Is4() && (s.local.IsUnspecified() || s.local.IsLoopback() == ip.IsLoopback()) {
			return s
		}
	}
	return nil
}

func addrOf(addr net.Addr) netip.AddrPort {
	udp, _ := addr.(*net.UDPAddr)
	both := udp.AddrPort() // the zero value for nil
	return netip.AddrPortFrom(both.Addr().Unmap(), both.Port())
}

func (s *socket) readFrom(conn net.PacketConn, b []byte) (int, net.Addr, error) {
	for {
		n, from, err := conn.ReadFrom(b)
		if err == nil && s.endpoint.gate.drops(from) {
			continue
		} else if err != nil || !ours(b[:n]) {
			return n, from, err
		}
		s.endpoint.receive(b[:n], path{socket: s, remote: addrOf(from)})
	}
}

// plainConn is a socket of a simulated or faulty network.
type plainConn struct {
	net.PacketConn
	socket *socket
}

func (c *plainConn) ReadFrom(b []byte) (int, net.Addr, error) {
	return c.socket.readFrom(c.PacketConn, b)
}

func (c *plainConn) write(b []byte, to netip.AddrPort, _ netip.Addr) {
	_, _ = c.WriteTo(b, net.UDPAddrFromAddrPort(to))
}

func (c *plainConn) Close() error {
	c.socket.withdraw()
	return c.PacketConn.Close()
}

// buffered is a socket whose buffers QUIC can enlarge.
type buffered interface {
	SetReadBuffer(bytes int) error
	SetWriteBuffer(bytes int) error
}

func (c *plainConn) SetReadBuffer(bytes int) error {
	if conn, ok := c.PacketConn.(buffered); ok {
		return conn.SetReadBuffer(bytes)
	}
	return nil
}

func (c *plainConn) SetWriteBuffer(bytes int) error {
	if conn, ok := c.PacketConn.(buffered); ok {
		return conn.SetWriteBuffer(bytes)
	}
	return nil
}
