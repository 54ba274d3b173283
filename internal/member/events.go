package member

import (
	"context"
	"slices"

	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/network"
	p2p "github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// eventBuffer absorbs a burst of handshakes; when it is full, identify waits.
const eventBuffer = 256

// watchHost learns of servers from identify, and of the host's own addresses
// and, if followNAT is set, its reachability.
func (m *Member) watchHost(followNAT bool) error {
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
						m.network.Greet()
						m.Rejoin() // the neighbours are those who are asked for our addresses
					}
				case event.EvtLocalReachabilityChanged:
					if public := e.Reachability == network.ReachabilityPublic; followNAT && public != m.serving.Load() {
						m.config.Log.Info("reachability changed", "serving", public)
						m.setServing(public)
						m.Rejoin()
					}
				}
			}
		}
	})
	return nil
}

// identified enters a peer in the table of each protocol that it lists. One
// that has withdrawn a protocol has become a client, or is stopping.
func (m *Member) identified(conn network.Conn, addrs []ma.Multiaddr, protocols []p2p.ID) {
	if conn.Stat().Limited {
		return
	}
	from := transport.RemoteOf(conn)
	contact := from.Scope.Contact(from.ID, addrs)
	if conn.Stat().Direction == network.DirOutbound && !contact.Dialable() {
		contact = from.Scope.Contact(from.ID, []ma.Multiaddr{conn.RemoteMultiaddr()})
	}
	contact = contact.WithDatagrams(slices.Contains(protocols, m.config.Swarm.Datagram()))
	enter(m.DHT.Peers, contact, from, slices.Contains(protocols, m.config.Swarm.Kad()))
	enter(m.Entries.Servers, contact, from, slices.Contains(protocols, m.config.Swarm.Ring()))
}

// greeted is identified for a datagram session.
func (m *Member) greeted(g protocol.Greeting, from transport.Remote) {
	enter(m.DHT.Peers, g.Self, from, g.Serving)
	if enter(m.Entries.Servers, g.Self, from, g.Serving); !g.Serving {
		m.DHT.MetClient(g.Self)
	}
}

func enter(table *overlay.Overlay, c *kbucket.Contact, from transport.Remote, serves bool) {
	if serves {
		table.Seen(c, from.IP)
	} else if table.Standing(c).Proven {
		table.Left(c.ID())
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
