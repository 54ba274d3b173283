package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/overlay"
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

// reading is one walk that collects and merges the entries under a subkey.
type reading struct {
	*walk
	replicas *Replicas
	call     protocol.Read
	replies  map[*lookup.Candidate]*protocol.Reply
	newest   map[peer.ID]*protocol.Entry // verified
	// genuine has the headers whose signature this node has checked, or made.
	genuine map[protocol.Digest]bool
}

func (r *Replicas) startReading(call protocol.Read, width int, care lookup.Care) *reading {
	genuine := map[protocol.Digest]bool{}
	for _, m := range r.memory.recall(call, r.Store.Now()) {
		genuine[m.version.Digest] = true
	}
	return &reading{
		replicas: r, call: call, genuine: genuine,
		replies: map[*lookup.Candidate]*protocol.Reply{}, newest: map[peer.ID]*protocol.Entry{},
		walk: overlay.Start(r.Servers, overlay.Query[*protocol.Reply]{
			Key: call.Key, Width: width, Care: care, Majority: width == R, Self: r.server(),
			Seeded: func(seeds []*lookup.Candidate) {
				// Each holder leaves itself and us out of the K that it names.
				call.Known = make([]uint64, min(len(seeds), kbucket.K+2))
				for i := range call.Known {
					call.Known[i] = seeds[i].Contact.Tag()
				}
			},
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

// readPages joins a holder's pages. Next is left set if there were too many.
func (r *Replicas) readPages(ctx context.Context, c *kbucket.Contact, call protocol.Read) (*protocol.Reply, error) {
	all, err := r.ask(ctx, c, call)
	for pages := 1; err == nil && all.Next != "" && all.Refusal == "" && pages < maxReadPages; pages++ {
		var page *protocol.Reply
		call.After = all.Next
		if page, err = r.ask(ctx, c, call); err == nil {
			all.Entries, all.Next, all.Refusal = append(all.Entries, page.Entries...), page.Next, page.Refusal
		}
	}
	return all, err
}

// run merges replies until stop says so or the walk ends.
func (rd *reading) run(ctx context.Context, stop func() bool) error {
	for step := range rd.Steps(ctx) {
		if step.From != nil {
			rd.replies[step.From] = step.Reply
			if rd.behind(step.From) {
				rd.Widen()
			}
			for _, e := range step.Reply.Entries {
				rd.merge(e, rd.replicas.isSelf(step.From.Contact))
			}
		}
		if stop() {
			return nil
		}
	}
	return rd.Err(ctx)
}

func never() bool { return false }

// merge checks a signature only for a version that would change the result.
func (rd *reading) merge(e *protocol.Entry, verified bool) {
	held := rd.newest[e.Publisher]
	order := e.Version().Compare(held.Version())
	if order < 0 || order == 0 && (held.Whole() || !e.Whole()) {
		return
	}
	if e.Address().Within(rd.call.Prefix()) && rd.replicas.Store.Now().Before(e.KeepUntil) && (verified || rd.verify(e)) {
		rd.newest[e.Publisher] = e
	}
}

// verify reports whether e's header is its publisher's. If it is one that we know,
// e's own copy of the signature goes unchecked until repair would pass it on.
func (rd *reading) verify(e *protocol.Entry) bool {
	digest := e.Version().Digest
	if !rd.genuine[digest] && e.Verify(rd.replicas.Swarm) == nil {
		rd.genuine[digest] = true
	}
	return rd.genuine[digest]
}

// behind reports whether c has answered, but cannot vouch for what it lacks.
func (rd *reading) behind(c *lookup.Candidate) bool {
	reply := rd.replies[c]
	return reply != nil && (reply.Behind || reply.Refusal != "" || reply.Next != "")
}

// versionAt returns the version that c said it has of a publisher's entry.
func (rd *reading) versionAt(c *lookup.Candidate, publisher peer.ID) protocol.Version {
	if reply := rd.replies[c]; reply != nil {
		// They come in order of address: by the length of the id, and then its bytes.
		if i, ok := slices.BinarySearchFunc(reply.Entries, publisher, func(e *protocol.Entry, id peer.ID) int {
			return cmp.Or(cmp.Compare(len(e.Publisher), len(id)), cmp.Compare(e.Publisher, id))
		}); ok {
			return reply.Entries[i].Version()
		}
	}
	return protocol.Version{}
}

// others counts the servers in a walk's front that have answered, less this one.
func (r *Replicas) others(w *walk) int {
	return count(w.Front(), func(c *lookup.Candidate) bool { return answered(c) && !r.isSelf(c.Contact) })
}

// connected reports whether the answers so far rule out being cut off.
func (r *Replicas) connected(w *walk) bool {
	others := r.others(w)
	return others > 0 && r.Servers.Shortfall(others, r.Serving.Load()) == nil
}

// gather reads until it has a quorum whose result satisfies enough, or every
// holder has answered or timed out. With ErrCutOff it returns what it found.
func (r *Replicas) gather(ctx context.Context, call protocol.Read, enough func(*reading) bool) (*reading, error) {
	revived, deadline := false, time.Now().Add(catchUpWait)
	for {
		rd := r.startReading(call, R, lookup.Thorough)
		quorate := func() bool { return readQuorum(rd.Front(), rd.behind) }
		if err := rd.run(ctx, func() bool { return quorate() && r.connected(rd.walk) && enough(rd) }); err != nil {
			return nil, err
		}
		// The table may only be out of date, after an outage or a restart.
		if !r.connected(rd.walk) && !revived {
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
// alone need not search: newcomers call on it.
func (r *Replicas) revive(ctx context.Context) bool {
	return r.Servers.Expects() && r.Servers.Revive(ctx) == nil || !r.Serving.Load() && r.Meet(ctx)
}

// excuse returns why holders could not answer in full, if waiting will not help.
func (rd *reading) excuse() error {
	for _, c := range rd.Front() {
		switch reply := rd.replies[c]; {
		case reply == nil:
		case reply.Refusal != "":
			return fmt.Errorf("holder %s cannot read: %s", c.Contact.ID(), reply.Refusal)
		case reply.Next != "":
			return errTooManyPublishers
		}
	}
	return nil
}

// complete fetches the value of a publisher's newest entry, if replies left it
// out, from the holder that answered fastest.
func (rd *reading) complete(ctx context.Context, publisher peer.ID) error {
	wanted := rd.newest[publisher]
	if wanted.Whole() {
		return nil
	}
	holders := slices.DeleteFunc(slices.Clone(rd.Candidates()), func(c *lookup.Candidate) bool {
		return rd.versionAt(c, publisher) != wanted.Version()
	})
	slices.SortFunc(holders, func(a, b *lookup.Candidate) int { return int(a.Took - b.Took) })
	for _, c := range holders {
		reply, err := rd.replicas.call(ctx, c.Contact, protocol.Fetch{Addresses: []protocol.Address{wanted.Address()}})
		if err == nil && len(reply.Entries) == 1 && reply.Entries[0].Whole() {
			rd.merge(reply.Entries[0], false)
		}
		if rd.newest[publisher].Whole() || ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return fmt.Errorf("none of the %d holders of %s's entry delivered its value", len(holders), publisher)
}

// agreed reports whether all who have answered have the same versions.
func (rd *reading) agreed() bool {
	for _, reply := range rd.replies {
		if len(reply.Entries) != len(rd.newest) || slices.ContainsFunc(reply.Entries, func(e *protocol.Entry) bool {
			return e.Version() != rd.newest[e.Publisher].Version()
		}) {
			return false
		}
	}
	return true
}

// repair hears the remaining holders out, and sends each what it lacks. It is
// best effort: the next round mends what it misses.
func (rd *reading) repair(ctx context.Context) {
	if rd.run(ctx, never) != nil {
		return
	}
	front := rd.Front()
	for publisher := range rd.newest {
		stale := slices.DeleteFunc(slices.Clone(front[:min(len(front), R)]), func(c *lookup.Candidate) bool {
			return rd.versionAt(c, publisher).Compare(rd.newest[publisher].Version()) >= 0
		})
		if len(stale) > 0 && rd.complete(ctx, publisher) == nil && rd.newest[publisher].Verify(rd.replicas.Swarm) == nil {
			write := protocol.Write{Entry: rd.newest[publisher]}
			task.Each(stale, R, func(c *lookup.Candidate) { _, _ = rd.replicas.call(ctx, c.Contact, write) })
		}
	}
}
