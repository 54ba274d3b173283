package tree

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// spread starts to hand over those of a job's branches below depth that nobody has yet.
func (t *Tree) spread(j *job, depth int) {
	for _, p := range j.below(depth) {
		if !j.claim(p) {
			continue
		}
		if !t.handovers.TryAcquire(1) {
			j.update(p, protocol.Tally{Missed: p.wanted.Share(), Throttled: 1})
			close(p.done)
			continue
		}
		finish := func() {
			t.handovers.Release(1)
			close(p.done)
		}
		if !t.tasks.Go(func(context.Context) {
			defer finish()
			t.handOver(j, p)
		}) {
			finish()
		}
	}
}

// handOver drives one branch to its end, or to that of the job.
func (t *Tree) handOver(j *job, p *part) {
	var delegates sync.WaitGroup
	defer delegates.Wait()
	ctx, cancel := context.WithCancel(j.ctx)
	defer cancel()
	h, heard := newHandover(p.branch, j.errand.Errand), make(chan news)
	var overdue <-chan time.Time
	for late := false; !h.done() && ctx.Err() == nil; j.update(p, h.tally()) {
		for _, c := range h.next(late) {
			delegates.Go(func() { t.follow(ctx, c, j.errand, p.region.Len(), heard) })
			// A stranger needs a handshake first, which is a step of its own.
			overdue = time.After(2 * t.Servers.Patience(c, lookup.Quick).Slow)
		}
		select {
		case n := <-heard:
			h.observe(n)
			// One that fails is replaced at once, though others be awaited.
			late = n.last()
		case <-overdue:
			late = true
		case <-ctx.Done():
		}
	}
}

// follow gives c an errand, and tells of each reply until the last.
func (t *Tree) follow(ctx context.Context, c *kbucket.Contact, e *protocol.SignedErrand, depth int, tell chan<- news) {
	reply, err := t.offer(ctx, c, protocol.TreeRequest{Errand: e, Depth: depth})
	var polled time.Time
	for n := (news{failed: err != nil, reply: reply}); ; n = (news{poll: true, failed: err != nil, reply: reply}) {
		select {
		case tell <- n:
		case <-ctx.Done():
			return
		}
		// A delegate that does not hold a poll must not set our pace.
		if n.last() || n.poll && !task.Sleep(ctx, pollHold-time.Since(polled)) {
			return
		}
		polled = time.Now()
		reply, err = t.poll(ctx, c, protocol.TreeRequest{ID: e.ID, Depth: depth})
	}
}

// offer sends a request that is answered at once, and lets the table know how it went.
func (t *Tree) offer(ctx context.Context, c *kbucket.Contact, request protocol.TreeRequest) (protocol.TreeReply, error) {
	replies := make(chan protocol.TreeReply, 1) // the request may outlive Check
	if err := t.Servers.Check(ctx, c, func(ctx context.Context) error {
		reply, err := t.exchange(ctx, c, request)
		if errors.Is(err, transport.ErrUnsupported) || errors.Is(err, transport.ErrRefused) {
			return fmt.Errorf("%w: %w", overlay.ErrRefused, err) // it may still hold entries
		}
		replies <- reply
		return err
	}); err != nil {
		return protocol.TreeReply{}, err
	}
	return <-replies, nil
}

// poll bypasses the table, whose pace must not take a held request for a slow network.
func (t *Tree) poll(ctx context.Context, c *kbucket.Contact, request protocol.TreeRequest) (protocol.TreeReply, error) {
	ctx, cancel := context.WithTimeout(ctx, pollHold+t.Servers.Patience(c, lookup.Thorough).Timeout)
	defer cancel()
	return t.exchange(ctx, c, request)
}

func (t *Tree) exchange(ctx context.Context, c *kbucket.Contact, request protocol.TreeRequest) (protocol.TreeReply, error) {
	body, scope, err := t.Network.Exchange(ctx, c, transport.Tree, request)
	if err != nil {
		return protocol.TreeReply{}, err
	}
	return protocol.DecodeTreeReply(body, scope)
}
