package node_test

import (
	"testing"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/security/noise"
	tls "github.com/libp2p/go-libp2p/p2p/security/tls"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/node"
)

// The IPFS specification has a server offer TCP with both of these.
func TestCallersHostJoinsOursOverTCP(t *testing.T) {
	w := world{t: t}
	const loopback = "/ip4/127.0.0.1/tcp/0"
	server, err := node.New(t.Context(), node.Config{Swarm: "ipfs", Listen: []ma.Multiaddr{ma.StringCast(loopback)}})
	w.ok(err)
	defer server.Close()
	for name, security := range map[string]libp2p.Option{"tls": libp2p.Security(tls.ID, tls.New), "noise": libp2p.Security(noise.ID, noise.New)} {
		h, err := libp2p.New(libp2p.ListenAddrStrings(loopback), security)
		w.ok(err)
		n, err := node.New(t.Context(), node.Config{Host: h, Swarm: "ipfs", Bootstrap: []peer.AddrInfo{server.AddrInfo()}})
		w.ok(err)
		w.ok(n.Ready(t.Context()))
		if receipt, err := n.Publish(t.Context(), name, []byte("v")); err != nil || receipt.Copies != 2 {
			t.Errorf("%s: got %+v, %v; on loopback both should serve", name, receipt, err)
		}
		w.ok(n.Close())
		w.ok(h.Close())
	}
}
