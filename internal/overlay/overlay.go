// Package overlay is a node's place in the Kademlia network of one protocol.
// It owns the routing table, drives lookups over the network, and feeds what
// each request shows back into the table. A node has two: one for the
// standard protocol and one for ringkad's own.
package overlay

import (
	"context"
	"math"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// requestsPerPeer is half of the streams that libp2p lets one peer open.
	requestsPerPeer = 32
	waitingPerPeer  = 1024
	// maxSaved is how many contacts a restart tries.
	maxSaved = 64
)

// Network is what an overlay needs to know of the ways to its peers.
type Network interface {
	// Connect makes sure of a way to a peer, and reports whether it had to dial.
	Connect(context.Context, *kbucket.Contact) (dialed bool, err error)
	// Direct reports whether a request takes one round trip.
	Direct(*kbucket.Contact) bool
	// Locate returns the IP address at which a peer is being reached.
	Locate(peer.ID) netip.Addr
}

// Config wires an overlay to its protocol.
type Config struct {
	Self  peer.ID
	Table kbucket.Config
	// Bootstrap is whom to ask when the table is of no use.
	Bootstrap []*kbucket.Contact
	// Saved is what an earlier run left.
	Saved   Saved
	Network Network
	// Find asks a peer for those it knows closest to a key.
	Find func(context.Context, *kbucket.Contact, string) ([]*kbucket.Contact, error)
	// Changed is told when a peer becomes a member or stops being one. It is
	// called from many goroutines, and must not block.
	Changed func(id peer.ID, member bool)
}

// Saved is what an overlay keeps across restarts.
type Saved struct {
	Contacts []*kbucket.Contact
	// Expected has the servers that should be reachable, and how long each has
	// been silent.
	Expected map[peer.ID]time.Duration
}

// Overlay is safe for concurrent use.
type Overlay struct {
	config    Config
	position  kbucket.Position
	tasks     *task.Group // every request of a walk
	requests  *task.Pool
	twin      *Overlay    // nil until Pair
	swept     atomic.Bool // the table has the whole swarm
	refreshed atomic.Bool // the table can tell the swarm's size
	atlas     atomic.Pointer[sharedAtlas]
	turns     *task.Limiter[peer.ID]

	mu     sync.Mutex // guards the decisions below; never held across I/O
	table  *kbucket.Table
	pace   lookup.Pace
	roster *roster
}

// New returns an overlay with an empty table. It sends nothing until asked.
func New(config Config) *Overlay {
	position := kbucket.PositionOf(string(config.Self))
	tasks := task.NewGroup()
	return &Overlay{
		config: config, position: position,
		tasks: tasks, requests: task.NewPool(tasks, math.MaxInt), // turns bounds them
		turns:  task.NewLimiter[peer.ID](requestsPerPeer, waitingPerPeer),
		table:  kbucket.New(&position, config.Table),
		roster: newRoster(config.Saved.Expected, time.Now()),
	}
}

// Pair lets a node's two overlays share what they hear of peers that take
// datagrams, since those serve both protocols. Call it before any use.
func Pair(a, b *Overlay) { a.twin, b.twin = b, a }

// Close cancels the requests in flight and waits for them.
func (o *Overlay) Close() { o.tasks.Close() }

// Position returns the node's own position.
func (o *Overlay) Position() *kbucket.Position { return &o.position }

// Enter records what a peer says of itself. It takes no server that it could not
// dial: one that has only relayed addresses has found that out itself.
func (o *Overlay) Enter(c *kbucket.Contact, from netip.Addr, serves bool) {
	switch direct := protocol.Direct(c); {
	case serves && direct.Dialable():
		o.Seen(direct, from)
	case !o.Standing(c).Proven:
	case serves && !c.Dialable():
		o.Seen(c, from) // at the addresses where we have reached it
	default:
		o.Left(c.ID())
	}
}

// Seen records that a server is alive, at the addresses it gave itself.
func (o *Overlay) Seen(c *kbucket.Contact, from netip.Addr) {
	o.mu.Lock()
	admitted := o.see(c, kbucket.Sighting{At: time.Now(), From: from})
	o.mu.Unlock()
	if admitted {
		o.config.Changed(c.ID(), true)
	}
}

