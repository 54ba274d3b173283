// Package repair keeps every entry on its R closest servers as they come and go.
//
// Every transfer is a pull: the receiver compares range fingerprints with one
// sender, and fetches what it lacks, at its own pace. A ring's coordinator tells
// members whom to pull from. They also do so by themselves, only less often.
package repair

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/fair"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/internal/ring"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

const (
	// handOverWait bounds the hand-over of a server that is stopping.
	handOverWait = 5 * time.Second
	resignWait   = time.Second
)

// Sender sends one request, and returns its reply.
type Sender = func(context.Context, *kbucket.Contact, protocol.Call) (*protocol.Reply, error)

// Config wires a Repairer to its node.
type Config struct {
	Swarm      protocol.Swarm
	Publishers protocol.Publishers
	Store      *storage.Store
	Servers    *overlay.Overlay
	// Self returns this server's contact.
	Self func() *kbucket.Contact
	// Locate returns the IP address at which a peer is being reached.
	Locate func(peer.ID) netip.Addr
	// Ask sends one request, and Call does so through the table, with a refusal
	// as an error.
	Ask, Call Sender
	// Uncoordinated stays out of rings, and always repairs alone.
	Uncoordinated bool
	Log           *slog.Logger
}

// Stats says what repair has done since the node started.
type Stats struct {
	Rounds      int64 // led as coordinator
	AloneRounds int64
	Pulled      int64 // entries fetched
	PulledBytes int64
	Dropped     int64 // surplus copies deleted
	Surplus     int64 // copies that were not ours to hold, at the last look
	Pulling     bool
	// LastRound is when this server last led a round, reported to one, or
	// repaired alone.
	LastRound time.Time
}

// Repairer is a server's part in repair. It is safe for concurrent use.
type Repairer struct {
	Config

	due      task.Signal
	turn     chan struct{} // held during a pull, so that nothing is fetched twice
	caughtUp atomic.Bool
	gaps     gaps
	running  atomic.Pointer[running] // nil until Start, and after Stop

	mu       sync.Mutex
	stats    Stats
	reported cachedReport
}

// running is what exists only while a server takes part.
type running struct {
	tasks  *task.Group
	ring   *ring.Ring // nil if uncoordinated
	orders *fair.Pool
}

// New returns a Repairer that is behind, and has not started.
func New(config Config) *Repairer {
	return &Repairer{Config: config, due: task.NewSignal(), turn: make(chan struct{}, 1)}
}

// CaughtUp reports whether this server counts in read quorums.
func (r *Repairer) CaughtUp() bool { return r.caughtUp.Load() }

// MayLack reports whether this server has had no room for an entry under a key, by a
// publisher or, if that is empty, by any.
func (r *Repairer) MayLack(key *kbucket.Position, by peer.ID) bool { return r.gaps.has(key, by) }

// FallBehind stops this server from counting until it has caught up again.
func (r *Repairer) FallBehind() { r.caughtUp.Store(false) }

// Start enters the server in its ring and begins repair, if it has not. Start
// and Stop are for one goroutine at a time.
func (r *Repairer) Start() {
	if r.running.Load() != nil {
		return
	}
	run := &running{tasks: task.NewGroup(), orders: fair.NewPool(maxOrders)}
	if !r.Uncoordinated {
		run.ring = ring.Start(ring.Config{Self: r.Self(), Servers: r.Servers, Ask: r.Ask, Now: r.Store.Now, Changed: r.due.Raise})
	}
	r.running.Store(run)
	run.tasks.Go(r.keepRepaired)
}

// Stop leaves the ring. If handOver is set, it first has those who will hold this
// server's entries without it fetch what they lack; it must still be serving.
func (r *Repairer) Stop(handOver bool) {
	run := r.running.Swap(nil)
	if run == nil {
		return
	}
	run.tasks.Close()
	var parting sync.WaitGroup
	defer parting.Wait()
	if run.ring != nil {
		ctx, cancel := context.WithTimeout(context.Background(), resignWait)
		parting.Go(func() {
			defer cancel()
			run.ring.Stop(ctx)
		})
	}
	if handOver {
		ctx, cancel := context.WithTimeout(context.Background(), handOverWait)
		defer cancel()
		r.offer(ctx, false)
	}
}

// TableChanged takes note of a server that has come or gone. It does not block.
func (r *Repairer) TableChanged() {
	if run := r.running.Load(); run != nil && run.ring != nil {
		run.ring.TableChanged()
	}
	r.due.Raise()
}

// Ring returns the ring as this server sees it. One that is in none sees only
// who its members would be.
func (r *Repairer) Ring() ring.Status {
	if run := r.running.Load(); run != nil && run.ring != nil {
		return run.ring.Status()
	}
	p := r.placement()
	return ring.Status{Prefix: p.Region, Members: p.Members}
}

// Passes returns the tokens that this server sent in its last election.
func (r *Repairer) Passes() []ring.Pass {
	if run := r.running.Load(); run != nil && run.ring != nil {
		return run.ring.Passes()
	}
	return nil
}

// Stats returns what repair has done.
func (r *Repairer) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := r.stats
	stats.Pulling = len(r.turn) > 0
	return stats
}

func (r *Repairer) count(change func(*Stats)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.stats)
}

// neighbourhood returns our ring's region, and every server that we know to be
// alive. It goes by our own table, never by a coordinator's word.
func (r *Repairer) neighbourhood() (kbucket.Prefix, []*kbucket.Contact) {
	others := r.Servers.Alive()
	return placement.RingPrefix(r.Servers.Position(), others), append(others, r.Self())
}

func (r *Repairer) placement() *placement.Placement {
	region, servers := r.neighbourhood()
	return placement.New(region, servers...)
}

// keepRepaired is the one goroutine that starts repairs.
func (r *Repairer) keepRepaired(ctx context.Context) {
	cadence, surplus := placement.NewCadence(time.Now()), &shedder{Repairer: r, fronts: map[kbucket.Prefix]wideFront{}}
	for r.due.Wait(ctx, cadence.Pause(time.Now())) && task.Sleep(ctx, placement.Settle) {
		status := r.Ring()
		region, servers := r.neighbourhood()
		if !cadence.Begin(status.Outlook(placement.Inside(region, servers...)), time.Now()) {
			continue
		}
		if status.Coordinator == r.Self().ID() {
			r.lead(ctx, status)
		}
		if cadence.BeginAlone(time.Now()) {
			r.logged(ctx, r.repairAlone(ctx, false))
		}
		r.logged(ctx, surplus.pass(ctx))
	}
}

func (r *Repairer) logged(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		r.Log.Warn("repair failed and will be tried again", "error", err)
	}
}
