package datagram

import (
	"net"
	"net/netip"
	"slices"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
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
	if udp, ok := conn.(*net.UDPConn); ok {
		system := &systemConn{udp, ipv4.NewPacketConn(udp), s}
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
		if err != nil || !ours(b[:n]) {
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

// systemConn is a real socket. QUIC keeps all of its batching and offloads on it.
type systemConn struct {
	*net.UDPConn
	batches *ipv4.PacketConn // its batches are the same for IPv6
	socket  *socket
}

func (c *systemConn) ReadFrom(b []byte) (int, net.Addr, error) {
	return c.socket.readFrom(c.UDPConn, b)
}

// ReadBatch returns once a batch has a packet for QUIC. It moves those to the
// front by their bytes, since QUIC knows each buffer by its place.
func (c *systemConn) ReadBatch(messages []ipv4.Message, flags int) (kept int, err error) {
	for n := 0; kept == 0 && err == nil; {
		n, err = c.batches.ReadBatch(messages, flags)
		for i := range max(n, 0) {
			m, b := &messages[i], messages[i].Buffers[0][:messages[i].N]
			if ours(b) {
				c.socket.endpoint.receive(b, path{c.socket, addrOf(m.Addr), c.destination(m.OOB[:m.NN])})
				continue
			}
			if to := &messages[kept]; to != m {
				to.N, to.NN, to.Flags, to.Addr = copy(to.Buffers[0], b), copy(to.OOB, m.OOB[:m.NN]), m.Flags, m.Addr
			}
			kept++
		}
	}
	return kept, err
}

// destination reads the control messages that QUIC turns on for a wildcard socket.
func (c *systemConn) destination(oob []byte) netip.Addr {
	var ip net.IP
	if local := c.socket.local; local.IsUnspecified() && local.Is4() {
		var control ipv4.ControlMessage
		_ = control.Parse(oob) // without it the system picks the source
		ip = control.Dst
	} else if local.IsUnspecified() {
		var control ipv6.ControlMessage
		_ = control.Parse(oob)
		ip = control.Dst
	}
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

func (c *systemConn) write(b []byte, to netip.AddrPort, from netip.Addr) {
	switch {
	case from.Is4():
		_, _, _ = c.WriteMsgUDPAddrPort(b, (&ipv4.ControlMessage{Src: from.AsSlice()}).Marshal(), to)
	case from.Is6():
		_, _, _ = c.WriteMsgUDPAddrPort(b, (&ipv6.ControlMessage{Src: from.AsSlice()}).Marshal(), to)
	default:
		_, _ = c.WriteToUDPAddrPort(b, to)
	}
}

func (c *systemConn) Close() error {
	c.socket.withdraw()
	return c.UDPConn.Close()
}
