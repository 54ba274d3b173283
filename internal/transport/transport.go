// Package transport carries framed requests and replies, in datagrams or on libp2p
// streams, and builds the host of a node that was given none.
package transport

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	p2p "github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	madns "github.com/multiformats/go-multiaddr-dns"
	"github.com/quic-go/quic-go"

	"github.com/ringkad/ringkad/internal/datagram"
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
	ErrUnsupported = datagram.ErrUnsupported
	// ErrRefused means that the peer reset the stream, or did the like to a datagram.
	ErrRefused = datagram.ErrRefused
	// ErrBusy means that the peer is alive, and has shed the request.
	ErrBusy = datagram.ErrBusy
	// ErrLocal marks a failure that says nothing about the peer.
	ErrLocal = errors.New("this host is out of resources")
)

// Service is one of a swarm's protocols.
type Service = datagram.Service

// The services. Datagrams carry these numbers.
const (
	Kad Service = 1 + iota
	Ring
	Tree
	services
)

// Remote is the far end of a connection or a session.
type Remote struct {
	ID       peer.ID
	IP       netip.Addr
	Scope    protocol.Scope
	Datagram bool
	// Replayable says that a request may be an old one, from a forged address.
	Replayable bool
	quick      bool // the socket's reader waits for the answer
	evicts     bool // it may be another implementation, which drops a peer that sheds its request
}

// May returns an error if a request of the given class must not be carried out.
func (r Remote) May(class protocol.Class) error {
	if r.Replayable && !class.ReadOnly() {
		return errors.New("a first packet can be replayed, so it may only read")
	} else if r.quick && class != protocol.Routing {
		return errors.New("the request is not as quick as it claims")
	}
	return nil
}

// Relayed reports whether conn leads through a relay, limited or not.
func Relayed(conn network.Conn) bool { return protocol.Relayed(conn.RemoteMultiaddr()) }

// ScopeOf returns the scope of the far end of conn. Behind a relay is a stranger,
// wherever the relay is.
func ScopeOf(conn network.Conn) protocol.Scope {
	if Relayed(conn) {
		return protocol.Public
	}
	return protocol.ScopeOf(conn.RemoteMultiaddr())
}

// TimedOut reports whether a closed connection ended because the peer stopped
// answering QUIC's keep-alives.
func TimedOut(conn network.Conn) bool {
	var session *quic.Conn
	return conn.As(&session) && errors.As(context.Cause(session.Context()), new(*quic.IdleTimeoutError))
}

// Network sends and serves requests on one host. It is safe for concurrent use.
type Network struct {
	host      host.Host
	datagrams *datagram.Endpoint // nil uses only streams
	swarm     protocol.Swarm
	protocols [services]p2p.ID
	tasks     *task.Group // the reaper, and every inbound stream

	self       atomic.Pointer[kbucket.Contact]
	publicOnly atomic.Bool
	handlers   [services]atomic.Pointer[Handler]
	replySizes [services][protocol.Bulk]replySize
	meter      meter
	load       load

	mu      sync.Mutex
	idle    map[route][]*stream // oldest first
	dialed  []network.Conn      // oldest first; the reaper drops those that have closed
	serving map[p2p.ID]context.CancelFunc
}

// New returns a network on h, which stays the caller's to close. Datagrams is
// the endpoint that shares h's sockets, or nil.
func New(h host.Host, datagrams *datagram.Endpoint, swarm protocol.Swarm) *Network {
	n := &Network{
		host: h, datagrams: datagrams, swarm: swarm, protocols: [services]p2p.ID{Kad: swarm.Kad(), Ring: swarm.Ring(), Tree: swarm.Tree()},
		tasks: task.NewGroup(), load: newLoad(), idle: map[route][]*stream{}, serving: map[p2p.ID]context.CancelFunc{},
	}
	n.Self()
	n.meter.mark(time.Now())
	n.tasks.Go(n.reap)
	return n
}

// Close ends all inbound and idle streams, and the datagrams. Every Exchange must
// have returned.
func (n *Network) Close() {
	if n.StopServing(); n.datagrams != nil {
		n.datagrams.Close()
	}
	n.tasks.Close()
	n.closeIdle(func(*stream) bool { return true })
}

