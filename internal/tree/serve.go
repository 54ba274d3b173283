package tree

import (
	"context"
	"errors"
	"time"

	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// jobLife is how long a node works on an errand, and answers for it. It lets
	// several levels of the tree wait out a dead peer in turn.
	jobLife = 30 * time.Second
	// pollHold is how long a poll waits for a tally to become final. A longer one
	// would outlast a datagram's tries on a fast network.
	pollHold = time.Second
)

var errForged = errors.New("the errand's signature does not match its origin and swarm")

// Handle answers one request from another peer. An errand is answered at once, so
// that silence means a dead peer and not a large subtree.
func (t *Tree) Handle(from transport.Remote, body []byte) (transport.Message, error) {
	request, err := protocol.DecodeTreeRequest(body)
	if err == nil {
		err = from.May(request.Class())
	}
	if err != nil {
		return nil, err
	}
	if request.Errand != nil && !request.Errand.Authentic(t.Swarm) {
		return nil, errForged
	}
	j, refusal := t.take(request)
	if j == nil {
		return protocol.TreeReply{Refusal: refusal}, nil
	}
	t.spread(j, request.Depth)
	if request.Errand == nil {
		t.hold(j, request.Depth)
	}
	var reply protocol.TreeReply
	reply.Tally, reply.Done = j.tally(request.Depth)
	if request.Walk {
		reply.Next, reply.Share = t.signpost()
	}
	// The branches that a closing node gave up are for another delegate to see to.
	return reply, context.Cause(t.tasks.Context())
}

// take returns the job for an authentic request, or why there is none.
func (t *Tree) take(request protocol.TreeRequest) (*job, protocol.Refusal) {
	joined := t.Joined()
	t.mu.Lock()
	j, known := t.jobs[request.ID]
	refusal := protocol.Taken
	switch e := request.Errand; {
	case known:
	case e == nil:
		refusal = protocol.Stale
	case !joined:
		refusal = protocol.Unready
	default:
		if refusal = t.gates[e.Kind].admit(e, t.Store.Now().Sub(e.Sent), time.Now()); refusal == protocol.Taken {
			j = t.open(e)
		}
	}
	t.mu.Unlock()
	if j != nil && !known {
		t.prepare(j)
	}
	return j, refusal
}

// open returns a new job, which the caller must begin. The caller holds the mutex.
func (t *Tree) open(e *protocol.SignedErrand) *job {
	ctx, cancel := context.WithTimeout(t.tasks.Context(), jobLife)
	j := &job{errand: e, ctx: ctx, begun: make(chan struct{})}
	if t.tasks.Go(func(context.Context) {
		<-ctx.Done()
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.jobs, e.ID)
		cancel()
	}) {
		t.jobs[e.ID] = j
	}
	return j
}

// prepare begins a server's job.
func (t *Tree) prepare(j *job) {
	j.begin(t.carryOut(j.errand), split(t.Servers.Position(), j.errand.Scope, t.Servers.Candidates))
}

// carryOut does this server's own share of an errand.
func (t *Tree) carryOut(e *protocol.SignedErrand) protocol.Tally {
	if !e.Scope.Contains(t.Servers.Position()) {
		return protocol.Tally{}
	}
	self, tally := t.Network.LastSelf().ID(), protocol.Tally{Servers: 1}
	switch e.Kind {
	case protocol.Broadcast:
		t.listeners.deliver(e)
	case protocol.Census:
		// A store that cannot be read is closing or damaged, and has no entries to offer.
		if sums, err := t.Store.Fingerprints(kbucket.Prefix{}); err == nil {
			tally.Entries = int64(sums[0].Count)
		}
		stored, requests := float64(t.Store.Bytes()), t.Network.RequestRate()
		tally.Bytes = protocol.Load{Total: stored, Most: stored, Peer: self}
		tally.Requests = protocol.Load{Total: requests, Most: requests, Peer: self}
	case protocol.Search:
		for _, name := range t.Names.search(e.Text, e.Limit) {
			tally.Hits = append(tally.Hits, protocol.Hit{Peer: self, Name: name.Name, Detail: name.Detail})
		}
	}
	return tally
}

func (t *Tree) hold(j *job, depth int) {
	if t.heldPolls.TryAcquire(1) {
		defer t.heldPolls.Release(1)
		ctx, cancel := context.WithTimeout(j.ctx, pollHold)
		defer cancel()
		j.wait(ctx, depth)
	}
}
