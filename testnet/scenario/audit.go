package scenario

import (
	"context"
	"maps"
	"slices"
	"time"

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
	// tracePause lets a holder get over a stall, since a trace leaves slow peers behind.
	tracePause = 2 * time.Second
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
	for _, m := range members[:min(len(members), placement.R)] {
		holding.Copies = append(holding.Copies, history.Copy{Peer: m.number, Unseen: true})
	}
	unseen := func(c history.Copy) bool { return c.Unseen }
	for try := 0; try < auditTries && slices.ContainsFunc(holding.Copies, unseen) && task.Sleep(ctx, time.Duration(try)*tracePause); try++ {
		trace, _ := r.roster.trace(ctx, asked(try).number, key) // a failure leaves them unseen
		holding.Intruders = max(holding.Intruders, intruders(trace, target, members[0]))
		for i, c := range holding.Copies {
			if c.Unseen {
				holding.Copies[i] = copyAt(members[i], trace)
			}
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

func copyAt(holder member, trace node.Trace) history.Copy {
	at := slices.IndexFunc(trace.Visits, func(v node.Visit) bool { return v.Peer == holder.info.ID && answered(v) })
	if at < 0 {
		return history.Copy{Peer: holder.number, Unseen: true}
	}
	held := history.Copy{Peer: holder.number}
	for _, version := range trace.Visits[at].Versions {
		if version.State == "live" {
			held.Sequence = version.Sequence
		}
	}
	return held
}
