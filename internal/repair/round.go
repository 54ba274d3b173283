package repair

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/internal/ring"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// maxPasses bounds a round. It goes on while entries move, since a sender may
// itself have lacked some, and while a member has yet to hear of the roster.
const maxPasses = 4

// lead runs one round as coordinator.
func (r *Repairer) lead(ctx context.Context, status ring.Status) {
	p, hash := placement.New(status.Prefix, status.Members...), protocol.RosterHash(status.Members)
	members := make([]int, len(p.Members))
	for i := range members {
		members[i] = i
	}
	for pass, again := 0, len(members) > 1; again && pass < maxPasses; pass++ {
		if pass > 0 && !task.Sleep(ctx, settle) || protocol.RosterHash(r.Ring().Members) != hash {
			return // the change starts a round of its own
		}
		reports := make([][]protocol.Fingerprint, len(members))
		var unsettled atomic.Bool
		task.Each(members, protocol.MaxRing, func(i int) {
			var reply *protocol.Reply
			err := r.Servers.Check(ctx, p.Members[i], func(ctx context.Context) (err error) {
				reply, err = r.Ask(ctx, p.Members[i], protocol.Report{RosterHash: hash})
				return err
			})
			if err == nil && !reply.Behind && len(reply.Fingerprints) == len(members) {
				reports[i] = reply.Fingerprints
			} else if err == nil {
				unsettled.Store(true)
			}
		})
		plan := p.Plan(reports, rand.Uint64())
		task.Each(members, protocol.MaxRing, func(i int) {
			// The first pass goes on regardless: it may have drawn a sender with nothing new.
			if len(plan[i]) > 0 && (r.order(ctx, p.Members[i], plan[i]...) > 0 || pass == 0) {
				unsettled.Store(true)
			}
		})
		again = unsettled.Load()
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
