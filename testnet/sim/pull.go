package sim

import (
	"slices"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

func (p *peer) comparison(ranges []kbucket.Prefix) request {
	return request{call: protocol.Compare{}, count: &p.swarm.requests.Repair, serve: func(x *exchange) {
		x.reply.Fingerprints, _ = x.to.store.fingerprints(ranges...)
	}}
}

// differing returns the ranges in which the reply to a comparison shows keys, and not
// just ours. Without a reply there are none.
func (p *peer) differing(ranges []kbucket.Prefix, r *reply) (differing []kbucket.Prefix) {
	if r == nil {
		return nil
	}
	ours, _ := p.store.fingerprints(ranges...)
	for i, theirs := range r.Fingerprints {
		if theirs.Count > 0 && theirs != ours[i] {
			differing = append(differing, ranges[i])
		}
	}
	return differing
}

// pull fetches the wanted keys that a source has and the peer lacks, and tells how
// many there were. Pulls take turns, so that nothing is fetched twice.
func (p *peer) pull(s protocol.Source, wanted func(*kbucket.Position) bool, then func(pulled int)) {
	if len(s.Ranges) == 0 {
		then(0)
		return
	}
	p.pulls = append(p.pulls, func() {
		p.transfer(s, wanted, func(pulled int) {
			if p.pulls = p.pulls[1:]; len(p.pulls) > 0 {
				p.pulls[0]()
			}
			then(pulled)
		})
	})
	if len(p.pulls) == 1 {
		p.pulls[0]()
	}
}

// transfer models a pull as one comparison, a list of each range that differs, and one
// fetch. That is what the product sends while a range has a few dozen entries.
func (p *peer) transfer(s protocol.Source, wanted func(*kbucket.Position) bool, then func(pulled int)) {
	var lacking []key
	failed := false
	p.call(s.From, p.comparison(s.Ranges), func(r *reply) {
		each(p.differing(s.Ranges, r), 1, func(_ int, listed kbucket.Prefix, done func()) {
			if failed {
				done()
				return
			}
			p.call(s.From, request{call: protocol.List{}, count: &p.swarm.requests.Repair, serve: func(x *exchange) {
				x.reply.keys = slices.Clone(x.to.store.within(listed))
			}}, func(r *reply) {
				if failed = r == nil; failed {
					lacking = nil
				} else {
					lacking = append(lacking, slices.DeleteFunc(r.keys, func(k key) bool { return p.store.has(k) || !wanted(k.position()) })...)
				}
				done()
			})
		}, func() { p.fetch(s.From, lacking, then) })
	})
}

func (p *peer) fetch(from *kbucket.Contact, keys []key, then func(pulled int)) {
	if len(keys) == 0 {
		then(0)
		return
	}
	p.call(from, holding(protocol.Fetch{}, keys, &p.swarm.requests.Repair), func(r *reply) {
		if r == nil {
			r = &reply{}
		}
		for _, k := range r.keys {
			p.keep(k)
		}
		p.swarm.transfers += len(r.keys)
		then(len(r.keys))
	})
}

// holding returns a request for those of some keys that the receiver has.
func holding(call protocol.Call, keys []key, count *int64) request {
	return request{call: call, count: count, serve: func(x *exchange) {
		x.reply.keys = slices.DeleteFunc(slices.Clone(keys), func(k key) bool { return !x.to.store.has(k) })
	}}
}
