package scenario

import (
	"context"
	"maps"
	"slices"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet/history"
)

const (
	auditsAtOnce = 16
	// auditTries are made through different peers, as long as there is no answer. An
	// answer is never asked for again, whatever it says.
	auditTries = 3
)

// audit looks at every key that was written: first at its copies, since a read
// repairs them, and then at its value.
func (r *run) audit(ctx context.Context) {
	written := map[string]bool{}
	for _, op := range r.journal.history.Ops {
		if op.Verb != history.Get {
			written[op.Key] = true
		}
	}
	members := r.roster.in(running)
	task.While(slices.Sorted(maps.Keys(written)), auditsAtOnce, func(key string) bool {
		read := r.unsent(request{verb: history.Get, key: key}, errNoPeer)
		if len(members) > 0 {
			read = r.auditKey(ctx, key, members)
		}
		read.Audit = true
		r.journal.op(read)
		return ctx.Err() == nil
	})
}

func (r *run) auditKey(ctx context.Context, key string, members []member) (read history.Op) {
	target := kbucket.PositionOf(key)
	members = slices.SortedFunc(slices.Values(members), func(a, b member) int { return target.Compare(&a.position, &b.position) })
	// The farthest peers have no copy of their own to go by.
	asked := func(try int) member { return members[len(members)-1-try%len(members)] }
	holding := history.Holding{Key: key}
	for try := range auditTries {
		trace, _ := r.roster.trace(ctx, asked(try).number, key) // a failure leaves them unseen
		holding.Copies, holding.Intruders = copies(trace, members[:min(len(members), placement.R)]), intruders(trace, target, members[0])
		if !slices.ContainsFunc(holding.Copies, func(c history.Copy) bool { return c.Unseen }) {
			break
		}
	}
	r.journal.record(func() { r.journal.history.Holdings = append(r.journal.history.Holdings, holding) })
	for try := 0; try < auditTries && !read.Answered(); try++ {
		read = r.perform(ctx, asked(try), request{verb: history.Get, key: key})
	}
	return read
}

func intruders(trace node.Trace, target kbucket.Position, closest member) (count int) {
	for _, v := range trace.Visits {
		if position := kbucket.PositionOf(string(v.Peer)); answered(v) && target.Compare(&position, &closest.position) < 0 {
			count++
		}
	}
	return count
}

func answered(v node.Visit) bool { return v.Outcome == "answered" }

func copies(trace node.Trace, holders []member) []history.Copy {
	copies := make([]history.Copy, len(holders))
	for i, m := range holders {
		at := slices.IndexFunc(trace.Visits, func(v node.Visit) bool { return v.Peer == m.info.ID && answered(v) })
		if copies[i] = (history.Copy{Peer: m.number, Unseen: at < 0}); at < 0 {
			continue
		}
		for _, version := range trace.Visits[at].Versions {
			if version.State == "live" {
				copies[i].Sequence = version.Sequence
			}
		}
	}
	return copies
}
