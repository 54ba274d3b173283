package repair

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/internal/ring"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// lead runs one round as coordinator.
func (r *Repairer) lead(ctx context.Context, status ring.Status) {
	round, hash := placement.NewRound(status.Prefix, status.Members), protocol.RosterHash(status.Members)
	for round.Again() {
		if round.Passes > 0 && !task.Sleep(ctx, placement.Settle) || protocol.RosterHash(r.Ring().Members) != hash {
			return // the change starts a round of its own
		}
		plan := round.Orders(task.Map(round.Members, protocol.MaxRing, func(c *kbucket.Contact) *protocol.Reply {
			var reply *protocol.Reply
			if r.Servers.Check(ctx, c, func(ctx context.Context) (err error) {
				reply, err = r.Ask(ctx, c, protocol.Report{RosterHash: hash})
				return err
			}) != nil {
				return nil
			}
			return reply
		}), rand.Uint64())
		for _, pulled := range task.Map(round.Members, protocol.MaxRing, func(c *kbucket.Contact) int {
			if sources := plan[round.Index(c.ID())]; len(sources) > 0 {
				return r.order(ctx, c, sources...)
			}
			return 0
		}) {
			round.Pulled(pulled)
		}
	}
	r.count(func(s *Stats) { s.Rounds, s.LastRound = s.Rounds+1, time.Now() })
}

// order asks a server to pull, and returns how many entries that has brought so
// far. A failure shows in the next round.
func (r *Repairer) order(ctx context.Context, to *kbucket.Contact, sources ...protocol.Source) int {
	reply, err := r.Ask(ctx, to, protocol.Pull{Sources: sources})
	if err != nil {
		return 0
	}
	return reply.Pulled
}
