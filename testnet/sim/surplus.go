package sim

import (
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// shed ends a round: it passes on the keys that are not the peer's to hold, and drops
// those that closer holders have confirmed for long enough.
func (r *repairer) shed() {
	p := r.peer
	mine, self := p.placement()
	before := r.confirmed
	r.confirmed = nil // forgets the copies that are ours again
	var due []key
	for _, k := range p.store {
		if mine.Holds(self, k.position()) {
			continue
		}
		since, waiting := before[k]
		if waiting {
			r.confirm(k, since)
		}
		if !waiting || p.swarm.now.Sub(since) >= placement.KeepSurplus {
			due = append(due, k)
		}
	}
	r.settle(mine, due)
}

func (r *repairer) confirm(k key, since time.Time) {
	if r.confirmed == nil {
		r.confirmed = map[key]time.Time{}
	}
	r.confirmed[k] = since
}

// settle deals with surplus copies, region by region. Outside the peer's own ring it
// takes a lookup to find their holders.
func (r *repairer) settle(mine *placement.Placement, keys []key) {
	if len(keys) == 0 {
		r.rest()
		return
	}
	p, first := r.peer, keys[0].position()
	within := func(placed *placement.Placement) {
		n := 1 // the keys are in order, so a region's are together
		for n < len(keys) && placed.Region.Contains(keys[n].position()) {
			n++
		}
		p.confirmations(placed, keys[:n], func(counts map[key]int) {
			r.decide(placed, keys[:n], counts)
			r.settle(mine, keys[n:])
		})
	}
	if mine.Region.Contains(first) {
		within(mine)
	} else {
		p.walk(finding(first, &p.swarm.requests.Repair, func(w *walk) { within(placement.Around(first, w.answered())) }))
	}
}

// confirmations counts, for each key, the holders that relieve the peer and have it.
// One that lacks some is told to pull them.
func (p *peer) confirmations(placed *placement.Placement, keys []key, then func(counts map[key]int)) {
	counts := map[key]int{}
	each(placed.Members, protocol.MaxRing, func(i int, c *kbucket.Contact, done func()) {
		theirs := slices.DeleteFunc(slices.Clone(keys), func(k key) bool { return !placed.Relieves(i, p.position(), k.position()) })
		if len(theirs) == 0 {
			done()
			return
		}
		have := holding(protocol.Have{}, theirs, &p.swarm.requests.Repair)
		count := func(r *reply) {
			for j := 0; r != nil && j < len(r.keys); j++ {
				counts[r.keys[j]]++
			}
			done()
		}
		p.call(c, have, func(r *reply) {
			if r == nil || r.Behind || len(r.keys) == len(theirs) {
				count(r)
				return
			}
			p.order(c, []protocol.Source{{From: p.contact, Ranges: placed.Shared(i, i)}}, func(pulled int) {
				if pulled > 0 {
					p.call(c, have, count)
				} else {
					count(r)
				}
			})
		})
	}, func() { then(counts) })
}

func (r *repairer) decide(placed *placement.Placement, keys []key, counts map[key]int) {
	r.peer.fillFrom(0)
	p, guard := r.peer, lookup.WaryGuardOf(r.peer.table)
	for _, k := range keys {
		doubted := guard.Doubts(k.position(), placed.Holders(k.position()), (*kbucket.Contact).Subnet, func() []*kbucket.Contact {
			return p.table.Seeds(k.position(), kbucket.K, p.swarm.now)
		})
		_, waited := r.confirmed[k]
		delete(r.confirmed, k)
		switch placement.Judge(counts[k], waited, doubted) {
		case placement.Drop:
			p.drop(k)
		case placement.Wait:
			r.confirm(k, p.swarm.now)
		case placement.Keep:
		}
	}
}
