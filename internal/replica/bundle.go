package replica

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/ringkad/ringkad/internal/fair"
	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// bundlesAtOnce is for one holder whose part of a window fills several.
const bundlesAtOnce = 8

type answer = overlay.Answer[*protocol.Reply]

// deal takes a call for each key to its holders, in bundles. It returns no holders
// for a key where so few answered that the node may be cut off.
func (r *Replicas) deal(ctx context.Context, keys []string, call func(i int, lead bool) protocol.Call) [][]answer {
	answers := overlay.Deal(ctx, r.Servers, overlay.Consignment[*protocol.Reply]{
		Keys: keys, Width: R, Self: r.server(),
		Send: func(ctx context.Context, to *kbucket.Contact, items []int, lead func(int) bool) ([]*protocol.Reply, []*kbucket.Contact, error) {
			calls := make([]protocol.Call, len(items))
			for i, item := range items {
				calls[i] = call(item, lead(item))
			}
			return r.sendAll(ctx, to, calls)
		},
	})
	var sound [R + 1]func() bool
	for others := range sound {
		sound[others] = sync.OnceValue(func() bool {
			return (r.connected(others) || !r.Servers.Expects()) && r.Judge(ctx, others) == nil
		})
	}
	for i, holders := range answers {
		if len(holders) > 0 && !sound[count(holders, func(a answer) bool { return a.OK && !r.isSelf(a.From) })]() {
			answers[i] = nil
		}
	}
	return answers
}

// sendAll returns a reply to each call, and the servers around the holder.
func (r *Replicas) sendAll(ctx context.Context, to *kbucket.Contact, calls []protocol.Call) (parts []*protocol.Reply, around []*kbucket.Contact, err error) {
	var bundles []protocol.Bundle
	for len(calls) > 0 {
		b := protocol.FillBundle(calls)
		bundles, calls = append(bundles, b), calls[len(b.Calls):]
	}
	type outcome struct {
		protocol.Reply
		err error
	}
	for _, o := range task.Map(bundles, bundlesAtOnce, func(b protocol.Bundle) (o outcome) {
		for len(b.Calls) > 0 {
			reply, err := r.ask(ctx, to, b)
			if err != nil {
				return outcome{err: err}
			} else if len(reply.Parts) == 0 || len(reply.Parts) > len(b.Calls) {
				return outcome{err: fmt.Errorf("%w by %s: %s", overlay.ErrRefused, to.ID(), reply.Refusal)}
			}
			o.Parts, o.Closer, b.Calls = append(o.Parts, reply.Parts...), reply.Closer, b.Calls[len(reply.Parts):]
		}
		return o
	}) {
		if o.err != nil {
			return nil, nil, o.err
		}
		parts, around = append(parts, o.Parts...), o.Closer
	}
	return parts, around, nil
}

// readBundled gives its findings to each job that needs no walk: a quorum has
// answered, and there is nothing to repair or to wait for.
func (r *Replicas) readBundled(ctx context.Context, jobs []*job) {
	keys, indexes := make([]string, len(jobs)), make([]int, len(jobs))
	calls := make([]protocol.Read, len(jobs)) // a request that is given up may still read these
	for i, j := range jobs {
		keys[i], indexes[i], calls[i] = j.Key, i, j.call
	}
	answers := r.deal(ctx, keys, func(i int, lead bool) protocol.Call {
		call := calls[i]
		call.NoValues = call.NoValues || !lead
		return call
	})
	task.Each(indexes, runtime.GOMAXPROCS(0), func(i int) {
		j := jobs[i]
		f, front := r.newFindings(j.call, j.floor), make([]*lookup.Candidate, len(answers[i]))
		for rank, a := range answers[i] {
			if front[rank] = (&lookup.Candidate{Contact: a.From, State: lookup.Asked}); a.OK {
				front[rank].State = lookup.Answered
				f.absorb(front[rank], a.Reply)
			}
		}
		allVouch := !slices.ContainsFunc(front, func(c *lookup.Candidate) bool { return !answered(c) || f.behind(c) })
		if placement.ReadQuorum(front, f.behind) && (j.address != "" || f.agreed()) && (allVouch || j.satisfied(f, true, r.Store.Now())) {
			j.found = f
		}
	})
}

// writeBundled marks the parcels that a majority has stored.
func (r *Replicas) writeBundled(ctx context.Context, parcels []*parcel) {
	keys := make([]string, len(parcels))
	for i, p := range parcels {
		keys[i] = p.entry.Key
	}
	stored := func(a answer) bool { return a.OK && a.Reply.Refusal == "" }
	for i, holders := range r.deal(ctx, keys, func(i int, _ bool) protocol.Call { return protocol.Write{Entry: parcels[i].entry} }) {
		p := parcels[i]
		p.copies, p.holders, p.stored = count(holders, stored), len(holders), placement.Majority(holders, stored)
		p.sent = len(holders) == 0 || slices.ContainsFunc(holders, func(a answer) bool { return !a.OK || stored(a) })
	}
}

// answerBundle stores all of a bundle's writes with as few syncs as it can, and
// answers its reads until the reply is full.
func (r *Replicas) answerBundle(from fair.Party, b protocol.Bundle, reply *protocol.Reply) {
	var writes []protocol.Write
	var written []*protocol.Reply
	for size := 0; size < protocol.PageBytes && len(reply.Parts) < len(b.Calls); {
		part := &protocol.Reply{Behind: reply.Behind}
		switch call := b.Calls[len(reply.Parts)].(type) {
		case protocol.Read:
			call.After = ""
			refuse(part, r.readPage(call, partBytes, false, part))
		case protocol.Write:
			writes, written = append(writes, call), append(written, part)
		}
		for _, e := range part.Entries {
			size += e.Size()
		}
		reply.Parts, size = append(reply.Parts, part), size+len(part.Next)
	}
	for i, err := range r.accept(from, writes) {
		refuse(written[i], err)
	}
}
