// Package transport carries framed requests and replies over libp2p, and
// builds the host of a node that was given none.
package transport

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	p2p "github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	manet "github.com/multiformats/go-multiaddr/net"
	"github.com/quic-go/quic-go"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// dialTimeout ends a dial of a peer with many dead addresses.
	dialTimeout = 15 * time.Second
	// When the host has no room for a connection, we close this many of our
	// own that are idle, and try again after a pause.
	shedAtOnce = 4
	shedPause  = 20 * time.Millisecond
)

var (
	// ErrUnsupported means that the peer is there, but does not serve the protocol.
	ErrUnsupported = errors.New("the peer is a client, or is in another swarm")
	// ErrLocal marks a failure that says nothing about the peer.
	ErrLocal = errors.New("this host is out of resources")
)

// Remote is the far end of a connection.
type Remote struct {
	ID    peer.ID
	IP    netip.Addr
	Scope protocol.Scope
}

// RemoteOf returns the far end of conn.
func RemoteOf(conn network.Conn) Remote {
	addr := conn.RemoteMultiaddr()
	ip, _ := manet.ToIP(addr) // a transport with no IP address is in no group
	parsed, _ := netip.AddrFromSlice(ip)
	return Remote{conn.RemotePeer(), parsed, protocol.ScopeOf(addr)}
}

// TimedOut reports whether a closed connection ended because the peer stopped
// answering QUIC's keep-alives.
func TimedOut(conn network.Conn) bool {
	var session *quic.Conn
	return conn.As(&session) && errors.As(context.Cause(session.Context()), new(*quic.IdleTimeoutError))
}

// Network sends and serves requests on one host. It is safe for concurrent use.
type Network struct {
	host  host.Host
	tasks *task.Group // the reaper, and every inbound stream

	mu      sync.Mutex
	idle    map[route][]*stream // oldest first
	dialed  []network.Conn      // oldest first; the reaper drops those that have closed
	serving map[p2p.ID]context.CancelFunc
}

// New returns a network on h, which stays the caller's to close.
func New(h host.Host) *Network {
	n := &Network{host: h, tasks: task.NewGroup(), idle: map[route][]*stream{}, serving: map[p2p.ID]context.CancelFunc{}}
	n.tasks.Go(n.reap)
	return n
}

// Close ends all inbound and idle streams. Every Exchange must have returned.
func (n *Network) Close() {
	n.StopServing()
	n.tasks.Close()
	n.closeIdle(func(*stream) bool { return true })
}

// Self returns the host as a contact.
func (n *Network) Self() *kbucket.Contact {
	return kbucket.NewContact(n.host.ID(), n.host.Addrs())
}

// Known returns a peer at the addresses that the host has for it, if any.
func (n *Network) Known(id peer.ID) *kbucket.Contact {
	return kbucket.NewContact(id, n.host.Peerstore().Addrs(id))
}

// Connected reports whether there is a direct connection to a peer.
func (n *Network) Connected(id peer.ID) bool { return n.newest(id) != nil }

// Connect makes sure of a connection to c, and reports whether it had to dial.
// Unlike the host's Connect it does not wait for identify, a round trip.
func (n *Network) Connect(ctx context.Context, c *kbucket.Contact) (remote Remote, dialed bool, err error) {
	conn, dialed, err := n.connect(ctx, c)
	if err != nil {
		return Remote{}, false, err
	}
	return RemoteOf(conn), dialed, nil
}

func (n *Network) connect(ctx context.Context, c *kbucket.Contact) (conn network.Conn, dialed bool, err error) {
	if conn := n.newest(c.ID()); conn != nil {
		return conn, false, nil
	}
	n.host.Peerstore().AddAddrs(c.ID(), c.AddrInfo().Addrs, peerstore.TempAddrTTL)
	// libp2p's back-off would hide a peer that has just restarted.
	ctx, cancel := context.WithTimeout(network.WithForceDirectDial(ctx, "kademlia"), dialTimeout)
	defer cancel()
	for pause := shedPause; ; pause *= 2 {
		conn, err = n.host.Network().DialPeer(ctx, c.ID())
		if err == nil {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.dialed = append(n.dialed, conn)
			return conn, true, nil
		} else if !errors.Is(err, network.ErrResourceLimitExceeded) {
			return nil, false, dialError(err)
		}
		n.shed()
		if !task.Sleep(ctx, pause) {
			return nil, false, fmt.Errorf("%w: %w", ErrLocal, dialError(err))
		}
	}
}

// dialError cuts libp2p's report, a line for each address, down to the first.
func dialError(err error) error {
	if failed, ok := errors.AsType[*swarm.DialError](err); ok && len(failed.DialErrors) > 0 {
		return fmt.Errorf("%s: %w", failed.DialErrors[0].Address, failed.DialErrors[0].Cause)
	}
	return err
}

// newest returns the latest direct connection to a peer, or nil. An older one
// may lead to where the peer was before it restarted.
func (n *Network) newest(id peer.ID) network.Conn {
	for _, conn := range slices.Backward(n.host.Network().ConnsToPeer(id)) {
		if !conn.IsClosed() && !conn.Stat().Limited {
			return conn
		}
	}
	return nil
}

// shed closes the oldest connections that we dialed and nothing is using.
// Lookups open them faster than libp2p's connection manager trims them.
func (n *Network) shed() {
	idle := map[network.Conn]int{}
	n.mu.Lock()
	for r, streams := range n.idle {
		idle[r.conn] += len(streams)
	}
	dialed := slices.Clone(n.dialed)
	n.mu.Unlock()
	closed := 0
	for _, conn := range dialed {
		if closed < shedAtOnce && !conn.IsClosed() && conn.Stat().NumStreams <= idle[conn] && !n.host.ConnManager().IsProtected(conn.RemotePeer(), "") {
			_ = conn.Close()
			closed++
		}
	}
}
