package sim

import (
	"runtime"
	"slices"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
)

// joinsAtOnce is as in a testnet.
const joinsAtOnce = 16

// found starts the swarm with its founders, at least one, whose tables are filled
// directly. That spares a large swarm its joins, which would be most of a run.
func (r *run) found() error {
	for range max(r.config.Peers-r.config.joined(), 1) {
		p := r.newPeer()
		p.caughtUp, p.refreshed, r.ready = true, true, append(r.ready, p)
	}
	slices.SortFunc(r.ready, byPosition)
	r.chart(kbucket.Prefix{}, slices.Clone(r.ready))
	return inBatches(r, "filling tables", r.ready, func(batch []*peer) { task.Each(batch, runtime.GOMAXPROCS(0), (*peer).fillNear) })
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
