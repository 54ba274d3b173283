package datagram

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/connmgr"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const rtt = 100 * time.Millisecond

// The services of a test peer. Each replies with as many bytes as the request's
// text says.
const reads, writes, slow, refuses, absent Service = 1, 2, 3, 4, 5

type flight struct {
	from, to netip.AddrPort
	bytes    []byte
}

func (f flight) kind() kind { return kind(f.bytes[0]) }

// wire is a network in simulated time that shows every packet to a test.
type wire struct {
	t       *testing.T
	flying  sync.WaitGroup
	mu      sync.Mutex
	sockets map[netip.AddrPort]*testConn
	log     []flight
	meddle  func(flight) []flight // may be nil
}

func onWire(t *testing.T, script func(w *wire, client, server *testPeer)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		w := &wire{t: t, sockets: map[netip.AddrPort]*testConn{}}
		t.Cleanup(w.flying.Wait)
		script(w, w.peer(1, address(1), nil), w.peer(2, address(2), nil))
	})
}

func address(i int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{8, byte(i >> 16), byte(i >> 8), byte(i)}), 4001)
}

func (w *wire) setMeddler(meddle func(flight) []flight) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.meddle = meddle
}

// inject delivers packets after the given time, in order.
func (w *wire) inject(after time.Duration, flights ...flight) {
	w.flying.Go(func() {
		time.Sleep(after)
		for _, f := range flights {
			w.mu.Lock()
			to := w.sockets[f.to]
			w.mu.Unlock()
			if to != nil {
				select {
				case to.in <- f:
				case <-to.closed:
				}
			}
		}
	})
}

// sent returns the packets that have left since the last call.
func (w *wire) sent() []flight {
	time.Sleep(2 * rtt)
	w.mu.Lock()
	defer w.mu.Unlock()
	log := w.log
	w.log = nil
	return log
}

type testConn struct {
	net.PacketConn
	wire   *wire
	addr   netip.AddrPort
	in     chan flight
	closed chan struct{}
}

func (c *testConn) LocalAddr() net.Addr { return net.UDPAddrFromAddrPort(c.addr) }

func (c *testConn) Close() error {
	close(c.closed)
	return nil
}

func (c *testConn) ReadFrom(b []byte) (int, net.Addr, error) {
	select {
	case f := <-c.in:
		return copy(b, f.bytes), net.UDPAddrFromAddrPort(f.from), nil
	case <-c.closed:
		return 0, nil, net.ErrClosed
	}
}

func (c *testConn) WriteTo(b []byte, to net.Addr) (int, error) {
	w, flights := c.wire, []flight{{c.addr, addrOf(to), slices.Clone(b)}}
	if len(b) > maxPacket {
		w.t.Errorf("a packet of %d bytes", len(b))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// A nanosecond for each packet keeps them in order.
	if w.log = append(w.log, flights[0]); w.meddle != nil {
		flights = w.meddle(flights[0])
	}
	w.inject(rtt/2+time.Duration(len(w.log)), flights...)
	return len(b), nil
}

type testPeer struct {
	*Endpoint
	t       *testing.T
	contact *kbucket.Contact
	stop    func()

	mu       sync.Mutex
	answered []Sender // all but greetings
	greeted  int
}

func (w *wire) peer(seed byte, addr netip.AddrPort, gater connmgr.ConnectionGater) *testPeer {
	conn := &testConn{wire: w, addr: addr, in: make(chan flight, 64), closed: make(chan struct{})}
	w.mu.Lock()
	w.sockets[addr] = conn
	w.mu.Unlock()
	return startPeer(w.t, seed, conn, gater, func(shared net.PacketConn) {
		for b, err := make([]byte, 1500), error(nil); err == nil; {
			_, _, err = shared.ReadFrom(b)
		}
	})
}

// startPeer has read stand in for QUIC.
func startPeer(t *testing.T, seed byte, conn net.PacketConn, gater connmgr.ConnectionGater, read func(net.PacketConn)) *testPeer {
	e, err := New(Config{Key: testKey(seed), Swarm: protocol.DefaultSwarm, Gater: gater})
	check(t, err)
	p := &testPeer{Endpoint: e, t: t, contact: contactAt(e, addrOf(conn.LocalAddr()))}
	shared, done := e.Share(conn), make(chan struct{})
	e.Start(p)
	go func() {
		defer close(done)
		read(shared)
	}()
	p.stop = sync.OnceFunc(func() {
		_ = shared.Close()
		<-done
		e.Close()
	})
	t.Cleanup(p.stop)
	return p
}

func contactAt(e *Endpoint, addrs ...netip.AddrPort) *kbucket.Contact {
	var raw [][]byte
	for _, addr := range addrs {
		raw = append(raw, kbucket.AppendEndpoint(nil, addr))
	}
	return kbucket.NewRawContact(e.identity.id, raw, true)
}

func (*testPeer) Greet(netip.AddrPort) []byte { return []byte("hello") }

func (p *testPeer) Answer(from Sender, s Service, request []byte) ([]byte, error) {
	p.mu.Lock()
	if s == Greeting {
		p.greeted++
	} else {
		p.answered = append(p.answered, from)
	}
	p.mu.Unlock()
	switch size, _ := strconv.Atoi(string(request)); s {
	case refuses:
		return nil, errors.New("no")
	case absent:
		return nil, ErrUnsupported
	case slow:
		time.Sleep(5 * time.Second)
		fallthrough
	default:
		return pattern(size), nil
	}
}

// counts returns how many requests in a session, and greetings, the peer has had.
func (p *testPeer) counts() [2]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return [2]int{len(slices.DeleteFunc(slices.Clone(p.answered), func(s Sender) bool { return s.Replayable })), p.greeted}
}

func pattern(size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(i % 251)
	}
	return b
}

func request(s Service, size, expect int) Request {
	return Request{Service: s, ReadOnly: s == reads, Expect: expect, Body: func(protocol.Scope) []byte { return []byte(strconv.Itoa(size)) }}
}

// ask returns how long a right reply took, or the first error.
func (p *testPeer) ask(to *kbucket.Contact, s Service, size int) (time.Duration, error) {
	return p.send(to, request(s, size, size), size, false)
}

func (p *testPeer) send(to *kbucket.Contact, r Request, size int, patient bool) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	defer cancel()
	start, call := time.Now(), p.Call(to, r)
	if call == nil {
		return 0, errors.ErrUnsupported
	}
	defer call.Close(false)
	reply, _, err := call.Wait(ctx)
	if patient && errors.Is(err, ErrLate) {
		reply, _, err = call.Wait(ctx)
	}
	if err == nil && !bytes.Equal(reply, pattern(size)) {
		p.t.Errorf("got a wrong reply of %d bytes for %d", len(reply), size)
	}
	return time.Since(start).Truncate(time.Millisecond), err
}

func (p *testPeer) expect(to *kbucket.Contact, s Service, size int, trips time.Duration) {
	p.t.Helper()
	if took, err := p.ask(to, s, size); err != nil || took != trips*rtt {
		p.t.Fatalf("service %d took %v for %d bytes, %v; want %d round trips", s, took, size, err, trips)
	}
}
