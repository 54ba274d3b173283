package datagram

import (
	"cmp"
	"net"
	"net/netip"

	"github.com/libp2p/go-libp2p/core/connmgr"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// gate asks a connection gater what it would be asked about a QUIC connection on
// the same path. It asks for every request, as nobody else can close a session.
// The zero value lets everything pass.
type gate struct {
	gater connmgr.ConnectionGater
	deny  protocol.Ranges
}

// drops is asked about every packet, so it never asks the gater.
func (g gate) drops(from net.Addr) bool { return len(g.deny) > 0 && g.deny.Covers(addrOf(from).Addr()) }

func (g gate) mayCall(id peer.ID, p path) bool {
	return !g.deny.Covers(p.remote.Addr()) && (g.gater == nil ||
		g.gater.InterceptPeerDial(id) && g.gater.InterceptAddrDial(id, p.RemoteMultiaddr()) && g.gater.InterceptSecured(network.DirOutbound, id, p))
}

func (g gate) mayRead(p path) bool { return g.gater == nil || g.gater.InterceptAccept(p) }

func (g gate) mayAnswer(id peer.ID, p path) bool {
	return g.gater == nil || g.gater.InterceptSecured(network.DirInbound, id, p)
}

func (p path) RemoteMultiaddr() ma.Multiaddr { return ma.Cast(kbucket.AppendEndpoint(nil, p.remote)) }

func (p path) LocalMultiaddr() ma.Multiaddr {
	return ma.Cast(kbucket.AppendEndpoint(nil, netip.AddrPortFrom(cmp.Or(p.local, p.socket.local), p.socket.port)))
}
