// Package tree carries signed errands to every ringkad server under a prefix:
// broadcasts, censuses and searches. A server hands each of its buckets to one peer
// in it, which does the same with its deeper buckets, and their tallies come back up.
// docs/swarm.md has the protocol.
package tree

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"golang.org/x/sync/semaphore"

	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

const (
	// maxHandovers bounds the branches that are being seen to at once. One more is
	// reported as missed.
	maxHandovers = 512
	// maxHeldPolls leaves most of the datagram workers to other requests. One more is
	// answered at once.
	maxHeldPolls = 256
)

var (
	// ErrRateLimited means that an errand is over its origin's rate, or the swarm's.
	ErrRateLimited = errors.New("over the rate limit")
	// ErrNotServing means that the node is a client, and so is not in the tree.
	ErrNotServing = errors.New("this node is a client, and broadcasts and queries reach only servers")
)

// Config wires a Tree to its node.
type Config struct {
	Swarm   protocol.Swarm
	Key     crypto.PrivKey // the node's own
	Network *transport.Network
	Servers *overlay.Overlay
	Store   *storage.Store
	Names   *Names
	Serving *atomic.Bool
	// Joined reports whether an empty bucket can be taken for an empty region.
	Joined func() bool
}

// Tree is a node's part in errands, as origin and as relay. It is safe for concurrent use.
type Tree struct {
	Config

	tasks     *task.Group
	handovers *semaphore.Weighted
	heldPolls *semaphore.Weighted
	listeners listeners

	mu    sync.Mutex
	gates map[protocol.ErrandKind]*gate
	jobs  map[protocol.Digest]*job // each for jobLife, so the rates bound them
}

// New returns a tree that sends nothing until asked.
func New(config Config) *Tree {
	now := time.Now()
	return &Tree{
		Config: config, tasks: task.NewGroup(), handovers: semaphore.NewWeighted(maxHandovers), heldPolls: semaphore.NewWeighted(maxHeldPolls),
		gates: map[protocol.ErrandKind]*gate{protocol.Broadcast: newGate(now), protocol.Census: newGate(now), protocol.Search: newGate(now)},
		jobs:  map[protocol.Digest]*job{},
	}
}

// Leave ends the subscriptions of a node that no longer serves.
func (t *Tree) Leave() { t.listeners.end(ErrNotServing) }

// Close ends every errand and subscription.
func (t *Tree) Close() {
	t.tasks.Close()
	t.listeners.end(task.ErrClosed)
}

// Send carries a valid errand to its whole scope. If ctx ends first, the tally is
// what was known by then, and the errand goes on.
func (t *Tree) Send(ctx context.Context, e protocol.Errand) (protocol.Tally, error) {
	if err := t.charge(e.Kind); err != nil {
		return protocol.Tally{Missed: e.Scope.Share()}, err
	}
	return t.send(ctx, e)
}

// charge counts an errand against this node's own rate.
func (t *Tree) charge(kind protocol.ErrandKind) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.gates[kind].originate(time.Now()) {
		return fmt.Errorf("%w: a node may send %d at once and then %d a second, so nothing was sent; wait and try again", ErrRateLimited, originBurst, originRate)
	}
	return nil
}

func (t *Tree) sign(e protocol.Errand) (*protocol.SignedErrand, error) {
	e.Sent, e.Nonce = t.Store.Now(), rand.Uint64()
	return e.Sign(t.Swarm, t.Key)
}

func (t *Tree) send(ctx context.Context, e protocol.Errand) (protocol.Tally, error) {
	signed, err := t.sign(e)
	if err != nil {
		return protocol.Tally{Missed: e.Scope.Share()}, err
	}
	t.mu.Lock()
	t.gates[e.Kind].remember(signed.ID, time.Now())
	j := t.open(signed)
	t.mu.Unlock()
	if t.Serving.Load() {
		t.prepare(j)
	} else {
		// A client is in no bucket, so it gives the whole tree to one server.
		j.begin(protocol.Tally{}, []branch{branchOf(t.Servers.Position(), kbucket.Prefix{}, e.Scope, t.Servers.Candidates)})
	}
	t.spread(j, 0)
	j.wait(ctx, 0)
	tally, _ := j.tally(0)
	return tally, t.interrupted(ctx)
}

// interrupted returns why a call cannot go on, if it cannot.
func (t *Tree) interrupted(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return context.Cause(t.tasks.Context())
}
