package datagram

import (
	"cmp"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

const (
	// One call takes readsAtOnce from the system, each of which may be a run of
	// packets that it has joined.
	readsAtOnce, readBytes = 4, 64 << 10
	controlBytes           = 128
)

// systemSocket is a *net.UDPConn, or one with a say in what it sends. Reads go
// straight to its descriptor.
type systemSocket interface {
	net.PacketConn
	net.Conn
	syscall.Conn
	buffered
	ReadMsgUDP(b, oob []byte) (n, oobn, flags int, addr *net.UDPAddr, err error)
	WriteMsgUDP(b, oob []byte, addr *net.UDPAddr) (n, oobn int, err error)
	WriteMsgUDPAddrPort(b, oob []byte, addr netip.AddrPort) (n, oobn int, err error)
	WriteToUDPAddrPort(b []byte, addr netip.AddrPort) (int, error)
}

// systemConn is a real socket. QUIC keeps its own offloads on it, and gains the
// one for receiving.
type systemConn struct {
	systemSocket
	batches *ipv4.PacketConn // its batches are the same for IPv6
	socket  *socket

	// The one goroutine that calls ReadBatch owns the rest.
	reads   []ipv4.Message
	waiting []ipv4.Message // those of reads that are yet to be cut up
	current *ipv4.Message
	rest    []byte // of current
	segment int
	full    int // reads in a row that took all they could
}

func (c *systemConn) ReadFrom(b []byte) (int, net.Addr, error) {
	return c.socket.readFrom(c.systemSocket, b)
}

// ReadBatch returns once it has a packet for QUIC.
func (c *systemConn) ReadBatch(messages []ipv4.Message, flags int) (kept int, err error) {
	for kept < len(messages) {
		b := c.next()
		switch m, to := c.current, &messages[kept]; {
		case b == nil && kept > 0:
			return kept, nil
		case b == nil:
			if err := c.read(flags); err != nil {
				return 0, err
			}
		case c.socket.endpoint.gate.drops(m.Addr):
		case ours(b):
			c.socket.endpoint.receive(b, path{c.socket, addrOf(m.Addr), c.destination(m.OOB[:m.NN])})
		default:
			to.N, to.NN, to.Flags, to.Addr = copy(to.Buffers[0], b), copy(to.OOB, m.OOB[:m.NN]), m.Flags, m.Addr
			kept++
		}
	}
	return kept, nil
}

func (c *systemConn) read(flags int) error {
	if c.reads == nil {
		joinPackets(c.systemSocket)
		for range readsAtOnce {
			c.reads = append(c.reads, ipv4.Message{Buffers: [][]byte{make([]byte, readBytes)}, OOB: make([]byte, controlBytes)})
		}
	}
	n, err := c.batches.ReadBatch(c.reads, flags)
	c.waiting = c.reads[:max(n, 0)]
	if c.full++; n < readsAtOnce {
		c.full = 0
	} else if c.full%backlogReads == 0 {
		c.socket.endpoint.responder.backlogged()
	}
	return err
}

// next returns the next packet that has been read, or nil.
func (c *systemConn) next() (b []byte) {
	for len(c.rest) == 0 {
		if len(c.waiting) == 0 {
			return nil
		}
		m := &c.waiting[0]
		c.current, c.waiting, c.rest, c.segment = m, c.waiting[1:], m.Buffers[0][:m.N], cmp.Or(segmentSize(m.OOB[:m.NN]), m.N)
	}
	size := min(c.segment, len(c.rest))
	b, c.rest = c.rest[:size], c.rest[size:]
	return b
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
	return c.systemSocket.Close()
}
