package transport

import (
	"github.com/libp2p/go-libp2p/core/connmgr"
	"github.com/libp2p/go-libp2p/core/control"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/internal/fair"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// gate is asked about every connection of a host, and of the dialer with which it
// answers AutoNAT. By then names have been resolved.
type gate struct {
	deny protocol.Ranges
	next connmgr.ConnectionGater // may be nil
	// conns returns the host's connections, once it listens.
	conns func() []network.Conn
}

// passes refuses a relay on our LAN, since identify would take whoever comes
// through it for a neighbour, and believe their private addresses.
func (g gate) passes(addr ma.Multiaddr) bool {
	return !g.deny.CoversAddr(addr) && (!protocol.Relayed(addr) || protocol.ScopeOf(addr) == protocol.Public)
}

func (g gate) InterceptPeerDial(id peer.ID) bool {
	return g.next == nil || g.next.InterceptPeerDial(id)
}

func (g gate) InterceptAddrDial(id peer.ID, addr ma.Multiaddr) bool {
	return g.passes(addr) && (g.next == nil || g.next.InterceptAddrDial(id, addr))
}

func (g gate) InterceptAccept(conn network.ConnMultiaddrs) bool {
	return g.passes(conn.RemoteMultiaddr()) && g.hasRoom(subnetOf(conn)) && (g.next == nil || g.next.InterceptAccept(conn))
}

func subnetOf(conn network.ConnMultiaddrs) kbucket.Subnet {
	return protocol.SubnetOf(protocol.IPOf(conn.RemoteMultiaddr()))
}

// hasRoom keeps a few subnets from taking every inbound connection.
func (g gate) hasRoom(subnet kbucket.Subnet) bool {
	if subnet == kbucket.NoSubnet {
		return true
	}
	var used, held int64
	for _, conn := range g.conns() {
		if conn.Stat().Direction == network.DirInbound {
			if used++; subnetOf(conn) == subnet {
				held++
			}
		}
	}
	return fair.Admits(maxInbound, used, held, 1)
}

func (g gate) InterceptSecured(direction network.Direction, id peer.ID, conn network.ConnMultiaddrs) bool {
	return g.passes(conn.RemoteMultiaddr()) && (g.next == nil || g.next.InterceptSecured(direction, id, conn))
}

func (g gate) InterceptUpgraded(conn network.Conn) (bool, control.DisconnectReason) {
	if g.next == nil {
		return true, 0
	}
	return g.next.InterceptUpgraded(conn)
}

// publicPunches keeps hole punching to public addresses. libp2p would dial
// whatever the other side names.
type publicPunches struct{}

func (publicPunches) FilterLocal(_ peer.ID, addrs []ma.Multiaddr) []ma.Multiaddr {
	return protocol.Public.Filter(addrs)
}

func (publicPunches) FilterRemote(_ peer.ID, addrs []ma.Multiaddr) []ma.Multiaddr {
	return protocol.Public.Filter(addrs)
}
