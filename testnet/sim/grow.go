package sim

import (
	"math/rand/v2"
	"runtime"
	"slices"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
)

// joinsAtOnce is as in a testnet.
const joinsAtOnce = 16

// found starts the swarm with the peers whose tables are filled directly: at least the
// founder. That spares a large swarm its joins, which would be most of a run.
func (r *run) found() error {
	for range max(r.config.Peers-r.config.Joined, 1) {
		p := r.newPeer()
		p.caughtUp, p.refreshed, r.ready = true, true, append(r.ready, p)
	}
	slices.SortFunc(r.ready, byPosition)
	return inBatches(r, "filling tables", r.ready, func(batch []*peer) { task.Each(batch, runtime.GOMAXPROCS(0), (*peer).fillTable) })
}

// fillTable shows the table K peers drawn from each bucket's range, or all of a range
// so small that a survey or a lookup of its own position would reach them. It changes
// only p, and draws from a stream of p's own, so that tables can be filled at once.
func (p *peer) fillTable() {
	s, random := p.swarm, rand.New(rand.NewPCG(p.swarm.config.Seed, uint64(keyAt(p.position()))))
	meet := func(other *peer) (admitted bool) {
		return p.table.Seen(other.contact, kbucket.Sighting{At: s.now, RTT: s.roundTrip(p, other)})
	}
	for bit, near := 0, s.ready; len(near) > 1; bit++ {
		halves, side := near.halves(bit), p.position().Bit(bit)
		near = halves[side]
		far := halves[1-side]
		for members := 0; len(far) > 2*kbucket.K && members < kbucket.K; {
			if meet(far[random.IntN(len(far))]) {
				members++
			}
		}
		if len(far) <= 2*kbucket.K {
			for _, i := range random.Perm(len(far)) {
				meet(far[i])
				p.pace.Succeeded(s.roundTrip(p, far[i]))
			}
		}
	}
}

// grow has the other peers join, by the product's lookups.
func (r *run) grow() error {
	joined, joining := 0, r.config.Peers-len(r.ready)
	if len(r.ready) == 1 {
		r.origins = slices.Clone(r.ready)
	}
	each(make([]struct{}, joining), joinsAtOnce, func(_ int, _ struct{}, done func()) {
		r.admit(func(*peer) {
			joined++
			done()
		})
	}, func() {})
	return r.until("joining", func() bool { return joined == joining }, func() float64 { return float64(joined) / float64(joining) })
}

// admit has a new peer join.
func (r *run) admit(then func(*peer)) {
	p := r.newPeer()
	p.join(func() {
		r.ready.add(p)
		r.origins = append(r.origins, p)
		then(p)
	})
}

// preload puts keys on their holders, so that every ring has something to lose.
func (r *run) preload() error {
	r.preloaded = make([]key, r.config.Preload*r.config.Peers)
	for i := range r.preloaded {
		r.preloaded[i] = key(r.identities.Uint64())
	}
	slices.Sort(r.preloaded) // so that each store grows at its end
	return inBatches(r, "placing keys", r.preloaded, func(batch []key) {
		for _, k := range batch {
			for _, p := range r.holders(k) {
				p.keep(k)
			}
		}
	})
}
