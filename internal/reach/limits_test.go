package reach_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	mocknet "github.com/libp2p/go-libp2p/p2p/net/mock"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	circuitpb "github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/pb"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/proto"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/util"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/internal/reach"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/testnet"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func offerRelay(t *testing.T, h host.Host) {
	relays, err := reach.StartRelays(h, func(context.Context) []*kbucket.Contact { return nil })
	must(t, err)
	t.Cleanup(func() { _ = relays.Close() })
	must(t, relays.Offer(true))
}

// circuits opens bare connections through a relay, so that no handshake uses up their bytes.
type circuits struct {
	t        *testing.T
	relay    host.Host
	peers    [3]host.Host // each has a place
	accepted chan network.Stream
}

func throughRelay(t *testing.T, script func(t *testing.T, c circuits)) {
	bubble.Test(t, func(t *testing.T) {
		sim := testnet.NewSimnet(testnet.Link{})
		t.Cleanup(sim.Close)
		start := func() host.Host {
			h, err := libp2p.New(sim.Socket().HostOption(), libp2p.DisableMetrics())
			must(t, err)
			t.Cleanup(func() { _ = h.Close() })
			return h
		}
		c := circuits{t: t, relay: start(), accepted: make(chan network.Stream, 1)}
		offerRelay(t, c.relay)
		for i := range c.peers {
			c.peers[i] = start()
			c.peers[i].SetStreamHandler(proto.ProtoIDv2Stop, c.accept)
			_, err := client.Reserve(t.Context(), c.peers[i], *host.InfoFromHost(c.relay))
			must(t, err)
		}
		script(t, c)
	})
}

const maxCircuitMessage = 4096

func (c circuits) accept(s network.Stream) {
	agreed := &circuitpb.StopMessage{Type: circuitpb.StopMessage_STATUS.Enum(), Status: circuitpb.Status_OK.Enum()}
	if err := errors.Join(util.NewDelimitedReader(s, maxCircuitMessage).ReadMsg(&circuitpb.StopMessage{}), util.NewDelimitedWriter(s).WriteMsg(agreed)); err != nil {
		c.t.Error(err)
	}
	c.accepted <- s
}

// open returns both ends of a connection, or nils if the relay has no room for it.
func (c circuits) open(from, to int) (caller, callee network.Stream) {
	caller, err := c.peers[from].NewStream(c.t.Context(), c.relay.ID(), proto.ProtoIDv2Hop)
	must(c.t, err)
	request := &circuitpb.HopMessage{Type: circuitpb.HopMessage_CONNECT.Enum(), Peer: util.PeerInfoToPeerV2(peer.AddrInfo{ID: c.peers[to].ID()})}
	must(c.t, util.NewDelimitedWriter(caller).WriteMsg(request))
	var reply circuitpb.HopMessage
	must(c.t, util.NewDelimitedReader(caller, maxCircuitMessage).ReadMsg(&reply))
	if reply.GetStatus() == circuitpb.Status_RESOURCE_LIMIT_EXCEEDED {
		return nil, nil
	} else if reply.GetStatus() != circuitpb.Status_OK {
		c.t.Fatal(reply.GetStatus())
	}
	return caller, <-c.accepted
}

// carry returns how many bytes arrive of those that are all that one end sends.
func carry(from, to network.Stream, bytes int) int64 {
	go func() {
		_, _ = from.Write(make([]byte, bytes)) // the reader tells
		_ = from.CloseWrite()
	}()
	arrived, _ := io.Copy(io.Discard, to)
	return arrived
}

func TestARelayCarries128KiBEachWay(t *testing.T) {
	throughRelay(t, func(t *testing.T, c circuits) {
		const limit = 128 << 10
		for _, sent := range []int{limit, limit + 1} {
			caller, callee := c.open(0, 1)
			if there, back := carry(caller, callee, sent), carry(callee, caller, sent); there != limit || back != limit {
				t.Errorf("of %d bytes each way, %d and %d arrive", sent, there, back)
			}
		}
	})
}

func TestARelayedConnectionLastsTwoMinutes(t *testing.T) {
	throughRelay(t, func(t *testing.T, c circuits) {
		const margin = 10 * time.Millisecond
		for age, want := range map[time.Duration]int64{2*time.Minute - margin: 1, 2*time.Minute + margin: 0} {
			caller, callee := c.open(0, 1)
			time.Sleep(age)
			if arrived := carry(caller, callee, 1); arrived != want {
				t.Errorf("after %v, %d bytes arrive", age, arrived)
			}
		}
	})
}

func TestARelayCarries16ConnectionsOfOnePeer(t *testing.T) {
	throughRelay(t, func(t *testing.T, c circuits) {
		opens := func(from, to int) bool {
			caller, _ := c.open(from, to)
			return caller != nil
		}
		for i := range 16 {
			if !opens(0, 1+i%2) {
				t.Fatalf("connection %d is refused", i+1)
			}
		}
		if from, to, others := opens(0, 1), opens(1, 0), opens(1, 2); from || to || !others {
			t.Fatalf("one more opens: %t from the peer, %t to it, %t between others", from, to, others)
		}
	})
}

// A Simnet gives each socket an IP address of its own, so this takes libp2p's network in memory.
func TestARelayHasEightPlacesForOneIPAddress(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		mock := mocknet.New()
		t.Cleanup(func() { _ = mock.Close() })
		start := func(ip string) host.Host {
			key, _, err := crypto.GenerateEd25519Key(nil)
			must(t, err)
			h, err := mock.AddPeer(key, ma.StringCast(fmt.Sprintf("/ip4/%s/tcp/%d", ip, 4001+len(mock.Peers()))))
			must(t, err)
			return h
		}
		relay := start("128.0.0.1")
		offerRelay(t, relay)
		reserve := func(ip string) error {
			h := start(ip)
			_, err := mock.LinkPeers(h.ID(), relay.ID())
			must(t, err)
			_, err = client.Reserve(t.Context(), h, *host.InfoFromHost(relay))
			return err
		}
		for range 8 {
			must(t, reserve("128.1.0.1"))
		}
		if refusal, _ := errors.AsType[client.ReservationError](reserve("128.1.0.1")); refusal.Status != circuitpb.Status_RESERVATION_REFUSED {
			t.Fatalf("a ninth peer got %v", refusal)
		}
		must(t, reserve("128.1.0.2"))
	})
}