// SetPublicOnly has every peer treated as a stranger, even one on our LAN: only
// public addresses are then told or believed.
func (n *Network) SetPublicOnly(only bool) { n.publicOnly.Store(only) }

// granted returns the scope that we allow a peer which is in the given one.
func (n *Network) granted(scope protocol.Scope) protocol.Scope {
	if n.publicOnly.Load() {
		return protocol.Public
	}
	return scope
}

// RemoteOf returns the far end of conn.
func (n *Network) RemoteOf(conn network.Conn) Remote {
	return Remote{ID: conn.RemotePeer(), IP: protocol.IPOf(conn.RemoteMultiaddr()), Scope: n.granted(ScopeOf(conn))}
}

// Self returns the host as a contact.
func (n *Network) Self() *kbucket.Contact {
	self := kbucket.NewContact(n.host.ID(), n.host.Addrs()).WithDatagrams(n.datagrams != nil)
	n.self.Store(self)
	return self
}

// LastSelf returns what Self last did, which costs nothing.
func (n *Network) LastSelf() *kbucket.Contact { return n.self.Load() }

// Known returns a peer at the addresses that the host has for it, or nil.
func (n *Network) Known(id peer.ID) *kbucket.Contact {
	if addrs := n.host.Peerstore().Addrs(id); len(addrs) > 0 {
		return kbucket.NewContact(id, addrs)
	}
	return nil
}

// Connected reports whether there is a direct connection to a peer.
func (n *Network) Connected(id peer.ID) bool { return n.newest(id) != nil }

// Direct reports whether a small request to c takes one round trip.
func (n *Network) Direct(c *kbucket.Contact) bool {
	return n.datagrams != nil && n.datagrams.Reaches(c) || n.Connected(c.ID())
}

// Connect makes sure of a way to c, and reports whether it had to dial. Unlike
// the host's Connect it does not wait for identify, a round trip.
func (n *Network) Connect(ctx context.Context, c *kbucket.Contact) (dialed bool, err error) {
	if !n.Direct(c) {
		_, dialed, err = n.connect(ctx, c)
	}
	return dialed, err
}

// Dial makes sure of a connection to c.
func (n *Network) Dial(ctx context.Context, c *kbucket.Contact) error {
	_, _, err := n.connect(ctx, c)
	return err
}

// Locate returns the IP address at which a peer is being reached, if any.
func (n *Network) Locate(id peer.ID) netip.Addr {
	if n.datagrams != nil {
		if addr, ok := n.datagrams.Session(id); ok {
			return addr.Addr()
		}
	}
	if conn := n.newest(id); conn != nil {
		return protocol.IPOf(conn.RemoteMultiaddr())
	}
	return netip.Addr{}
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
		} else if addrs := c.AddrInfo().Addrs; errors.Is(err, swarm.ErrNoGoodAddresses) && len(addrs) > 0 && madns.Matches(addrs[0]) {
			return nil, false, fmt.Errorf("%s: the name resolves to no address at which this peer may be dialed", addrs[0])
		} else if !errors.Is(err, network.ErrResourceLimitExceeded) {
			return nil, false, DialError(err)
		}
		n.shed()
		if !task.Sleep(ctx, pause) {
			return nil, false, fmt.Errorf("%w: %w", ErrLocal, DialError(err))
		}
	}
}

// DialError cuts libp2p's report, a line for each address, down to the first.
func DialError(err error) error {
	if failed, ok := errors.AsType[*swarm.DialError](err); ok && len(failed.DialErrors) > 0 {
		return fmt.Errorf("%s: %w", failed.DialErrors[0].Address, failed.DialErrors[0].Cause)
	}
	return err
}

// newest returns the latest direct connection to a peer, or nil. An older one
// may lead to where the peer was before it restarted.
func (n *Network) newest(id peer.ID) network.Conn {
	for _, conn := range slices.Backward(n.host.Network().ConnsToPeer(id)) {
		if !conn.IsClosed() && !Relayed(conn) {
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
