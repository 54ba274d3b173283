package datagram

import (
	"strconv"
	"testing"
	"time"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// hasSession reports whether a write gets by without a new handshake.
func (p *testPeer) hasSession(to *testPeer) bool {
	p.t.Helper()
	took, err := p.ask(to.contact, writes, 0)
	check(p.t, err)
	return took == rtt
}

// Thousands of handshakes would take seconds, so only the oldest and the newest
// session of a responder's table are real.
func TestTheOldestSessionGivesWayOnlyPastATablesSize(t *testing.T) {
	for name, table := range map[string]struct {
		size      int
		confirmed bool
	}{"unconfirmed": {1024, false}, "confirmed": {8192, true}} {
		for _, sessions := range []int{table.size, table.size + 1} {
			onWire(t, func(w *wire, oldest, server *testPeer) {
				w.setMeddler(func(f flight) []flight {
					if f.kind() == kindRequest && !table.confirmed {
						return nil
					}
					return []flight{f}
				})
				oldest.expect(server.contact, reads, 0, 1)
				w.sent()
				r := &server.responder
				for i := range sessions - 2 {
					s := &inbound{channel: channel{session: sessionID(i)}, opened: time.Now()}
					r.mu.Lock()
					r.unconfirmed.Add(s.session, s)
					r.mu.Unlock()
					if table.confirmed {
						r.admit(s, 0, message{quick: true}, s.path.remote, time.Now())
					}
				}
				w.peer(3, address(3), nil).expect(server.contact, reads, 0, 1)
				w.sent()
				w.setMeddler(nil)
				if kept := oldest.hasSession(server); kept != (sessions == table.size) {
					t.Errorf("with %d %s sessions, the oldest is kept: %t", sessions, name, kept)
				}
			})
		}
	}
}

func TestAnInitiatorKeepsSessionsTo4096Peers(t *testing.T) {
	for peers, want := range map[int]bool{4096: true, 4097: false} {
		onWire(t, func(w *wire, client, server *testPeer) {
			client.expect(server.contact, reads, 0, 1)
			w.sent()
			addrs := [][]byte{kbucket.AppendEndpoint(nil, address(3))}
			for i := range peers - 1 {
				key := kbucket.PositionOf(strconv.Itoa(i))
				client.Call(kbucket.NewRawContact(protocol.IDOf(key[:]), addrs, true), request(reads, 0, 0)).Close(false)
			}
			if kept := client.hasSession(server); kept != want {
				t.Errorf("with %d peers, the oldest is kept: %t", peers, kept)
			}
		})
	}
}

func TestASessionEndsAfterTwoIdleMinutesOrAnHour(t *testing.T) {
	for early, want := range map[time.Duration]bool{time.Millisecond: true, 0: false} {
		onWire(t, func(_ *wire, client, server *testPeer) {
			client.expect(server.contact, writes, 0, 2)
			time.Sleep(2*time.Minute - early)
			if kept := client.hasSession(server); kept != want {
				t.Errorf("%v before two idle minutes, it is kept: %t", early, kept)
			}
		})
		onWire(t, func(_ *wire, client, server *testPeer) {
			end := time.Now().Add(time.Hour)
			for client.expect(server.contact, writes, 0, 2); time.Until(end) > time.Minute; {
				time.Sleep(time.Minute / 2)
				client.expect(server.contact, writes, 0, 1)
			}
			time.Sleep(time.Until(end) - early)
			if kept := client.hasSession(server); kept != want {
				t.Errorf("%v before an hour, it is kept: %t", early, kept)
			}
		})
	}
}
