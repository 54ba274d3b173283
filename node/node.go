// Package node is a Kademlia peer for libp2p networks.
//
// A Node speaks the standard libp2p DHT protocol, and implements
// routing.Routing, so it can stand in for go-libp2p-kad-dht. Among ringkad
// peers it also keeps signed entries: see Publish and Lookup. Broadcast, Stats and
// Query reach all of those peers.
//
// Many nodes can share a process, and a node runs inside a testing/synctest
// bubble on a simulated network.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/ipfs/boxo/ipns"
	record "github.com/libp2p/go-libp2p-record"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/internal/datagram"
	"github.com/ringkad/ringkad/internal/kad"
	"github.com/ringkad/ringkad/internal/member"
	"github.com/ringkad/ringkad/internal/replica"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

// Node is a running peer. It is safe for concurrent use.
type Node struct {
	host      host.Host
	dataDir   string
	publisher crypto.PrivKey // nil is the host's key
	store     *storage.Store
	member    *member.Member
	dht       *kad.DHT
	entries   *replica.Replicas
	searches  *task.Group // those that stream into a channel
	close     func() error
}

// New starts a node, which joins its swarm in the background; Ready waits for
// that. Ctx bounds only New itself.
func New(ctx context.Context, config Config) (_ *Node, err error) {
	swarm, err := protocol.ParseSwarm(config.Swarm)
	if err = cmp.Or(ctx.Err(), invalid(err), invalid(config.check())); err != nil {
		return nil, err
	}
	var undo closers
	defer func() {
		if err != nil {
			err = errors.Join(err, undo.close())
		}
	}()
	n := &Node{host: config.Host, dataDir: config.DataDir, publisher: config.Publisher, searches: task.NewGroup()}
	if n.store, err = storage.Open(storage.Config{Dir: config.DataDir, Quota: config.Quota, PublisherQuota: config.PublisherQuota, Now: config.Now}); err != nil {
		return nil, err
	}
	undo = append(undo, n.store.Close)
	state, err := member.LoadState(config.DataDir, swarm, n.store.Bytes() > 0)
	if errors.Is(err, member.ErrOtherSwarm) {
		return nil, invalid(err)
	} else if err != nil {
		return nil, err
	}
	if err := checkPrivacy(n.store, state, config.SwarmKey); err != nil {
		return nil, err
	}
	if config.Found {
		state.Forget()
	}
	var datagrams *datagram.Endpoint
	if n.host == nil {
		if n.host, datagrams, err = newHost(&config, swarm, state.Ports); err != nil {
			return nil, err
		}
		undo = append(undo, n.host.Close)
	}
	key := n.host.Peerstore().PrivKey(n.host.ID())
	if key == nil {
		return nil, invalid(fmt.Errorf("the host's peerstore lacks the private key of %s", n.host.ID()))
	}
	if err := markPrivacy(n.store, state, config.SwarmKey); err != nil {
		return nil, err
	}
	validators := record.NamespacedValidator{"pk": record.PublicKeyValidator{}, "ipns": ipns.Validator{KeyBook: n.host.Peerstore()}}
	maps.Copy(validators, config.Validators)
	if n.member, err = member.Start(member.Config{
		Host: n.host, Datagrams: datagrams, WholeSwarm: config.WholeSwarm, Key: key, Swarm: swarm, Store: n.store, State: state, Validators: validators,
		Bootstrap: config.Bootstrap, Auto: config.Mode == Auto, Serve: config.Mode == Server, Uncoordinated: config.Uncoordinated,
		Publishers: slices.Clone(config.Publishers), Reach: hostDuties(&config), Log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
	}); err != nil {
		return nil, err
	}
	n.dht, n.entries = n.member.DHT, n.member.Entries
	undo = append(undo, func() error {
		n.searches.Close()
		n.member.Close()
		return nil
	})
	n.close = sync.OnceValue(undo.close)
	return n, nil
}

// closers run last to first.
type closers []func() error

func (c closers) close() (err error) {
	for _, f := range slices.Backward(c) {
		err = errors.Join(err, f())
	}
	return err
}

// Ready waits until the node has joined, filled its tables and caught up with
// its neighbours. It returns ErrCutOff if 30 seconds bring no contact with the
// swarm; the node keeps trying after that.
func (n *Node) Ready(ctx context.Context) error { return n.member.Ready(ctx) }

// Close tells the neighbours that the node is leaving, and stops it. No
// goroutine of the node outlives it. A Host from the Config stays open.
func (n *Node) Close() error { return n.close() }

// ID returns the node's peer id.
func (n *Node) ID() peer.ID { return n.host.ID() }

// Host returns the libp2p host that the node runs on.
func (n *Node) Host() host.Host { return n.host }

// AddrInfo returns what another node needs in its Bootstrap to join through this one.
func (n *Node) AddrInfo() peer.AddrInfo { return peer.AddrInfo{ID: n.ID(), Addrs: n.host.Addrs()} }

// State is how a node stands with its swarm.
type State string

// The states of a node.
const (
	Joining State = "joining" // it has not joined or caught up yet
	Joined  State = "ready"
	Alone   State = "alone"   // it is ready, in a swarm of one
	CutOff  State = "cut off" // see ErrCutOff
)

// Status is a look at a node.
type Status struct {
	Swarm   string
	State   State
	Serving bool
	Peers   int   // in the routing table
	Servers int   // in the table of ringkad servers
	Known   int   // peers from which a lookup can start: the table, and those it has heard of
	Stored  int64 // bytes held for the swarm

	Reachability Reachability
	Relayed      []ma.Multiaddr // those of the node's addresses that lead through relays
}

// Status answers at once, without the network.
func (n *Node) Status() Status {
	s := Status{
		Swarm: string(n.dht.Swarm), State: Joined, Serving: n.dht.Serving.Load(),
		Peers: n.dht.Peers.Len(), Servers: n.entries.Servers.Len(), Known: n.dht.Peers.Known(), Stored: n.store.Bytes(),
		Reachability: Reachability(n.member.Reachability()),
	}
	if s.Reachability == Private {
		s.Relayed = ma.FilterAddrs(n.host.Addrs(), protocol.Relayed)
	}
	switch {
	case n.member.CutOff():
		s.State = CutOff
	case !n.member.IsReady():
		s.State = Joining
	case s.Peers+s.Servers == 0:
		s.State = Alone
	}
	return s
}

// Notebook returns a part of the node's store for a service that is built on the
// node, such as package share. The title holds no slash.
func (n *Node) Notebook(title string) storage.Notebook { return n.store.Notebook("service-" + title) }

// DataDir returns the node's data folder, which is empty if it has none.
func (n *Node) DataDir() string { return n.dataDir }
