package testnet

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/task"
)

// maxHeldBytes bounds a socket's delayed packets. Past it they are dropped, as by a router.
const maxHeldBytes = 16 << 20

// injector applies Faults to what one socket sends. It is safe for concurrent use.
type injector struct {
	peer  int
	rules func() *rules // nil while there are no faults
	send  func(packet, control []byte, to netip.AddrPort)
	tasks *task.Group
	start sync.Once
	added task.Signal

	mu    sync.Mutex
	held  []heldPacket // the first is due first
	bytes int
}

type heldPacket struct {
	due             time.Time
	packet, control []byte
	to              netip.AddrPort
}

func newInjector(peer int, current func() *rules, send func(packet, control []byte, to netip.AddrPort)) *injector {
	return &injector{peer: peer, rules: current, send: send, tasks: task.NewGroup(), added: task.NewSignal()}
}

// takes reports whether the packet is dropped or held. If not, the caller sends it.
func (in *injector) takes(packet, control []byte, to netip.AddrPort) bool {
	current := in.rules()
	if current == nil {
		return false
	}
	delay, arrives := current.fateAt(in.peer, to)
	if arrives && delay > 0 {
		in.hold(heldPacket{time.Now().Add(delay), bytes.Clone(packet), bytes.Clone(control), unmapped(to)})
	}
	return !arrives || delay > 0
}

func (in *injector) hold(p heldPacket) {
	in.start.Do(func() { in.tasks.Go(in.release) })
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.bytes+len(p.packet) > maxHeldBytes {
		return
	}
	at := sort.Search(len(in.held), func(i int) bool { return in.held[i].due.After(p.due) })
	if in.held, in.bytes = slices.Insert(in.held, at, p), in.bytes+len(p.packet); at == 0 {
		in.added.Raise()
	}
}

func (in *injector) release(ctx context.Context) {
	for {
		if p, wait := in.next(time.Now()); wait <= 0 {
			in.send(p.packet, p.control, p.to)
		} else if !in.added.Wait(ctx, wait) {
			return
		}
	}
}

// next takes the first packet if it is due, and otherwise says how long to wait.
func (in *injector) next(now time.Time) (p heldPacket, wait time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.held) == 0 {
		return p, time.Hour
	}
	p = in.held[0]
	if wait = p.due.Sub(now); wait <= 0 {
		in.held[0], in.held, in.bytes = heldPacket{}, in.held[1:], in.bytes-len(p.packet)
	}
	return p, wait
}

// close drops what is held.
func (in *injector) close() { in.tasks.Close() }

// injectedUDP is a real socket behind an injector. Only its writes differ, so QUIC
// keeps its batches and offloads, and a run of packets in one write shares its fate.
type injectedUDP struct {
	*net.UDPConn
	faults *injector
}

func injectInto(conn *net.UDPConn, peer int, current func() *rules) injectedUDP {
	return injectedUDP{conn, newInjector(peer, current, func(packet, control []byte, to netip.AddrPort) {
		_, _, _ = conn.WriteMsgUDPAddrPort(packet, control, to) // a failure is one more lost packet
	})}
}

func (c injectedUDP) WriteTo(packet []byte, to net.Addr) (int, error) {
	return c.WriteToUDPAddrPort(packet, addrPort(to))
}

func (c injectedUDP) WriteToUDPAddrPort(packet []byte, to netip.AddrPort) (int, error) {
	if c.faults.takes(packet, nil, to) {
		return len(packet), nil
	}
	return c.UDPConn.WriteToUDPAddrPort(packet, to)
}

func (c injectedUDP) WriteMsgUDP(packet, control []byte, to *net.UDPAddr) (int, int, error) {
	return c.WriteMsgUDPAddrPort(packet, control, addrPort(to))
}

func (c injectedUDP) WriteMsgUDPAddrPort(packet, control []byte, to netip.AddrPort) (int, int, error) {
	if c.faults.takes(packet, control, to) {
		return len(packet), len(control), nil
	}
	return c.UDPConn.WriteMsgUDPAddrPort(packet, control, to)
}

func (c injectedUDP) Close() error {
	defer c.faults.close()
	return c.UDPConn.Close()
}

func addrPort(addr net.Addr) netip.AddrPort {
	udp, _ := addr.(*net.UDPAddr)
	return unmapped(udp.AddrPort()) // the zero value for nil
}
