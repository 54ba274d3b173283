package transport

import (
	"net"
	"testing"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
)

// Peers that stop together push identify messages at each other as they close.
func TestHostClosesWhilePeersIdentifyThemselves(t *testing.T) {
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	start := func() host.Host {
		key, _, err := crypto.GenerateEd25519Key(nil)
		ok(err)
		h, err := NewHost(HostConfig{Key: key, ListenUDP: func(network string, addr *net.UDPAddr) (net.PacketConn, error) { return net.ListenUDP(network, addr) }})
		ok(err)
		ok(h.Network().Listen(ma.StringCast("/ip4/127.0.0.1/udp/0/quic-v1")))
		return h
	}
	other := start()
	defer other.Close()
	for range 10 {
		h := start()
		events, err := h.EventBus().Subscribe(new(event.EvtPeerIdentificationCompleted))
		ok(err)
		ok(h.Connect(t.Context(), peer.AddrInfo{ID: other.ID(), Addrs: other.Network().ListenAddresses()}))
		identified := <-events.Out()
		ok(events.Close())
		emitter, err := h.EventBus().Emitter(new(event.EvtPeerIdentificationCompleted))
		ok(err)
		closed := make(chan error)
		go func() { closed <- h.Close() }()
		for len(h.Network().ListenAddresses()) > 0 {
			ok(emitter.Emit(identified))
		}
		ok(<-closed)
	}
}
