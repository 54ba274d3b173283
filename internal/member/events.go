package member

import (
	"context"
	"slices"

	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/network"
	p2p "github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/protocol"
)

// eventBuffer absorbs a burst of handshakes; when it is full, identify waits.
const eventBuffer = 256

// watchHost learns of servers from identify, and of the host's own addresses
// and reachability.
func (m *Member) watchHost() error {
	// Any caller of Self moves LastSelf on, so the last change is kept here.
	h, greeted := m.config.Host, m.network.LastSelf()
	events, err := h.EventBus().Subscribe([]any{
		new(event.EvtPeerIdentificationCompleted), new(event.EvtLocalAddressesUpdated), new(event.EvtLocalReachabilityChanged),
	}, eventbus.BufSize(eventBuffer))
	if err != nil {
		return err
	}
	// The caller's host may have been connected before we came.
	for _, conn := range h.Network().Conns() {
		protocols, _ := h.Peerstore().GetProtocols(conn.RemotePeer())
		m.identified(conn, h.Peerstore().Addrs(conn.RemotePeer()), protocols)
	}
	notifiee := &network.NotifyBundle{DisconnectedF: m.disconnected}
	h.Network().Notify(notifiee)
	m.tasks.Go(func(ctx context.Context) {
		defer h.Network().StopNotify(notifiee)
		defer events.Close()
		for {
			select {
			case <-ctx.Done():
				return
			case e := <-events.Out():
				switch e := e.(type) {
				case event.EvtPeerIdentificationCompleted:
					m.identified(e.Conn, e.ListenAddrs, e.Protocols)
				case event.EvtLocalAddressesUpdated:
					if self := m.network.Self(); !self.SameAddrs(greeted) {
						greeted = self
						m.moved()
					}
				case event.EvtLocalReachabilityChanged:
					m.reachabilityChanged(e.Reachability)
				}
			}
		}
	})
	return nil
}

// moved tells others of a change in our addresses.
func (m *Member) moved() {
	m.takeRole()
	m.network.Greet()
	m.Rejoin() // the neighbours are those who are asked for our addresses
	if m.neighbours != nil {
		m.neighbours.Moved()
	}
}

// identified enters a peer in the table of each protocol that it lists. One
// that has withdrawn a protocol has become a client, or is stopping.
func (m *Member) identified(conn network.Conn, addrs []ma.Multiaddr, protocols []p2p.ID) {
	if transport.Relayed(conn) {
		return
	}
	m.noteNamedBootstrap(conn)
	from := m.network.RemoteOf(conn)
	contact := from.Scope.Contact(from.ID, addrs)
	if conn.Stat().Direction == network.DirOutbound && !contact.Dialable() {
		contact = from.Scope.Contact(from.ID, []ma.Multiaddr{conn.RemoteMultiaddr()})
	}
	contact = contact.WithDatagrams(slices.Contains(protocols, m.config.Swarm.Datagram()))
	m.DHT.Peers.Enter(contact, from.IP, slices.Contains(protocols, m.config.Swarm.Kad()))
	m.Entries.Servers.Enter(contact, from.IP, slices.Contains(protocols, m.config.Swarm.Ring()))
}

// greeted is identified for a datagram session.
func (m *Member) greeted(g protocol.Greeting, from transport.Remote) {
	m.DHT.Peers.Enter(g.Self, from.IP, g.Serving)
	if m.Entries.Servers.Enter(g.Self, from.IP, g.Serving); !g.Serving {
		m.DHT.MetClient(g.Self)
	}
}

// disconnected takes a connection that timed out as a failed request, which
// keeps the dead out of our replies at no cost. Any other end means nothing.
func (m *Member) disconnected(_ network.Network, conn network.Conn) {
	if id := conn.RemotePeer(); transport.TimedOut(conn) && !m.network.Connected(id) {
		m.DHT.Peers.Vanished(id)
		m.Entries.Servers.Vanished(id)
	}
}
