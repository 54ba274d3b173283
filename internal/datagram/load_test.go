package datagram

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringkad/ringkad/protocol"
)

// keepBusy has each of some peers of one subnet send slow requests, and returns a
// wait for how many were shed.
func (w *wire) keepBusy(server *testPeer, peers, each int) (shed func() int64) {
	var all sync.WaitGroup
	var count atomic.Int64
	for i := range peers {
		p := w.peer(byte(10+i), address(10+i), nil)
		p.expect(server.contact, writes, 0, 2)
		start := time.Duration(peers-1-i) * 2 * rtt // all together, once the last has its session
		for range each {
			all.Go(func() {
				time.Sleep(start)
				if _, err := p.send(server.contact, request(slow, 0, 0), 0, true); errors.Is(err, ErrBusy) {
					count.Add(1)
				}
			})
		}
	}
	time.Sleep(2 * rtt)
	return func() int64 {
		all.Wait()
		return count.Load()
	}
}

func TestOneSubnetGetsThreeQuartersOfTheWorkers(t *testing.T) {
	onWire(t, func(w *wire, neighbour, server *testPeer) {
		stranger := w.peer(3, address(1<<16), nil)
		stranger.expect(server.contact, writes, 0, 2)
		neighbour.expect(server.contact, writes, 0, 2)
		shed := w.keepBusy(server, 3, 256)
		if _, err := neighbour.ask(server.contact, writes, 0); !errors.Is(err, ErrBusy) {
			t.Errorf("one request more got %v", err)
		}
		stranger.expect(server.contact, writes, 0, 1)
		if n := shed(); n > 0 {
			t.Fatalf("%d were shed within the share", n)
		}
		neighbour.expect(server.contact, writes, 0, 1)
	})
}

func TestOnePeerGetsAQuarterOfTheWorkers(t *testing.T) {
	onWire(t, func(w *wire, _, server *testPeer) {
		if shed := w.keepBusy(server, 1, 256+1)(); shed != 1 {
			t.Fatalf("%d were shed", shed)
		}
	})
}

func TestABackloggedSocketDropsOnlyWhatIsPastASubnetsRation(t *testing.T) {
	onWire(t, func(w *wire, client, server *testPeer) {
		stranger := w.peer(3, address(1<<16), nil)
		stranger.expect(server.contact, writes, 0, 2)
		client.expect(server.contact, writes, 0, 2)
		quick := Request{Service: writes, Quick: true, Body: func(protocol.Scope) []byte { return nil }}
		prompt := func(p *testPeer, requests int) (answered int64) {
			var all sync.WaitGroup
			for range requests {
				all.Go(func() {
					if took, err := p.send(server.contact, quick, 0, true); err == nil && took == rtt {
						atomic.AddInt64(&answered, 1)
					}
				})
			}
			all.Wait()
			return answered
		}
		server.responder.backlogged()
		other := make(chan int64)
		go func() { other <- prompt(stranger, rationed) }()
		if over, within := prompt(client, rationed+1), <-other; over != rationed || within != rationed {
			t.Fatalf("%d and %d were answered at once", over, within)
		}
		if time.Sleep(rationFor); prompt(client, rationed+1) != rationed+1 {
			t.Fatal("the ration stayed in force")
		}
	})
}
