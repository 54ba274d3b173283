// Package kad speaks the standard libp2p Kademlia protocol, as a client and as
// a server: peers, providers and value records.
package kad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	record "github.com/libp2p/go-libp2p-record"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/routing"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/schedule"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

// Config wires a DHT to its node.
type Config struct {
	Swarm      protocol.Swarm
	Network    *transport.Network
	Store      *storage.Store
	Validators record.NamespacedValidator
	Serving    *atomic.Bool
	Log        *slog.Logger
	// Overlay lacks only Network and Find.
	Overlay overlay.Config
}

// DHT is a node's part in the standard protocol. It is safe for concurrent use.
type DHT struct {
	Config
	Peers *overlay.Overlay

	self          peer.ID
	tasks         *task.Group // searches that stream their results, and writes
	announcements *schedule.Schedule
	announcing    *task.Limiter[string]
	clients       *lru.Cache[peer.ID, client] // those nearby that greeted us
}

// New returns a DHT that has not joined yet.
func New(config Config) *DHT {
	d := &DHT{
		Config: config, self: config.Overlay.Self, tasks: task.NewGroup(),
		announcements: schedule.New(config.Store.Notebook("announcements"), config.Log),
		announcing:    task.NewLimiter[string](1, 1024),
	}
	config.Overlay.Network, config.Overlay.Find = config.Network, d.find
	d.clients, _ = lru.New[peer.ID, client](maxClients) // fails only for a size below 1
	d.Peers = overlay.New(config.Overlay)
	return d
}

// Close ends what is in flight.
func (d *DHT) Close() {
	d.Peers.Close()
	d.tasks.Close()
}

func (d *DHT) exchange(ctx context.Context, c *kbucket.Contact, request transport.Request) (*protocol.KadMessage, error) {
	body, scope, err := d.Network.Exchange(ctx, c, transport.Kad, request)
	if err != nil {
		return nil, err
	}
	reply, err := protocol.DecodeKad(body, scope)
	if err != nil {
		return nil, err
	}
	var key string
	if asked, ok := request.(*protocol.KadMessage); ok {
		key = asked.Key
	}
	reply.Closer = d.diverse(reply.Closer, key)
	return reply, nil
}

// diverse keeps one network from filling a reply in the public IPFS swarm. It would
// capture our lookups, and other peers discard all its members from our replies.
func (d *DHT) diverse(closer []*kbucket.Contact, key string) []*kbucket.Contact {
	if d.Swarm != protocol.PublicIPFS {
		return closer
	}
	return kbucket.Thin(closer, peer.ID(key))
}

func (d *DHT) find(ctx context.Context, c *kbucket.Contact, key string) ([]*kbucket.Contact, error) {
	reply, err := d.exchange(ctx, c, &protocol.KadMessage{Type: protocol.FindNode, Key: key})
	if err != nil {
		return nil, err
	}
	return reply.Closer, nil
}

type (
	walk = overlay.Walk[*protocol.KadMessage]
	step = overlay.Step[*protocol.KadMessage]
)

// aim is what a search is after.
type aim struct {
	opening  int // bounds the first requests, where one reply may be enough
	widening lookup.Widening
}

const askFew = 10

// search walks towards key, and shows visit every step until it returns false.
// If nobody answers, it looks for a way back into the swarm and walks again.
// A node that is alone and expects nobody gets an empty walk and no error.
func (d *DHT) search(ctx context.Context, kind protocol.KadType, key string, aim aim, visit func(*walk, step) bool) (*walk, error) {
	request := &protocol.KadMessage{Type: kind, Key: key}
	query := overlay.Query[*protocol.KadMessage]{
		Key: key, Width: kbucket.K, Opening: aim.opening, Widening: aim.widening,
		Ask: func(ctx context.Context, c *kbucket.Contact) (*protocol.KadMessage, []*kbucket.Contact, error) {
			reply, err := d.exchange(ctx, c, request)
			if err != nil {
				return nil, nil, err
			}
			return reply, reply.Closer, nil
		},
	}
	for revived := false; ; revived = true {
		w := overlay.Start(d.Peers, query)
		if !visit(w, step{}) {
			return w, nil
		}
		for s := range w.Steps(ctx) {
			if !visit(w, s) {
				return w, nil
			}
		}
		if err := w.Err(ctx); err != nil || len(w.Answered()) > 0 {
			return w, err
		} else if w.Overloaded() {
			return w, transport.ErrBusy
		}
		if revived {
			return w, fmt.Errorf("%w: no server answers", overlay.ErrCutOff)
		}
		if alone, err := d.Isolation(ctx); alone || err != nil {
			return w, err
		}
	}
}

