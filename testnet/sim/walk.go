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
	widening  lookup.Widening
	wary      bool // its disjoint paths go to their ends
	budget    int
	allowance time.Duration
	seeds     []*kbucket.Contact // nil is the table's best
	self      bool               // the peer is a candidate like any other
	request   request

	// seeded, if set, is shown the first candidates before any is asked.
	seeded func(*lookup.Lookup)
	// step, if set, is told of every change, with a candidate and its reply if that is
	// an answer. It returns false to abandon the walk.
	step func(w *walk, from *lookup.Candidate, r *reply) bool
	// then is called once the walk is done, unless it was abandoned.
	then func(w *walk)
}

// finding returns the query for the K peers closest to target.
func finding(target *kbucket.Position, count *int64, then func(*walk)) query {
	return query{target: target, width: kbucket.K, request: find(target, count), then: then}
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
	p.fillFrom(0)
	w, seeds := &walk{query: q, peer: p}, q.seeds
	config := lookup.Config{Target: *q.target, Width: q.width, Widening: q.widening, Budget: q.budget, Patience: func(c *kbucket.Contact) lookup.Patience {
		return p.patience(c, q.care).Plus(q.allowance)
	}}
	if p.refreshed {
		config.Guard = lookup.GuardOf(p.table)
	}
	if seeds == nil {
		seeds, config.Reserve = lookup.Seeds(p.table, q.target, p.swarm.now), p.pace.Reserve(q.width)
	}
	if q.self {
		seeds = append(seeds, p.contact)
	}
	if w.Lookup = lookup.New(config, seeds); q.seeds == nil && len(seeds) > 0 {
		w.Open(lookup.Outlook{
			SwarmSize: p.table.SwarmSize(), Majority: q.majority, Delay: p.delay, Wary: q.wary,
			Roots: func() []*kbucket.Contact { return p.table.Closest(q.target, lookup.Paths) },
		})
	}
	if q.seeded != nil {
		q.seeded(w.Lookup)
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
	if parts, maxBits, due := w.Survey(); due {
		p.after(0, func() { w.scout(parts, maxBits, lookup.ScoutsPerSurvey, nil) })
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

// scout searches the parts of a dense region, and then what that has left unseen, with
// at most so many lookups.
func (w *walk) scout(parts []kbucket.Prefix, maxBits, scouts int, found []*kbucket.Contact) {
	if parts = parts[:min(len(parts), scouts)]; len(parts) == 0 {
		if !w.over {
			w.Surveyed(found)
			w.changed(nil, nil)
		}
		return
	}
	var unseen []kbucket.Prefix
	each(parts, len(parts), func(_ int, part kbucket.Prefix, done func()) {
		q := finding(w.peer.swarm.somewhereIn(part), w.request.count, func(scout *walk) {
			found, unseen = append(found, scout.Within(part)...), append(unseen, scout.Unseen(part, maxBits)...)
			done()
		})
		q.width, q.wary, q.budget = lookup.ScoutWidth, true, lookup.ScoutBudget
		w.peer.walk(q)
	}, func() { w.scout(unseen, maxBits, scouts-len(parts), found) })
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

func hasAnswered(c *lookup.Candidate) bool { return c.State == lookup.Answered }

// answered returns the front's peers that have answered, nearest first.
func (w *walk) answered() (contacts []*kbucket.Contact) {
	for _, c := range w.Front() {
		if hasAnswered(c) {
			contacts = append(contacts, c.Contact)
		}
	}
	return contacts
}

// hops returns how far away the closest peer of the front is, of those that have answered.
func (w *walk) hops() int {
	front := w.Front()
	return front[slices.IndexFunc(front, hasAnswered)].Hop
}

// alone reports whether no other peer of the front has answered.
func (w *walk) alone() bool {
	answered := w.answered()
	return len(answered) == 0 || len(answered) == 1 && answered[0] == w.peer.contact
}
