// Package overlay is a node's place in the Kademlia network of one protocol.
// It owns the routing table, drives lookups over the network, and feeds what
// each request shows back into the table. A node has two: one for the
// standard protocol and one for ringkad's own.
package overlay

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
)

const (
	// requestsPerPeer is half of the streams that libp2p lets one peer open.
	requestsPerPeer = 32
	waitingPerPeer  = 1024
	// maxSaved is how many contacts a restart tries.
	maxSaved = 64
)

// Config wires an overlay to its protocol.
type Config struct {
	Self  peer.ID
	Table kbucket.Config
	// Bootstrap is whom to ask when the table is of no use.
	Bootstrap []*kbucket.Contact
	// Saved is what an earlier run left.
	Saved Saved
	// Connect makes sure of a connection, and reports whether it had to dial.
	Connect func(context.Context, *kbucket.Contact) (transport.Remote, bool, error)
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
	config   Config
	position kbucket.Position
	tasks    *task.Group // every request of a walk
	turns    *task.Limiter[peer.ID]

	mu     sync.Mutex // guards the decisions below; never held across I/O
	table  *kbucket.Table
	pace   lookup.Pace
	roster *roster
}

// New returns an overlay with an empty table. It sends nothing until asked.
func New(config Config) *Overlay {
	position := kbucket.PositionOf(string(config.Self))
	return &Overlay{
		config: config, position: position,
		tasks:  task.NewGroup(),
		turns:  task.NewLimiter[peer.ID](requestsPerPeer, waitingPerPeer),
		table:  kbucket.New(&position, config.Table),
		roster: newRoster(config.Saved.Expected, time.Now()),
	}
}

// Close cancels the requests in flight and waits for them.
func (o *Overlay) Close() { o.tasks.Close() }

// Position returns the node's own position.
func (o *Overlay) Position() *kbucket.Position { return &o.position }

// Seen records that a server is alive, at the addresses it gave itself.
func (o *Overlay) Seen(c *kbucket.Contact, from transport.Remote) {
	o.mu.Lock()
	admitted := o.see(c, kbucket.Sighting{At: time.Now(), From: from.IP})
	o.mu.Unlock()
	if admitted {
		o.config.Changed(c.ID(), true)
	}
}

func (o *Overlay) see(c *kbucket.Contact, seen kbucket.Sighting) (admitted bool) {
	o.roster.saw(c.ID(), seen.At)
	return o.table.Seen(c, seen)
}

// Left records that a peer has stopped serving in good order, or never did.
// Its silence is then no sign that we are cut off.
func (o *Overlay) Left(id peer.ID) {
	o.mu.Lock()
	delete(o.roster.seen, id)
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
}

// Closest returns the n members nearest to target, other than except.
func (o *Overlay) Closest(target *kbucket.Position, n int, except peer.ID) []*kbucket.Contact {
	o.mu.Lock()
	found := o.table.Closest(target, n+1)
	o.mu.Unlock()
	found = slices.DeleteFunc(found, func(c *kbucket.Contact) bool { return c.ID() == except })
	return found[:min(n, len(found))]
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

// Len returns the number of members.
func (o *Overlay) Len() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.table.Len()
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

// Call runs one request to c, within the bound on requests to one peer, and
// records in the table how it went.
func (o *Overlay) Call(ctx context.Context, c *kbucket.Contact, request func(context.Context) error) error {
	return o.call(ctx, c, func() {}, request)
}

// Check is Call for a request that is quick to answer. It gives up on c, and
// records it as failed, as soon as a thorough lookup would.
func (o *Overlay) Check(ctx context.Context, c *kbucket.Contact, request func(context.Context) error) error {
	outcome := make(chan error, 1)
	o.tasks.Go(func(ctx context.Context) { outcome <- o.Call(ctx, c, request) })
	timer := time.NewTimer(o.Patience(c, lookup.Thorough).Timeout)
	defer timer.Stop()
	select {
	case err := <-outcome:
		return err
	case <-timer.C:
		o.failed(c, true)
		return errors.New("no reply in time")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ErrRefused marks an error of a peer that is alive and said no.
var ErrRefused = errors.New("refused")

// call runs dialed when a new connection is up.
func (o *Overlay) call(ctx context.Context, c *kbucket.Contact, dialed func(), request func(context.Context) error) error {
	if c.ID() == o.config.Self {
		return request(ctx)
	}
	start := time.Now()
	err := o.turns.Do(ctx, c.ID(), func() error {
		remote, isNew, err := o.config.Connect(ctx, c)
		if err != nil {
			return err
		}
		if isNew {
			o.mu.Lock()
			o.pace.Succeeded(time.Since(start))
			o.mu.Unlock()
			start = time.Now()
			dialed()
		}
		if err := request(ctx); err != nil {
			return err
		}
		o.answered(c, remote, time.Since(start))
		return nil
	})
	switch {
	case err == nil, ctx.Err() != nil, errors.Is(err, ErrRefused), errors.Is(err, task.ErrBusy), errors.Is(err, transport.ErrLocal):
	case errors.Is(err, transport.ErrUnsupported):
		o.failed(c, false)
	default:
		o.failed(c, true)
	}
	return err
}

func (o *Overlay) answered(c *kbucket.Contact, from transport.Remote, took time.Duration) {
	o.mu.Lock()
	// The addresses that a peer gave us itself beat those we were told.
	if known := o.table.Standing(c.Position()); known.Proven {
		c = known.Contact
	}
	o.pace.Succeeded(took)
	admitted := o.see(c, kbucket.Sighting{At: time.Now(), From: from.IP, RTT: took})
	o.mu.Unlock()
	if admitted {
		o.config.Changed(c.ID(), true)
	}
}

// heard keeps a reply's contacts for later lookups, and returns them without
// ourselves.
func (o *Overlay) heard(contacts []*kbucket.Contact) []*kbucket.Contact {
	contacts = slices.DeleteFunc(slices.Clone(contacts), func(c *kbucket.Contact) bool { return c.ID() == o.config.Self })
	now := time.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, c := range contacts {
		o.table.Heard(c, now)
	}
	return contacts
}
