package sim

import (
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/kbucket"
)

// query describes a walk, as overlay.Query does.
type query struct {
	target    *kbucket.Position
	width     int
	care      lookup.Care
	majority  bool
	allowance time.Duration
	seeds     []*kbucket.Contact // nil is the table's best
	self      bool               // the peer is a candidate like any other
	request   request

	// step, if set, is told of every change, with a candidate and its reply if that is
	// an answer. It returns false to abandon the walk.
	step func(w *walk, from *lookup.Candidate, r *reply) bool
	// then is called once the walk is done, unless it was abandoned.
	then func(w *walk)
}

// walk drives one lookup.
type walk struct {
	*lookup.Lookup
	query
	peer   *peer
	over   bool
	wakeAt time.Time // of the earliest timer; zero for none
}

func (p *peer) walk(q query) {
	w, seeds := &walk{query: q, peer: p}, q.seeds
	config := lookup.Config{Target: *q.target, Width: q.width, Patience: func(c *kbucket.Contact) lookup.Patience {
		return p.patience(c, q.care).Plus(q.allowance)
	}}
	if seeds == nil {
		seeds, config.Reserve = lookup.Seeds(p.table, q.target, p.swarm.now), p.pace.Reserve(q.width)
	}
	if q.self {
		seeds = append(seeds, p.contact)
	}
	if w.Lookup = lookup.New(config, seeds); q.seeds == nil && len(seeds) > 0 {
		w.Open(lookup.Outlook{SwarmSize: p.table.SwarmSize(), Majority: q.majority, Delay: p.delay})
	}
	w.advance()
}

func (p *peer) delay(c *kbucket.Contact) time.Duration {
	if c == p.contact {
		return lookup.OwnDelay(p.pace.Median())
	}
	return lookup.Delay(p.table.Standing(c.Position()), p.pace.Median(), true)
}

// advance sends what is due, and then ends the walk or sets its timer.
func (w *walk) advance() {
	p, now := w.peer, w.peer.swarm.now
	for _, c := range w.Next(now) {
		w.ask(c)
	}
	if w.Done() {
		if w.over = true; w.width >= kbucket.K && w.seeds == nil {
			p.table.Looked(w.target, now)
		}
		w.then(w)
	} else if at := w.Wake(); !at.IsZero() && (w.wakeAt.IsZero() || at.Before(w.wakeAt)) {
		w.wakeAt = at
		p.after(at.Sub(now), func() {
			if !w.over && w.wakeAt.Equal(at) {
				w.wakeAt = time.Time{}
				w.changed(nil, nil)
			}
		})
	}
}

func (w *walk) ask(c *lookup.Candidate) {
	var answer *reply
	var around []*kbucket.Contact
	p, out := w.peer, 1
	arrived := func() {
		if out--; out == 0 {
			w.take(c, answer, around)
		}
	}
	p.call(c.Contact, w.request, func(r *reply) {
		answer = r
		arrived()
	}).measured = true
	if c.Fringe && w.seeds == nil && c.Contact != p.contact {
		out++
		p.call(c.Contact, find(c.Contact.Position(), w.request.count), func(r *reply) {
			if r != nil {
				around = r.Closer
			}
			arrived()
		}).beside = true
	}
}

// take applies the outcome of a request. The table learns from it even if the walk is over.
func (w *walk) take(c *lookup.Candidate, r *reply, around []*kbucket.Contact) {
	if r != nil {
		w.peer.heard(r.Closer)
		w.peer.heard(around)
	}
	switch now, first := w.peer.swarm.now, c.State != lookup.Answered; {
	case w.over:
	case r == nil:
		w.Fail(c, now)
		w.changed(nil, nil)
	default:
		if w.Answer(c, r.Closer, around, now); !first {
			c, r = nil, nil
		}
		w.changed(c, r)
	}
}

func (w *walk) changed(from *lookup.Candidate, r *reply) {
	for _, c := range w.Expire(w.peer.swarm.now) {
		w.peer.failed(c.Contact)
	}
	if w.over = w.step != nil && !w.step(w, from, r); !w.over {
		w.advance()
	}
}

// answered returns the front's peers that have answered, nearest first.
func (w *walk) answered() (contacts []*kbucket.Contact) {
	for _, c := range w.Front() {
		if c.State == lookup.Answered {
			contacts = append(contacts, c.Contact)
		}
	}
	return contacts
}

// hops returns how far away the closest peer of the front is, of those that have answered.
func (w *walk) hops() int {
	front := w.Front()
	return front[slices.IndexFunc(front, func(c *lookup.Candidate) bool { return c.State == lookup.Answered })].Hop
}

// alone reports whether no other peer of the front has answered.
func (w *walk) alone() bool {
	answered := w.answered()
	return len(answered) == 0 || len(answered) == 1 && answered[0] == w.peer.contact
}
