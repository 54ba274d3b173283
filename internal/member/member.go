// Package member keeps a node in its swarm: it wires the protocols to a
// host, joins, decides whether to serve, refreshes the tables, finds the way
// back after an outage, and leaves in good order.
package member

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	record "github.com/libp2p/go-libp2p-record"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/datagram"
	"github.com/ringkad/ringkad/internal/kad"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/reach"
	"github.com/ringkad/ringkad/internal/replica"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/internal/tree"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

const (
	// memberWeight makes the connection manager trim strangers first.
	memberWeight = 5
	// wholeSwarmBytes holds 300,000 ringkad servers, or 60,000 IPFS nodes with all
	// their transports.
	wholeSwarmBytes = 64 << 20
)

// Config describes a member.
type Config struct {
	Host host.Host
	// Datagrams shares the host's sockets, or is nil.
	Datagrams  *datagram.Endpoint
	Key        crypto.PrivKey
	Swarm      protocol.Swarm
	Store      *storage.Store
	State      *State
	Validators record.NamespacedValidator
	Publishers protocol.Publishers
	Bootstrap  []peer.AddrInfo
	// Serve always serves, and Auto decides by itself. Neither is a client.
	Serve, Auto   bool
	Uncoordinated bool
	// WholeSwarm keeps every server in the tables.
	WholeSwarm bool
	Reach      ReachConfig
	Log        *slog.Logger
}

// Member is safe for concurrent use.
type Member struct {
	DHT     *kad.DHT
	Entries *replica.Replicas
	Tree    *tree.Tree

	config     Config
	network    *transport.Network
	serving    atomic.Bool
	tasks      *task.Group
	rejoin     task.Signal // wakes the upkeep
	changed    task.Signal // the tables should be saved
	unanchored task.Signal // a table has changed
	readiness  *readiness
	saving     sync.Mutex // keeps an older state from overwriting a newer

	reachability atomic.Int32      // a network.Reachability
	relays       *reach.Relays     // may be nil
	neighbours   *reach.Neighbours // may be nil
}

// Start returns at once, and joins in the background.
func Start(config Config) (*Member, error) {
	names, err := tree.LoadNames(config.Store.Notebook("names"))
	if err != nil {
		return nil, err
	}
	m := &Member{
		config: config, network: transport.New(config.Host, config.Datagrams, config.Swarm), tasks: task.NewGroup(),
		rejoin: task.NewSignal(), changed: task.NewSignal(), unanchored: task.NewSignal(), readiness: newReadiness(),
	}
	peers, servers := m.overlayConfig("peers", config.State.Peers), m.overlayConfig("servers", config.State.Servers)
	changed := servers.Changed
	servers.Changed = func(id peer.ID, member bool) {
		m.Entries.Repair.TableChanged()
		changed(id, member)
	}
	for _, c := range peers.Bootstrap {
		if _, known := peers.Saved.Expected[c.ID()]; !known {
			peers.Saved.Expected[c.ID()] = 0
		}
	}
	if len(peers.Bootstrap) > 0 || len(peers.Saved.Contacts) == 0 {
		config.State.Local = len(peers.Bootstrap) == 0 || slices.ContainsFunc(peers.Bootstrap, local)
	}
	m.DHT = kad.New(kad.Config{
		Swarm: config.Swarm, Network: m.network, Store: config.Store, Validators: config.Validators,
		Serving: &m.serving, Log: config.Log, Overlay: peers,
	})
	m.Entries = replica.New(replica.Config{
		Swarm: config.Swarm, Key: config.Key, Network: m.network, Store: config.Store,
		Serving: &m.serving, Log: config.Log, Overlay: servers, Uncoordinated: config.Uncoordinated,
		Publishers: config.Publishers, Isolation: m.isolation, Meet: m.findServers, Rejoined: m.rejoined, Met: m.DHT.Peers.Enter, Left: m.DHT.Peers.Left,
	})
	m.Tree = tree.New(tree.Config{
		Swarm: config.Swarm, Key: config.Key, Network: m.network, Servers: m.Entries.Servers, Store: config.Store,
		Names: names, Serving: &m.serving, Joined: m.joined,
	})
	overlay.Pair(m.DHT.Peers, m.Entries.Servers)
	if err := m.startReach(); err != nil {
		m.stop()
		return nil, err
	}
	m.takeRole()
	m.network.StartDatagrams(m.greeted)
	if err := errors.Join(m.watchHost(), m.save()); err != nil {
		m.stop()
		return nil, err
	}
	m.tasks.Go(m.keepJoined)
	m.tasks.Go(m.keepSaved)
	if config.Datagrams != nil {
		m.tasks.Go(m.keepAnchored)
	}
	return m, nil
}

