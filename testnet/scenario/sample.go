package scenario

import (
	"context"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
)

const (
	// A run has up to mostSamples samples, at least sampleGap apart.
	mostSamples = 240
	sampleGap   = time.Second
	// looksAtOnce keeps the looking from being a load of its own.
	looksAtOnce = 4
	// lookWait passes over a peer that hangs.
	lookWait = 10 * time.Second
)

// Sample is a look at the peers that are running.
type Sample struct {
	At    time.Duration `json:"at_ns"`
	Peers []PeerSample  `json:"peers"`
}

// PeerSample is a look at one of them.
type PeerSample struct {
	Peer int `json:"peer"`
	Life int `json:"life"`
	// Led says that it follows a coordinator that is alive.
	Led bool `json:"led"`
	// Usage is measured only on processes. Memory, which is the resident size, and
	// Disk are in bytes.
	Usage map[Resource]int64 `json:"usage,omitempty"`
}

// step is the time between two samples.
func (s *Scenario) step() time.Duration {
	return max(sampleGap, ((s.Duration + s.Settle) / mostSamples).Round(time.Second))
}

// watch samples until the audit is due. It skips those for which it is too late.
func (r *run) watch(ctx context.Context) {
	for at := time.Duration(0); at <= r.Duration+r.Settle && r.until(ctx, at); at = r.journal.now().Truncate(r.step()) + r.step() {
		r.roster.noteCrashes()
		sample := r.sample(ctx)
		progress := Progress{At: at, Peers: len(sample.Peers)}
		r.journal.record(func() {
			r.journal.samples, progress.Operations = append(r.journal.samples, sample), len(r.journal.history.Ops)
		})
		if progress.Stage = Working; at >= r.Duration {
			progress.Stage = Settling
		}
		r.config.Progress(progress)
	}
}

func (r *run) sample(ctx context.Context) Sample {
	at, members := r.journal.now(), r.roster.in(running)
	rings, alive := r.rings(ctx, members), r.roster.in(running, starting)
	return Sample{at, task.Map(members, looksAtOnce, func(m member) PeerSample {
		ctx, cancel := context.WithTimeout(ctx, lookWait)
		defer cancel()
		coordinator := rings[m.info.ID].Coordinator
		led := coordinator != "" && slices.ContainsFunc(alive, func(m member) bool { return m.info.ID == coordinator })
		return PeerSample{m.number, m.life, led, r.roster.usage(ctx, m.number)}
	})}
}

// rings has an empty one for a peer that does not answer.
func (r *run) rings(ctx context.Context, members []member) map[peer.ID]node.Ring {
	rings := map[peer.ID]node.Ring{}
	for i, ring := range task.Map(members, looksAtOnce, func(m member) node.Ring {
		ctx, cancel := context.WithTimeout(ctx, lookWait)
		defer cancel()
		ring, _ := r.roster.ring(ctx, m.number)
		return ring
	}) {
		rings[members[i].info.ID] = ring
	}
	return rings
}
