package member

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	madns "github.com/multiformats/go-multiaddr-dns"

	"github.com/ringkad/ringkad/internal/reach"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// ReachConfig says what a member may do with its host. The zero value, nothing,
// is for the caller's host.
type ReachConfig struct {
	// UseRelays takes places at relays while the host is unreachable, and
	// OfferRelay lets it be one while it is a public server.
	UseRelays, OfferRelay bool
	MDNS                  bool
	// Tend closes connections that have gone stale: all of them when the machine has
	// slept, and those whose far end has moved.
	Tend bool
}

func (m *Member) startReach() (err error) {
	h, wanted := m.config.Host, m.config.Reach
	if wanted.UseRelays {
		if m.relays, err = reach.StartRelays(h, m.publicServers); err != nil {
			return err
		}
	}
	if wanted.MDNS {
		if m.neighbours, err = reach.FindNeighbours(h, m.config.Log); err != nil {
			return err
		}
	}
	if wanted.Tend {
		m.tasks.Go(func(ctx context.Context) { reach.WatchSleep(ctx, time.Now, m.woke) })
		m.tasks.Go(func(ctx context.Context) { reach.DropMoved(ctx, h.Network()) })
	}
	return nil
}

// stopReach must follow the end of the member's tasks.
func (m *Member) stopReach() {
	if m.relays != nil {
		_ = m.relays.Close() // the host is about to close
	}
	if m.neighbours != nil {
		m.neighbours.Close()
	}
}

// publicServers returns the members of the table that could be our relays.
func (m *Member) publicServers(ctx context.Context) []*kbucket.Contact {
	if m.Settled(ctx) != nil {
		return nil
	}
	return slices.DeleteFunc(m.DHT.Peers.Members(), nearby)
}

// nearby reports whether c has a private address, which only a neighbour can have
// told us.
func nearby(c *kbucket.Contact) bool {
	addrs := c.AddrInfo().Addrs
	return len(protocol.Public.Filter(addrs)) < len(addrs)
}

// woke does not wait for each dead connection to time out. The node has missed
// writes, so it must catch up before it counts.
func (m *Member) woke(slept time.Duration) {
	m.config.Log.Info("woke up, and joining again", "slept", slept.Round(time.Second))
	m.Entries.Repair.FallBehind()
	for _, conn := range m.config.Host.Network().Conns() {
		_ = conn.Close()
	}
	m.Rejoin()
	m.unanchored.Raise()
}

// Reachability returns AutoNAT's latest verdict.
func (m *Member) Reachability() network.Reachability {
	return network.Reachability(m.reachability.Load())
}

// role is what a node does for others.
type role struct{ serves, relays bool }

// standing is what a role depends on.
type standing struct {
	always, auto  bool // as Config.Serve and Config.Auto
	local         bool // as State.Local
	publicAddress bool
	reachability  network.Reachability
}

func (s standing) role() role {
	serves := s.always || s.auto && (s.local || s.reachability == network.ReachabilityPublic)
	return role{serves, serves && s.publicAddress && s.reachability != network.ReachabilityPrivate}
}

// takeRole reports whether the node began or ceased to serve. Start calls it, and
// then only the goroutine that follows the host's events.
func (m *Member) takeRole() (changed bool) {
	c := &m.config
	role := standing{c.Serve, c.Auto, c.State.Local, m.hasPublicAddress(), m.Reachability()}.role()
	m.network.SetPublicOnly(c.Swarm == protocol.PublicIPFS && !c.State.Local)
	if m.relays != nil {
		if err := m.relays.Offer(role.relays && c.Reach.OfferRelay); err != nil {
			c.Log.Warn("cannot relay for others", "error", err)
		}
	}
	changed = role.serves != m.serving.Load()
	m.setServing(role.serves)
	return changed
}

func (m *Member) hasPublicAddress() bool {
	return len(protocol.Public.Filter(m.network.LastSelf().AddrInfo().Addrs)) > 0
}

func (m *Member) reachabilityChanged(to network.Reachability) {
	m.reachability.Store(int32(to))
	if m.takeRole() {
		m.Rejoin()
	}
	m.config.Log.Info("reachability changed", "reachability", to, "serving", m.serving.Load())
	if to == network.ReachabilityPrivate && m.config.Serve {
		m.config.Log.Warn("this server cannot be dialed from the Internet; forward its port, or use the mode auto")
	}
}

// noteNamedBootstrap finds out what Start could not: that the name of a bootstrap
// peer leads to loopback or a LAN.
func (m *Member) noteNamedBootstrap(conn network.Conn) {
	if m.config.State.Local || conn.Stat().Direction != network.DirOutbound || transport.ScopeOf(conn) == protocol.Public ||
		!slices.ContainsFunc(m.config.Bootstrap, func(info peer.AddrInfo) bool {
			return info.ID == conn.RemotePeer() && slices.ContainsFunc(info.Addrs, madns.Matches)
		}) {
		return
	}
	m.saving.Lock()
	m.config.State.Local = true
	m.saving.Unlock()
	if m.takeRole() {
		m.Rejoin()
	}
}

var errNoAddress = errors.New("this peer has no address at which the swarm can dial it: it is behind a NAT, and has found no relay; forward a port and announce it")

// Addressed waits until the node has an address that its servers would accept in a
// provider record. Behind a NAT that takes AutoNAT's verdict, and then a relay.
func (m *Member) Addressed(ctx context.Context) error {
	if m.relays == nil {
		return nil
	}
	deadline, peers := time.Now().Add(readyPatience), m.DHT.Peers
	// A new address leads to a rejoin, and so to a new state.
	return m.await(ctx, time.After(readyPatience), func(joinState) (bool, error) {
		if m.hasPublicAddress() {
			return true, nil
		} else if servers := peers.Closest(peers.Position(), kbucket.K, ""); len(servers) == 0 || slices.ContainsFunc(servers, nearby) {
			return true, nil
		}
		return !time.Now().Before(deadline), errNoAddress
	})
}
