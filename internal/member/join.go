package member

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/replica"
	"github.com/ringkad/ringkad/kbucket"
)

// A node that cannot join tries again after firstRetry, then at doubling
// intervals up to lastRetry.
const firstRetry, lastRetry = time.Second, 30 * time.Second

// upkeep is the state of the one goroutine that joins and refreshes.
type upkeep struct {
	*Member
	joined    time.Time // the last attempt that succeeded
	announced time.Time // at the meeting point
	renewing  bool
	sweeping  bool
}

func (m *Member) keepJoined(ctx context.Context) {
	u := &upkeep{Member: m}
	for retry := firstRetry; ctx.Err() == nil; {
		err := u.join(ctx)
		if err == nil {
			retry = firstRetry
			u.rest(ctx)
			continue
		}
		if ctx.Err() == nil && retry == firstRetry {
			m.config.Log.Warn("cannot reach the swarm, and will keep trying", "error", err)
		}
		u.joined = time.Time{}
		m.Entries.Repair.FallBehind()
		m.readiness.set(joinState{settled: true, lonely: true, err: err})
		m.rejoin.Wait(ctx, retry)
		retry = min(2*retry, lastRetry)
	}
}

// rest probes contacts until it is time to join again.
func (u *upkeep) rest(ctx context.Context) {
	next := time.Now().Add(kbucket.RefreshPause(rand.Float64()))
	for time.Now().Before(next) {
		select {
		case <-ctx.Done():
			return
		case <-u.rejoin:
			return
		case <-time.After(kbucket.ProbeEvery):
			if u.CutOff() {
				return
			}
			// One that is back may be the way to the other side of a partition.
			if regained := u.DHT.Peers.Probe(ctx); u.Entries.Servers.Probe(ctx) || regained {
				return
			}
		}
	}
}

// join fills both tables and catches up. It is also the periodic refresh.
func (u *upkeep) join(ctx context.Context) error {
	peers, servers := u.DHT.Peers, u.Entries.Servers
	started, first := time.Now(), u.joined.IsZero() || u.CutOff()
	since := started.Add(-kbucket.RefreshInterval)
	if first {
		u.Entries.Repair.FallBehind()
		since = started.Add(-1)
	}
	if first || peers.Len() == 0 {
		if err := u.reconnect(ctx); err != nil {
			return err
		}
	}
	if _, err := peers.Refresh(ctx, since); err != nil {
		return err
	}
	u.meet(ctx)
	neighbours, err := servers.Refresh(ctx, since)
	if err == nil {
		err = u.Entries.Judge(ctx, neighbours)
	}
	if err != nil && !errors.Is(err, replica.ErrNoServers) {
		return err
	}
	peers.SetCutOff(false)
	if first {
		u.readiness.set(joinState{settled: true})
	}
	if repair := u.Entries.Repair; !u.serving.Load() {
		repair.Stop(false)
	} else if !repair.CaughtUp() {
		if err := repair.CatchUp(ctx); err != nil {
			return err
		}
	}
	if err := u.sweep(ctx); err != nil {
		return err
	}
	if first {
		u.saveLogged()
	}
	u.joined = started
	u.readiness.set(joinState{settled: true, ready: true, lonely: peers.Len() == 0})
	if neighbours == 0 && servers.Len() > 0 {
		u.Rejoin() // the first of them arrived just now
	}
	if !u.renewing {
		u.renewing = true
		u.tasks.Go(u.Entries.Renew)
		u.tasks.Go(u.DHT.Reannounce)
	}
	return nil
}

// sweep learns of the whole swarm, if the node is to keep it and has not begun to.
func (u *upkeep) sweep(ctx context.Context) error {
	if !u.config.WholeSwarm || u.sweeping {
		return nil
	}
	for _, table := range []*overlay.Overlay{u.DHT.Peers, u.Entries.Servers} {
		lookups, err := table.Sweep(ctx)
		if err != nil {
			return err
		}
		u.tasks.Go(func(ctx context.Context) { table.KeepSwept(ctx, lookups) })
	}
	u.sweeping = true
	return nil
}

// reconnect calls the bootstrap peers and saved contacts. Only the standard
// protocol must answer: the swarm may have no other ringkad server.
func (u *upkeep) reconnect(ctx context.Context) error {
	var calls sync.WaitGroup
	defer calls.Wait()
	calls.Go(func() { _ = u.Entries.Servers.Revive(ctx) })
	return u.DHT.Verdict(ctx, u.DHT.Peers.Revive(ctx))
}
