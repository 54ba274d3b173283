package sim

import (
	"slices"
	"time"

	"github.com/ringkad/ringkad/kbucket"
)

const (
	// bootstrapPeers is how many a newcomer is given, as in a testnet.
	bootstrapPeers = 3
	joinRetry      = time.Second
)

// join has a newcomer greet some peers, fill its table and catch up.
func (p *peer) join(then func()) {
	s, started := p.swarm, p.swarm.now
	var through []*kbucket.Contact
	for range bootstrapPeers {
		through = append(through, s.anyReady().contact)
	}
	greeted := false
	each(through, len(through), func(_ int, c *kbucket.Contact, done func()) {
		p.call(c, find(p.position(), &s.requests.Joins), func(r *reply) {
			if r != nil {
				p.heard(r.Closer)
			}
			if r != nil && !greeted {
				greeted = true
				p.refresh(started.Add(-1), &s.requests.Joins, func() { p.catchUp(then) })
			}
			done()
		})
	}, func() {
		if !greeted {
			p.after(joinRetry, func() { p.join(then) })
		}
	})
}

// refresh looks up the peer's own position, and then one in every bucket that has not
// been refreshed since the given time. It does all that twice: a real node has a table
// for each protocol, and each hears what the other does.
func (p *peer) refresh(since time.Time, count *int64, then func()) {
	look := func(target *kbucket.Position, then func()) {
		q := finding(target, count, func(w *walk) {
			p.table.Sample(target, w.answered(), p.swarm.now)
			then()
		})
		q.wary = true
		p.walk(q)
	}
	const tables = 2
	var due []int
	each(make([]struct{}, tables), 1, func(table int, _ struct{}, done func()) {
		look(p.position(), func() {
			if table == 0 {
				due = p.table.Unrefreshed(since)
			}
			each(due, kbucket.RefreshesAtOnce, func(_, bucket int, done func()) { look(p.swarm.somewhereIn(p.bucketRange(bucket)), done) }, done)
		})
	}, func() {
		p.refreshed = true
		then()
	})
}

// serve has a ready server enter its ring, and keep up its table.
func (p *peer) serve() {
	if p.swarm.config.Repair == Rings {
		p.takeSeat()
	}
	p.rest()
}

// rest probes contacts until it is time to refresh the table again.
func (p *peer) rest() {
	s := p.swarm
	next := s.now.Add(kbucket.RefreshPause(s.draws.Float64()))
	var tick func()
	tick = func() {
		p.sessions = slices.DeleteFunc(p.sessions, func(open session) bool { return open.until <= s.elapsed })
		p.probe(func(regained bool) {
			if !regained && s.now.Before(next) {
				p.after(kbucket.ProbeEvery, tick)
			} else {
				p.refresh(s.now.Add(-kbucket.RefreshInterval), &s.requests.Upkeep, p.rest)
			}
		})
	}
	p.after(kbucket.ProbeEvery, tick)
}

// probe checks the contacts that are due for it, and tells whether one that was lost is back.
func (p *peer) probe(then func(regained bool)) {
	p.table.Forget(p.swarm.now)
	regained := false
	each(p.table.DueForProbe(p.swarm.now), kbucket.ProbesAtOnce, func(_ int, c *kbucket.Contact, done func()) {
		lost := p.table.Standing(c.Position()).Suspect
		p.call(c, ping(&p.swarm.requests.Upkeep), func(r *reply) {
			regained = regained || lost && r != nil
			done()
		})
	}, func() { then(regained) })
}