func (o *Overlay) see(c *kbucket.Contact, seen kbucket.Sighting) (admitted bool) {
	o.roster.saw(c.ID(), o.position.Distance(c.Position()), seen.At)
	return o.table.Seen(c, seen)
}

// Left records that a peer has stopped serving in good order, or never did.
// Its silence is then no sign that we are cut off.
func (o *Overlay) Left(id peer.ID) {
	o.mu.Lock()
	o.roster.forget(id)
	o.mu.Unlock()
	o.Vanished(id)
}

// Vanished records that a peer is gone, if the table knows it.
func (o *Overlay) Vanished(id peer.ID) {
	if c := o.Standing(kbucket.NewContact(id, nil)).Contact; c != nil {
		o.failed(c, false)
	}
}

// failed records that c is no server now. Silent says that a request found that
// out by waiting, which is what patience must expect.
func (o *Overlay) failed(c *kbucket.Contact, silent bool) {
	o.mu.Lock()
	if silent {
		o.pace.Failed()
	}
	evicted := o.table.Failed(c, time.Now())
	o.mu.Unlock()
	if evicted {
		o.config.Changed(c.ID(), false)
	}
	if silent && c.Datagrams() && o.twin != nil {
		o.twin.Vanished(c.ID())
	}
}

// Closest returns the n members nearest to target, other than except.
func (o *Overlay) Closest(target *kbucket.Position, n int, except peer.ID) []*kbucket.Contact {
	o.mu.Lock()
	found := o.table.Closest(target, n+1)
	o.mu.Unlock()
	found = slices.DeleteFunc(found, func(c *kbucket.Contact) bool { return c.ID() == except })
	return found[:min(n, len(found))]
}

// Reply returns the members to name to a peer that asks for key.
func (o *Overlay) Reply(key string, asker peer.ID) []*kbucket.Contact {
	target := kbucket.PositionOf(key)
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.table.Reply(&target, asker)
}

// Members returns every member, nearest first.
func (o *Overlay) Members() []*kbucket.Contact {
	return o.Closest(&o.position, o.Len(), "")
}

// Alive returns every contact that answered its last request.
func (o *Overlay) Alive() []*kbucket.Contact {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.table.Alive()
}

// SwarmSize estimates the number of servers.
func (o *Overlay) SwarmSize() float64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.table.SwarmSize()
}

// SampledSize is an estimate that ids next to this node cannot inflate.
func (o *Overlay) SampledSize() float64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.table.SampledSize()
}

// Len returns the number of members.
func (o *Overlay) Len() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.table.Len()
}

// Known returns how many peers could start a lookup: members, and those that
// the table remembers beyond them.
func (o *Overlay) Known() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.table.Known(time.Now())
}

// Standing returns what the table knows of c.
func (o *Overlay) Standing(c *kbucket.Contact) kbucket.Standing {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.table.Standing(c.Position())
}

// Patience returns how long a step with c is worth waiting for.
func (o *Overlay) Patience(c *kbucket.Contact, care lookup.Care) lookup.Patience {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.pace.Patience(o.table.Standing(c.Position()), care)
}

// Typical returns how long a request usually takes.
func (o *Overlay) Typical() time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.pace.Typical()
}

// Save returns what a restart needs. Contacts that do not answer now fill any
// room that is left, so an outage never wipes the way back.
func (o *Overlay) Save() Saved {
	o.mu.Lock()
	defer o.mu.Unlock()
	contacts := distinct(o.table.Closest(&o.position, maxSaved), o.table.Lost(maxSaved), o.config.Saved.Contacts)
	return Saved{contacts[:min(len(contacts), maxSaved)], o.roster.silences(time.Now())}
}

// distinct joins lists, and keeps the first contact of each peer.
func distinct(lists ...[]*kbucket.Contact) []*kbucket.Contact {
	var all []*kbucket.Contact
	for _, c := range slices.Concat(lists...) {
		if !slices.ContainsFunc(all, func(have *kbucket.Contact) bool { return have.ID() == c.ID() }) {
			all = append(all, c)
		}
	}
	return all
}
