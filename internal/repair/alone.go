package repair

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// busyWait is how long a server that catches up bears with overloaded neighbours.
const busyWait = 30 * time.Second

var errNeighboursBusy = errors.New("this server cannot compare its entries with its neighbours, which are overloaded")

// CatchUp fetches what the neighbours that can be reached hold of this server's
// ranges. If it has entries of its own, it then has them do the same.
func (r *Repairer) CatchUp(ctx context.Context) error {
	had := r.Store.Bytes() > 0
	err := r.repairAlone(ctx, true)
	for start := time.Now(); errors.Is(err, errNeighboursBusy) && time.Since(start) < busyWait && task.Sleep(ctx, time.Second); {
		err = r.repairAlone(ctx, true)
	}
	if err != nil {
		return err
	}
	r.caughtUp.Store(true)
	if r.Start(); had {
		if run := r.running.Load(); run != nil {
			run.tasks.Go(func(ctx context.Context) { r.offer(ctx, true) })
		}
	}
	return nil
}

// repairAlone compares with each partner what both should hold, or, widely, with the
// former holders all that we should.
func (r *Repairer) repairAlone(ctx context.Context, widely bool) error {
	p := r.placement()
	self := p.Index(r.Self().ID())
	sources := p.Partners(self)
	if widely {
		sources = p.FormerHolders(self, r.Servers.Closest(r.Servers.Position(), kbucket.K, ""))
	}
	busy := 0
	// All are asked at once, so that the dead cost one wait between them.
	for _, s := range task.Map(sources, protocol.MaxRing, func(s protocol.Source) protocol.Source {
		return protocol.Source{From: s.From, Ranges: r.differing(ctx, s)}
	}) {
		// It may have died meanwhile, and a pull would wait out a dial to find that out.
		s.Ranges = r.differing(ctx, s)
		_, err := r.pull(ctx, s, func(key *kbucket.Position) bool { return p.Holds(self, key) })
		if errors.Is(err, task.ErrBusy) {
			busy++
		}
		r.logged(ctx, err) // the other partners hold the same entries
	}
	r.count(func(s *Stats) { s.AloneRounds, s.LastRound = s.AloneRounds+1, time.Now() })
	if busy > 0 && 2*busy >= len(sources) && ctx.Err() == nil {
		return errNeighboursBusy
	}
	return ctx.Err()
}

// offer has every server that holds part of our ranges pull what it lacks of
// them. If we are not staying, those are the holders once we are gone.
func (r *Repairer) offer(ctx context.Context, staying bool) {
	if sum, err := r.Store.Fingerprints(kbucket.Prefix{}); err != nil || sum[0].Count == 0 {
		return
	}
	p := r.placement()
	if !staying {
		others := r.Servers.Alive()
		region := p.Region
		for first := region.First(); region.Len() > 0 && len(placement.Inside(region, others...)) < placement.R; {
			region = first.Prefix(region.Len() - 1) // the ring merges as we go
		}
		p = placement.New(region, others...)
	}
	task.Each(p.Members, protocol.MaxRing, func(c *kbucket.Contact) {
		i := p.Index(c.ID())
		ranges := p.Shared(i, i)
		sums, _ := r.Store.Fingerprints(ranges...)
		if c.ID() != r.Self().ID() && slices.ContainsFunc(sums, func(f protocol.Fingerprint) bool { return f.Count > 0 }) && r.answers(ctx, c) {
			r.order(ctx, c, protocol.Source{From: r.Self(), Ranges: ranges})
		}
	})
}

// answers keeps a dead neighbour from using up a hand-over's whole wait.
func (r *Repairer) answers(ctx context.Context, c *kbucket.Contact) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*r.Servers.Patience(c, lookup.Quick).GiveUp)
	defer cancel()
	_, err := r.Ask(ctx, c, protocol.Compare{})
	return err == nil
}