func (m *Member) overlayConfig(name string, saved savedOverlay) overlay.Config {
	h, tag := m.config.Host, "ringkad/"+string(m.config.Swarm)+"/"+name
	config := overlay.Config{
		Self: h.ID(), Saved: saved.decode(),
		Table: kbucket.Config{StrictDiversity: m.config.Swarm == protocol.PublicIPFS},
		Changed: func(id peer.ID, member bool) {
			if member {
				h.ConnManager().TagPeer(id, tag, memberWeight)
			} else {
				h.ConnManager().UntagPeer(id, tag)
			}
			m.changed.Raise()
			m.unanchored.Raise()
			if member && m.readiness.isLonely() {
				m.Rejoin()
			}
		},
	}
	if m.config.WholeSwarm {
		config.Table.SpareBytes = wholeSwarmBytes
	}
	for _, info := range m.config.Bootstrap {
		if info.ID != h.ID() {
			config.Bootstrap = append(config.Bootstrap, kbucket.NewContact(info.ID, info.Addrs))
		}
	}
	return config
}

// local reports whether c can be dialed only on loopback or a LAN.
func local(c *kbucket.Contact) bool {
	return c.Dialable() && !protocol.Public.Contact(c.ID(), c.AddrInfo().Addrs).Dialable()
}

func (m *Member) isolation(ctx context.Context) error {
	_, err := m.DHT.Isolation(ctx)
	return err
}

// setServing is called by one goroutine at a time.
func (m *Member) setServing(serve bool) {
	if m.serving.Swap(serve) == serve {
		return
	}
	if serve {
		m.network.Serve(transport.Kad, m.DHT.Handle)
		m.network.Serve(transport.Ring, m.Entries.Handle)
		m.network.Serve(transport.Tree, m.Tree.Handle)
		m.network.Greet()
		return
	}
	m.network.StopServing()
	m.Tree.Leave()
	m.Entries.Leave()
}

// Rejoin has the tables refreshed and the node catch up again, soon.
func (m *Member) Rejoin() { m.rejoin.Raise() }

// rejoined has a node that was cut off catch up before it counts again.
func (m *Member) rejoined() {
	m.Entries.Repair.FallBehind()
	m.Rejoin()
}

// CutOff reports whether the last lookup, or the tables now, show the node to be
// cut off.
func (m *Member) CutOff() bool {
	if state, _ := m.readiness.get(); !state.settled {
		return false
	}
	peers, servers := m.DHT.Peers, m.Entries.Servers
	return peers.Len() == 0 && (peers.Expects() || peers.CutOff()) ||
		servers.CutOff() || servers.Shortfall(servers.Len(), m.serving.Load()) != nil
}

// joined reports whether the tables are fit to say which servers there are.
func (m *Member) joined() bool {
	state, _ := m.readiness.get()
	return state.settled && !m.CutOff()
}

// Close leaves the swarm in good order.
func (m *Member) Close() {
	m.tasks.Close()
	m.Tree.Close()
	m.Entries.Drain()
	m.Entries.Repair.Stop(true)
	m.saveLogged()
	m.setServing(false)
	m.stop()
}

func (m *Member) stop() {
	m.tasks.Close()
	m.stopReach()
	m.network.StopServing()
	m.Tree.Close()
	m.DHT.Close()
	m.Entries.Close()
	m.network.Close()
}

// Closed reports whether Close has been called.
func (m *Member) Closed() bool { return m.tasks.Context().Err() != nil }