// Isolation finds out whether the node reaches any server at all. If it does
// not, it is either alone in a swarm of one, or cut off.
func (d *DHT) Isolation(ctx context.Context) (alone bool, err error) {
	if d.mayBeAlone() {
		return d.Peers.Len() == 0, nil
	}
	return false, d.Verdict(ctx, d.Peers.Reach(ctx))
}

func (d *DHT) mayBeAlone() bool { return d.Serving.Load() && !d.Peers.Expects() }

// Verdict turns a failure to reach any server into ErrCutOff, unless the node
// expects none.
func (d *DHT) Verdict(ctx context.Context, unreached error) error {
	switch {
	case unreached == nil || ctx.Err() != nil || errors.Is(unreached, task.ErrClosed):
		return unreached
	case d.mayBeAlone():
		return nil
	}
	d.Peers.SetCutOff(true)
	return fmt.Errorf("%w: it reaches no server (%w)", overlay.ErrCutOff, unreached)
}

// shortfall returns ErrCutOff if a whole walk found too few servers.
func (d *DHT) shortfall(w *walk) error {
	return d.Peers.Shortfall(len(w.Answered()), d.Serving.Load())
}

// miss returns the error for a walk that ended without what it looked for.
func (d *DHT) miss(w *walk) error {
	if w.Overloaded() {
		return transport.ErrBusy
	}
	return cmp.Or(d.shortfall(w), routing.ErrNotFound)
}

// Closest returns the K live peers closest to key, other than this one,
// nearest first.
func (d *DHT) Closest(ctx context.Context, key string) ([]*kbucket.Contact, error) {
	w, err := d.search(ctx, protocol.FindNode, key, aim{}, func(*walk, step) bool { return true })
	if err != nil {
		return nil, err
	}
	return w.Answered(), nil
}

// FindPeer returns a peer's addresses as soon as they are known to be fresh:
// we have reached it there, or two of its neighbours have named it, whom it
// tells when it moves; one may lie. Failing that, it returns all that it was told.
func (d *DHT) FindPeer(ctx context.Context, id peer.ID) (*kbucket.Contact, error) {
	if id == d.self {
		return d.Network.Self(), nil
	}
	found := kbucket.NewContact(id, nil)
	reached := func() bool {
		if !d.Network.Connected(id) {
			return false
		}
		found = cmp.Or(d.Network.Known(id), found).Merge(found)
		return found.Dialable()
	}
	if reached() {
		return found, nil
	}
	witnesses := 0
	w, err := d.search(ctx, protocol.FindNode, string(id), aim{opening: askFew}, func(_ *walk, s step) bool {
		if s.From != nil {
			if s.From.Contact.ID() == id {
				found = cmp.Or(d.Peers.Standing(s.From.Contact).Contact, s.From.Contact).Merge(found)
				return false
			}
			if i := slices.IndexFunc(s.Reply.Closer, func(c *kbucket.Contact) bool { return c.ID() == id && c.Dialable() }); i >= 0 {
				if found = s.Reply.Closer[i].Merge(found); s.From.Neighbour {
					witnesses++
				}
			}
		}
		return witnesses < 2 && !reached()
	})
	if found.Dialable() {
		return found, nil
	}
	return nil, cmp.Or(err, d.miss(w))
}
