// Package replica keeps signed entries on the r servers closest to their key:
// quorum reads and writes, alone or in bundles, the holder's side of them, and renewal.
package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/sync/semaphore"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/internal/repair"
	"github.com/ringkad/ringkad/internal/schedule"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/internal/watch"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

// R is how many servers hold an entry.
const R = placement.R

const (
	// maxOperations bounds reads and writes, counting the repairs and late
	// copies that go on after they return. Past it, callers wait.
	maxOperations = 256
	// maxWindows bounds the batches that are at work, each with thousands of operations.
	maxWindows = 4
	// farewellWait bounds each half of a graceful stop: finishing writes, and
	// telling the neighbours.
	farewellWait = time.Second
)

// ErrNoServers means that the swarm is reachable, but nobody in it holds entries.
var ErrNoServers = errors.New("no ringkad server was found in this swarm, and entries need one")

// Config wires Replicas to their node.
type Config struct {
	Swarm   protocol.Swarm
	Key     crypto.PrivKey // the node's own
	Network *transport.Network
	Store   *storage.Store
	Serving *atomic.Bool
	Log     *slog.Logger
	// Publishers are those whose entries the node holds, reads and writes.
	Publishers protocol.Publishers
	// Uncoordinated keeps the node out of rings.
	Uncoordinated bool
	// Overlay lacks only Network and Find.
	Overlay overlay.Config
	// Isolation is asked when no other ringkad server answers. It returns an
	// error if the node should reach some server, of any kind, and does not.
	Isolation func(context.Context) error
	// Meet searches the wider swarm for ringkad servers, and reports whether it
	// reached any.
	Meet func(context.Context) bool
	// Met is told of a server that has just called on us.
	Met func(c *kbucket.Contact, from netip.Addr, serves bool)
	// Left is told of a server that stopped in good order.
	Left func(peer.ID)
	// Rejoined is told when a node that was cut off no longer is.
	Rejoined func()
}

// Replicas is a node's part in keeping entries. It is safe for concurrent use.
type Replicas struct {
	Config
	Servers *overlay.Overlay
	Repair  *repair.Repairer
	Watches *watch.Hub

	tasks               *task.Group // what goes on after a read or write has returned
	operations, windows *semaphore.Weighted
	writing             *task.Limiter[protocol.Address] // orders our writes and renewals of an address
	memory              *memory
	renewals            *schedule.Schedule
	shares              *shares
	journal             *watch.Journal
}

// New returns Replicas that have not joined yet.
func New(config Config) *Replicas {
	r := &Replicas{
		Config: config, tasks: task.NewGroup(), memory: newMemory(),
		operations: semaphore.NewWeighted(maxOperations), windows: semaphore.NewWeighted(maxWindows),
		shares:   &shares{notes: config.Store.Notebook(sharesNotebook), now: config.Store.Now},
		journal:  watch.NewJournal(config.Store),
		writing:  task.NewLimiter[protocol.Address](1, 1<<16),
		renewals: schedule.New(config.Store.Notebook("renewals"), config.Log),
	}
	config.Overlay.Network, config.Overlay.Find = config.Network, r.find
	r.Servers = overlay.New(config.Overlay)
	r.Repair = repair.New(repair.Config{
		Swarm: config.Swarm, Publishers: config.Publishers, Store: config.Store, Servers: r.Servers, Self: config.Network.LastSelf, Locate: config.Network.Locate,
		Ask: r.ask, Call: r.call, Uncoordinated: config.Uncoordinated, Log: config.Log,
	})
	r.Watches = watch.NewHub(watch.Config{
		Swarm: config.Swarm, Publishers: config.Publishers, Now: config.Store.Now, Holders: r.holders, Scan: r.Scan, Ask: r.ask, Call: r.call, Fetch: r.fetch,
		Shown: func(record ledger.Record) { r.memory.remember(r.Store.Now(), record) },
	})
	return r
}

// server returns this node's contact if it serves, and otherwise nil.
func (r *Replicas) server() *kbucket.Contact {
	if r.Serving.Load() {
		return r.Network.LastSelf()
	}
	return nil
}

func (r *Replicas) isSelf(c *kbucket.Contact) bool { return c.ID() == r.Overlay.Self }

