package sim

import (
	"math"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/placement"
)

const (
	// A server keeps a connection to so many of its nearest. One to a crashed peer
	// times out quicIdle after the next keep-alive.
	anchors             = 2 * placement.R
	quicIdle, keepAlive = 30 * time.Second, 15 * time.Second
	// watchEvery is the precision of the times to recover.
	watchEvery = 100 * time.Millisecond
)

// crash ends a peer without a word. The caller takes it out of the census.
func (r *run) crash(p *peer) {
	nearest := p.closest(p.position(), p)
	for _, c := range nearest[:min(len(nearest), anchors)] {
		neighbour := r.peerOf(c)
		neighbour.after(quicIdle+time.Duration(r.draws.Int64N(int64(keepAlive))), func() { neighbour.vanished(p.contact) })
	}
	for _, k := range p.store {
		r.copies[k]--
	}
	r.waiting -= p.waiting
	r.report.Crashed++
	p.process = nil
}

// strike crashes the configured share of the peers at once, and times the recovery.
func (r *run) strike() {
	victims := r.faults.Perm(len(r.ready))[:min(int(math.Round(r.config.Crash*float64(len(r.ready)))), len(r.ready)-1)]
	if r.config.Crash == 0 {
		return
	}
	var hit []key
	for _, i := range victims {
		hit = append(hit, r.ready[i].store...)
		r.crash(r.ready[i])
	}
	r.ready = slices.DeleteFunc(r.ready, func(p *peer) bool { return !p.alive() })
	slices.Sort(hit)
	watch(r.swarm, slices.Compact(hit), func(k key) bool { return r.copies[k] == 0 || r.placed(k) }, &r.report.Keys.RepairSeconds)
	if r.config.Repair == Rings {
		watch(r.swarm, slices.Clone(r.ready), func(p *peer) bool { return !p.alive() || p.led() }, &r.report.Rings.FailoverSeconds)
	}
}

// watch sets seconds to how long it took until each item had been seen to be well.
func watch[T any](s *swarm, items []T, well func(T) bool, seconds **float64) {
	start := s.elapsed
	var look func()
	look = func() {
		if i := slices.IndexFunc(items, func(item T) bool { return !well(item) }); i >= 0 {
			items = items[i:]
			s.after(watchEvery, nil, look)
		} else {
			*seconds = new((s.elapsed - start).Seconds())
		}
	}
	look()
}

// churn replaces peers until the given time. Lifetimes are exponential, so the next to
// crash is any of them.
func (r *run) churn(until time.Duration) {
	wait := r.faults.ExpFloat64() * float64(r.config.Uptime) / math.Ln2 / float64(len(r.ready))
	if r.config.Uptime == 0 || wait >= float64(until-r.elapsed) {
		return
	}
	r.after(time.Duration(wait), nil, func() {
		if len(r.ready) > 1 { // a newcomer needs somebody to join through
			victim := r.ready[r.faults.IntN(len(r.ready))]
			r.crash(victim)
			r.ready.remove(victim)
			r.admit(func(p *peer) {
				p.serve()
				p.startRepair()
			})
		}
		r.churn(until)
	})
}

// placed reports whether a key is on all of its holders.
func (s *swarm) placed(k key) bool {
	return !slices.ContainsFunc(s.holders(k), func(p *peer) bool { return !p.store.has(k) })
}

// led reports whether the peer follows a coordinator that is alive, and still leads.
func (p *peer) led() bool {
	c := p.coordinator()
	return c != nil && c.alive() && c.coordinator() == c
}
