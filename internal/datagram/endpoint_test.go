package datagram

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/connmgr"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	"golang.org/x/net/ipv4"

	"github.com/ringkad/ringkad/protocol"
)

func TestReadsTakeOneRoundTripAndFirstWritesTwo(t *testing.T) {
	onWire(t, func(w *wire, client, server *testPeer) {
		client.expect(server.contact, reads, 800, 1)
		bytes := 0
		for _, f := range w.sent() {
			bytes += len(f.bytes)
		}
		if bytes > 1300 || server.counts() != [2]int{0, 1} || client.counts() != [2]int{0, 1} {
			t.Fatalf("it took %d bytes, and the server had %v", bytes, server.counts())
		}
		client.expect(server.contact, writes, 0, 1)
		time.Sleep(sessionIdle)
		client.expect(server.contact, writes, 0, 2)
		if got := server.counts(); got[0] != 2 || server.answered[1] != (Sender{ID: client.identity.id, Addr: address(1)}) {
			t.Fatal(got, server.answered)
		}
	})
}

func TestWriteGoesRightBehindARead(t *testing.T) {
	onWire(t, func(w *wire, client, server *testPeer) {
		var all sync.WaitGroup
		all.Go(func() { client.expect(server.contact, reads, 10, 1) })
		synctest.Wait()
		for range 20 {
			all.Go(func() {
				if took, err := client.ask(server.contact, writes, 0); err != nil || took > 2*rtt {
					t.Error(took, err)
				}
			})
		}
		all.Wait()
		if opens := slices.DeleteFunc(w.sent(), func(f flight) bool { return f.kind() != kindOpen }); len(opens) != 1 {
			t.Fatalf("%d handshakes", len(opens))
		}
	})
}