func (r *Replicas) allow(publisher peer.ID) error {
	if !r.Publishers.Allow(publisher) {
		return fmt.Errorf("the publisher %s is not on the allow-list", publisher)
	}
	return nil
}

// Drain gives the copies that are still on their way a moment to arrive.
func (r *Replicas) Drain() {
	ctx, cancel := context.WithTimeout(context.Background(), farewellWait)
	defer cancel()
	if r.operations.Acquire(ctx, maxOperations) == nil {
		r.operations.Release(maxOperations)
	}
}

// Leave tells the neighbours that this node no longer serves, so that they do
// not take its silence for a broken network.
func (r *Replicas) Leave() {
	r.Repair.FallBehind()
	ctx, cancel := context.WithTimeout(context.Background(), farewellWait)
	defer cancel()
	told := r.Servers.Members()
	if near := 2 * kbucket.K; len(told) > near {
		// Those with a connection hear of it from identify.
		told = append(told[:near], slices.DeleteFunc(told[near:], func(c *kbucket.Contact) bool { return !c.Datagrams() })...)
	}
	task.Each(told, len(told), func(c *kbucket.Contact) {
		_, _ = r.ask(ctx, c, protocol.Leave{}) // those who miss it find out by themselves
	})
}

// Close ends what is in flight.
func (r *Replicas) Close() {
	r.Servers.Close()
	r.tasks.Close()
	r.Watches.Close()
}

// ask sends one request. This node answers its own without the network.
func (r *Replicas) ask(ctx context.Context, c *kbucket.Contact, call protocol.Call) (*protocol.Reply, error) {
	if r.isSelf(c) {
		return r.answer(ctx, r.own(), protocol.Request{Server: r.server(), Call: call}), nil
	}
	body, scope, err := r.Network.Exchange(ctx, c, transport.Ring, protocol.Request{Server: r.server(), Call: call})
	if errors.Is(err, transport.ErrBusy) { // it is still a holder, and no other may take its place
		return &protocol.Reply{Refusal: err.Error(), Shed: true}, nil
	} else if err != nil {
		return nil, err
	}
	return protocol.DecodeReply(body, scope)
}

// call is ask outside a walk. A refusal is an error.
func (r *Replicas) call(ctx context.Context, c *kbucket.Contact, call protocol.Call) (reply *protocol.Reply, err error) {
	err = r.Servers.Call(ctx, c, func(ctx context.Context) error {
		if reply, err = r.ask(ctx, c, call); err == nil && reply.Shed {
			return transport.ErrBusy
		} else if err == nil && reply.Refusal != "" {
			return fmt.Errorf("%w by %s: %s", overlay.ErrRefused, c.ID(), reply.Refusal)
		}
		return err
	})
	return reply, err
}

func (r *Replicas) find(ctx context.Context, c *kbucket.Contact, key string) ([]*kbucket.Contact, error) {
	reply, err := r.ask(ctx, c, protocol.Find{Key: key})
	if err != nil {
		return nil, err
	}
	return reply.Closer, nil
}

// holders returns the servers that hold a key now.
func (r *Replicas) holders(ctx context.Context, key string) (holders []*kbucket.Contact, err error) {
	// It asks for nothing that exists, and hears every holder out.
	call := protocol.Read{Key: key, Publisher: "-", NoValues: true}
	err = r.operate(ctx, func() (func(context.Context), error) {
		rd, err := r.gather(ctx, call, nil, (*reading).HeardOut)
		if err == nil {
			holders = rd.Answered()
		}
		return nil, err
	})
	return holders, err
}

// Judge returns overlay.ErrCutOff or ErrNoServers unless a lookup that found
// this many other servers lets the node speak for the swarm.
func (r *Replicas) Judge(ctx context.Context, others int) (err error) {
	serving := r.Serving.Load()
	if others == 0 {
		err = r.Isolation(ctx)
	}
	if err == nil {
		err = r.Servers.Shortfall(others, serving)
	}
	if err == nil && others == 0 && !serving {
		return ErrNoServers
	}
	if err == nil || errors.Is(err, overlay.ErrCutOff) {
		if changed := r.Servers.SetCutOff(err != nil); changed && err == nil {
			r.Rejoined()
		}
	}
	return err
}
