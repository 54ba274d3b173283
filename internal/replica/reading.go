package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// maxReadPages bounds what one holder can make a reader keep: 4 MiB, or
	// about 15,000 publishers of small values.
	maxReadPages = 16
	// A read waits this long for holders that are all still catching up.
	catchUpWait, catchUpPoll = 10 * time.Second, 50 * time.Millisecond
)

var errTooManyPublishers = errors.New("too many publishers have written this key to list them; name one")

type walk = overlay.Walk[*protocol.Reply]

// reading is one walk that collects the entries under a subkey, or a page of a span.
type reading struct {
	*walk
	*findings
}

func (r *Replicas) startReading(call protocol.Read, floor ledger.Records, width int, care lookup.Care) *reading {
	return &reading{
		findings: r.newFindings(call, floor),
		walk: overlay.Start(r.Servers, overlay.Query[*protocol.Reply]{
			Key: call.Key, Width: width, Care: care, Widening: lookup.Surveying, Majority: width == R && call.Span == nil, Self: r.server(),
			Seeded: func(l *lookup.Lookup) { call.Known = l.Known() },
			Ask: func(ctx context.Context, c *kbucket.Contact) (*protocol.Reply, []*kbucket.Contact, error) {
				reply, err := r.readPages(ctx, c, call)
				if err != nil {
					return nil, nil, err
				}
				return reply, reply.Closer, nil
			},
		}),
	}
}

// readPages joins a holder's pages of one subkey. Next is left set if there were too many.
func (r *Replicas) readPages(ctx context.Context, c *kbucket.Contact, call protocol.Read) (*protocol.Reply, error) {
	all, err := r.ask(ctx, c, call)
	for pages := 1; err == nil && call.Span == nil && all.Next != "" && all.Refusal == "" && pages < maxReadPages; pages++ {
		var page *protocol.Reply
		call.After = all.Next
		if page, err = r.ask(ctx, c, call); err == nil {
			all.Entries, all.Next, all.Refusal, all.Shed = append(all.Entries, page.Entries...), page.Next, page.Refusal, page.Shed
		}
	}
	return all, err
}

// run merges replies until stop says so or the walk ends.
func (rd *reading) run(ctx context.Context, stop func() bool) error {
	for step := range rd.Steps(ctx) {
		if step.From != nil {
			if rd.absorb(step.From, step.Reply); rd.behind(step.From) {
				rd.Widen()
			}
		}
		if stop() {
			return nil
		}
	}
	return rd.Err(ctx)
}

func never() bool { return false }

// served keeps the servers behind overloaded holders from saying "none" in their place.
func (rd *reading) served(c *lookup.Candidate) bool {
	return answered(c) && (rd.replies[c] == nil || !rd.replies[c].Shed)
}

// seeds returns whom a write that follows should start from.
func (rd *reading) seeds() []*kbucket.Contact {
	seeds := []*kbucket.Contact{}
	for _, c := range rd.Candidates() {
		if !c.GivenUp() {
			seeds = append(seeds, c.Contact)
		}
	}
	return seeds
}

// others counts the servers in a walk's front that have answered, less this one.
func (r *Replicas) others(w *walk) int {
	return count(w.Front(), func(c *lookup.Candidate) bool { return answered(c) && !r.isSelf(c.Contact) })
}

// connected reports whether answers from so many other servers rule out being cut off.
func (r *Replicas) connected(others int) bool {
	return others > 0 && r.Servers.Shortfall(others, r.Serving.Load()) == nil
}

// gather reads until it has a quorum whose result satisfies enough, or every
// holder has answered or timed out. With ErrCutOff it returns what it found.
func (r *Replicas) gather(ctx context.Context, call protocol.Read, floor ledger.Records, enough func(*reading) bool) (*reading, error) {
	revived, deadline := false, time.Now().Add(catchUpWait)
	for {
		rd := r.startReading(call, floor, R, lookup.Thorough)
		quorate := func() bool {
			return placement.ReadQuorum(rd.Front(), rd.behind) && (placement.Majority(rd.Front(), rd.served) || rd.Besieged())
		}
		if err := rd.run(ctx, func() bool { return quorate() && rd.Trusted() && r.connected(r.others(rd.walk)) && enough(rd) }); err != nil {
			return nil, err
		}
		// The table may only be out of date, after an outage or a restart.
		if !r.connected(r.others(rd.walk)) && !revived {
			if revived = true; r.revive(ctx) {
				continue
			}
		}
		if err := r.Judge(ctx, r.others(rd.walk)); err != nil || quorate() {
			return rd, err
		}
		if err := rd.excuse(); err != nil {
			return nil, err
		}
		if !task.Sleep(ctx, catchUpPoll) {
			return nil, ctx.Err()
		}
		if time.Now().After(deadline) {
			return nil, errors.New("the key's holders are still catching up with their neighbours, or are full; try again shortly")
		}
	}
}

// revive reports whether another try may find more servers. A server that is
// alone need not search: newcomers call on it. Nobody calls on a client, not even a
// server that left in good order and is back.
func (r *Replicas) revive(ctx context.Context) bool {
	client := !r.Serving.Load()
	return (client || r.Servers.Expects()) && r.Servers.Revive(ctx) == nil || client && r.Meet(ctx)
}

// excuse returns why holders could not answer in full, if waiting will not help.
func (rd *reading) excuse() error {
	for _, c := range rd.Front() {
		switch reply := rd.replies[c]; {
		case reply == nil:
		case reply.Refusal != "":
			return fmt.Errorf("holder %s cannot read: %s", c.Contact.ID(), reply.Refusal)
		case reply.Next != "" && rd.call.Span == nil:
			return errTooManyPublishers
		}
	}
	return nil
}

// repair hears the remaining holders out, and sends each what it lacks. It is
// best effort: the next round mends what it misses.
func (rd *reading) repair(ctx context.Context) {
	if rd.run(ctx, never) != nil {
		return
	}
	front := placement.Owed(rd.Lookup)
	stale := func(e *protocol.Entry) []*lookup.Candidate {
		return slices.DeleteFunc(slices.Clone(front), func(c *lookup.Candidate) bool {
			return rd.versionAt(c, e.Slot()).Compare(e.Version()) >= 0
		})
	}
	_ = rd.complete(ctx, func(e *protocol.Entry) bool { return len(stale(e)) > 0 }) // those that it misses are not Whole
	for _, e := range rd.newest {
		if lacking := stale(e); len(lacking) > 0 && e.Whole() && e.Verify(rd.replicas.Swarm) == nil {
			task.Each(lacking, R, func(c *lookup.Candidate) {
				_, _ = rd.replicas.call(ctx, c.Contact, protocol.Write{Entry: e, Copy: true})
			})
		}
	}
}