func TestRepliesOfEverySizeAndStatus(t *testing.T) {
	onWire(t, func(_ *wire, client, server *testPeer) {
		client.expect(server.contact, reads, 3000, 1)
		for _, size := range []int{0, partBytes, partBytes + 1, MaxReply} {
			client.expect(server.contact, reads, size, 1)
		}
		for s, want := range map[Service]error{reads: ErrTooLarge, refuses: ErrRefused, absent: ErrUnsupported} {
			if _, err := client.ask(server.contact, s, MaxReply+1); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		for size, fits := range map[int]bool{MaxRequest: true, MaxRequest + 1: false} {
			r := Request{Service: writes, Body: func(protocol.Scope) []byte { return make([]byte, size) }}
			if _, err := client.send(server.contact, r, 0, false); (err == nil) != fits {
				t.Errorf("a request of %d bytes: %v", size, err)
			}
		}
	})
}

func TestAnUnverifiedAddressGetsAtMostThreeTimesItsBytes(t *testing.T) {
	onWire(t, func(w *wire, client, server *testPeer) {
		for _, expect := range []int{1, 500, 2000, MaxReply} {
			for _, size := range []int{0, 300, 500, 530, 2000, 2100, 3500, 3600, MaxReply} {
				_, err := client.send(server.contact, request(reads, size, expect), size, false)
				check(t, err)
				flights := w.sent()
				first, victim := flights[0], address(99)
				time.Sleep(sessionIdle + sessionGrace + expireEvery)
				w.inject(0, flight{victim, first.to, first.bytes}, flight{victim, first.to, flights[len(flights)-1].bytes})
				got := 0
				for _, f := range w.sent() {
					got += len(f.bytes)
				}
				if got == 0 || got > amplification*len(first.bytes) {
					t.Fatalf("a first packet of %d bytes brought %d", len(first.bytes), got)
				}
				time.Sleep(sessionIdle + sessionGrace + expireEvery)
			}
		}
	})
}

func TestReplayedForgedAndTruncatedPacketsChangeNothing(t *testing.T) {
	onWire(t, func(w *wire, client, server *testPeer) {
		client.expect(server.contact, reads, 10, 1)
		client.expect(server.contact, writes, 10, 1)
		captured := w.sent()
		before := [2][2]int{server.counts(), client.counts()}
		attack := func() {
			for _, f := range captured {
				w.inject(0, f, flight{address(99), f.to, f.bytes})
				for i := range f.bytes {
					changed := slices.Clone(f.bytes)
					changed[i] ^= 1
					w.inject(0, flight{f.from, f.to, changed}, flight{f.from, f.to, f.bytes[:i]})
				}
				for _, k := range []kind{kindCookie, kindReset} {
					w.inject(0, flight{f.from, f.to, append([]byte{byte(k)}, f.bytes[1:headBytes+tokenBytes]...)})
				}
			}
			w.sent()
		}
		attack()
		if got := [2][2]int{server.counts(), client.counts()}; got != before {
			t.Fatalf("the peers went from %v to %v", before, got)
		}
		client.expect(server.contact, writes, 10, 1) // so the session is whole

		server.stop()
		server = w.peer(2, address(2), nil)
		if attack(); server.counts() != [2]int{} {
			t.Fatalf("after a restart the replays brought %v", server.counts())
		}
	})
}

func TestLostDoubledAndReorderedPackets(t *testing.T) {
	for seed := range uint64(5) {
		onWire(t, func(w *wire, client, server *testPeer) {
			random := rand.New(rand.NewPCG(seed, 0))
			w.setMeddler(func(f flight) []flight {
				for range random.IntN(2) {
					w.inject(time.Duration(random.IntN(150))*time.Millisecond, f)
				}
				return slices.Repeat([]flight{f}, min(1, random.IntN(10)))
			})
			var all sync.WaitGroup
			for i := range 30 {
				all.Go(func() {
					for _, s := range []Service{reads, writes, reads} {
						if _, err := client.send(server.contact, request(s, i*MaxReply/30, 1000), i*MaxReply/30, true); err != nil {
							t.Errorf("seed %d: %v", seed, err)
						}
					}
				})
			}
			all.Wait()
		})
	}
}

func TestSlowAnswerIsAwaitedAndNotRepeated(t *testing.T) {
	onWire(t, func(_ *wire, client, server *testPeer) {
		client.expect(server.contact, reads, 0, 1)
		if client.expect(server.contact, slow, 10, 51); server.counts()[0] != 1 {
			t.Fatal(server.counts())
		}
	})
}

func TestRestartedPeerIsReachedAtOnce(t *testing.T) {
	onWire(t, func(w *wire, client, server *testPeer) {
		client.expect(server.contact, reads, 10, 1)
		w.sent()
		for _, step := range []struct {
			at      int
			service Service
			trips   time.Duration
		}{{2, reads, 2}, {2, writes, 3}, {3, reads, 1}, {4, writes, 2}} {
			server.stop()
			server = w.peer(2, address(step.at), nil)
			client.expect(server.contact, step.service, 10, step.trips)
			w.sent()
		}
	})
}

func TestClientWhoseAddressChangesOpensAnotherSession(t *testing.T) {
	onWire(t, func(w *wire, client, server *testPeer) {
		client.expect(server.contact, reads, 10, 1)
		w.sent()
		swap := map[netip.AddrPort]netip.AddrPort{address(1): address(7), address(7): address(1), address(2): address(2)}
		w.setMeddler(func(f flight) []flight { return []flight{{swap[f.from], swap[f.to], f.bytes}} })
		if client.expect(server.contact, reads, 10, 2); server.counts()[0] != 0 {
			t.Fatal("a request from an unverified address was taken as verified")
		}
	})
}

func TestDeadAddressesCostNoTime(t *testing.T) {
	onWire(t, func(_ *wire, client, server *testPeer) {
		client.expect(contactAt(server.Endpoint, address(50), address(51), address(2)), reads, 10, 1)
		client.expect(contactAt(server.Endpoint, address(52)), writes, 10, 1)
	})
}

func TestSilentPathIsLateAndThenAvoided(t *testing.T) {
	onWire(t, func(w *wire, client, server *testPeer) {
		w.setMeddler(func(flight) []flight { return nil })
		for _, avoided := range []time.Duration{firstAvoid, 2 * firstAvoid} {
			start, call := time.Now(), client.Call(server.contact, request(reads, 0, 0))
			if _, _, err := call.Wait(w.t.Context()); !errors.Is(err, ErrLate) || time.Since(start) != 2*unknownTimeout {
				t.Fatal(err, time.Since(start))
			}
			call.Close(true)
			if time.Sleep(avoided - time.Second); client.Reaches(server.contact) {
				t.Fatal("the path was forgotten early")
			}
			time.Sleep(time.Second)
		}
		w.setMeddler(nil)
		client.expect(server.contact, reads, 0, 1)
	})
}

func TestBurstOfFirstPacketsIsBoundedAndHonestPeersAreServed(t *testing.T) {
	onWire(t, func(w *wire, client, server *testPeer) {
		// Replayed from forged addresses at a rate that never asks for cookies.
		attacker, random := testIdentity(t, 9), rand.NewChaCha8([32]byte{})
		client.expect(server.contact, writes, 0, 2)
		for i := range maxUnconfirmed + 50 {
			_, open, err := attacker.open(sessionID(i), server.identity.id, message{}, 0, random)
			check(t, err)
			w.inject(time.Duration(i)*time.Millisecond, flight{address(1000 + i), address(2), open.append(nil)})
		}
		time.Sleep(2 * time.Second)
		client.expect(server.contact, writes, 0, 1)

		// Junk, and requests that keep every handshake busy, from forged addresses.
		var flood []flight
		for i := range 20_000 {
			open := packet{kind: kindOpen, session: sessionID(random.Uint64()), body: make([]byte, openBytes)}
			if i < maxOpens {
				_, open, _ = attacker.open(open.session, server.identity.id, message{call: 1, service: slow}, 0, random)
			}
			flood = append(flood, flight{address(5000 + i), address(2), open.append(nil)})
		}
		w.sent()
		w.inject(0, flood...)
		w.peer(3, address(3), nil).expect(server.contact, reads, 10, 2)
		client.expect(server.contact, writes, 0, 1)
		r := &server.responder
		r.mu.Lock()
		if r.unconfirmed.Len() > maxUnconfirmed || len(r.opening) != busyOpens || r.confirmed.Len() != 2 {
			t.Errorf("it has %d, %d and %d sessions", len(r.opening), r.unconfirmed.Len(), r.confirmed.Len())
		}
		r.mu.Unlock()
		time.Sleep(sessionIdle + sessionGrace + 2*expireEvery)
		r.mu.Lock()
		defer r.mu.Unlock()
		if left := r.unconfirmed.Len() + r.confirmed.Len() + len(r.opening) + len(r.door.inside); left > 0 {
			t.Fatalf("%d sessions never expired", left)
		}
	})
}

func TestOneSourceWithCookiesCannotFillTheDoor(t *testing.T) {
	d, now := newDoor(secrets{[]byte("k")}), time.Unix(1e9, 0)
	enter := func(from netip.AddrPort) verdict { return d.enter(from, d.secrets.cookie(from, now), now) }
	for port := range uint16(2 * maxOpens) {
		enter(netip.AddrPortFrom(address(1).Addr(), port))
	}
	if d.total != busyOpens || d.enter(address(2), d.secrets.cookie(address(3), now), now) != askCookie ||
		d.enter(address(2), d.secrets.cookie(address(2), now.Add(-2*cookieLife)), now) != askCookie {
		t.Fatalf("%d are inside", d.total)
	}
	for i := range 2 * maxOpens {
		if got := enter(address(10 + i)); (got == letIn) != (i < maxOpens*3/4-busyOpens) {
			t.Fatalf("source %d of the same subnet got verdict %d", i, got)
		}
	}
	for i := range maxOpens {
		if got := enter(address((1 + i) << 16)); (got == letIn) != (i < maxOpens/4) {
			t.Fatalf("subnet %d got verdict %d", i, got)
		}
	}
}

// testGater says no to the one question that it is told to.
type testGater struct {
	connmgr.ConnectionGater
	refuses atomic.Value // a string
}

func (g *testGater) asked(question string) bool { return g.refuses.Load() != question }

func (g *testGater) InterceptPeerDial(id peer.ID) bool { return g.asked("dial " + id.String()) }

func (g *testGater) InterceptAddrDial(_ peer.ID, addr ma.Multiaddr) bool {
	return g.asked("dial " + addr.String())
}

func (g *testGater) InterceptAccept(addrs network.ConnMultiaddrs) bool {
	return g.asked("accept " + addrs.RemoteMultiaddr().String() + " at " + addrs.LocalMultiaddr().String())
}

func (g *testGater) InterceptSecured(direction network.Direction, id peer.ID, _ network.ConnMultiaddrs) bool {
	return g.asked(direction.String() + " " + id.String())
}

func TestGaterIsObeyedInOldSessionsAndNew(t *testing.T) {
	onWire(t, func(w *wire, other, _ *testPeer) {
		gater := &testGater{}
		gated, id, addr := w.peer(3, address(3), gater), other.identity.id.String(), "/ip4/8.0.0.1/udp/4001/quic-v1"
		for question, outbound := range map[string]bool{
			"dial " + id: true, "dial " + addr: true, "Outbound " + id: true,
			"accept " + addr + " at /ip4/8.0.0.3/udp/4001/quic-v1": false, "Inbound " + id: false,
		} {
			from, to := other, gated
			if outbound {
				from, to = gated, other
			}
			gater.refuses.Store("")
			from.expect(to.contact, reads, 0, 1)
			w.sent()
			gater.refuses.Store(question)
			for range 2 {
				if _, err := from.ask(to.contact, reads, 0); err == nil || slices.ContainsFunc(w.sent(), func(f flight) bool { return f.from == address(3) }) {
					t.Fatalf("it sent something though %q was refused", question)
				}
				time.Sleep(sessionIdle)
			}
		}
	})
}

func TestRealSocketKeepsOtherPacketsWhole(t *testing.T) {
	listen := func() *net.UDPConn {
		conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		check(t, err)
		return conn
	}
	serverConn, stranger, others := listen(), listen(), make(chan string, 100)
	defer stranger.Close()
	// These wait in the socket, so that one batch has both kinds.
	for i := range cap(others) {
		for _, b := range [][]byte{{byte(kindOpen), 1, 2}, append([]byte{0x40}, pattern(i)...)} {
			_, err := stranger.WriteTo(b, serverConn.LocalAddr())
			check(t, err)
		}
	}
	read := func(shared net.PacketConn) {
		messages := make([]ipv4.Message, 8)
		for i := range messages {
			messages[i].Buffers = [][]byte{make([]byte, 1500)}
		}
		for n, err := 0, error(nil); err == nil; n, err = shared.(*systemConn).ReadBatch(messages, 0) { //nolint:forcetypeassert // a test
			for _, m := range messages[:n] {
				others <- m.Addr.String() + string(m.Buffers[0][1:m.N])
			}
		}
	}
	server, client := startPeer(t, 2, serverConn, nil, read), startPeer(t, 1, listen(), nil, read)
	for i := range cap(others) {
		if got := <-others; got != stranger.LocalAddr().String()+string(pattern(i)) {
			t.Fatalf("packet %d is %q", i, got)
		}
	}
	for _, s := range []Service{reads, writes} {
		_, err := client.send(server.contact, request(s, MaxReply, 0), MaxReply, true)
		check(t, err)
	}
}
