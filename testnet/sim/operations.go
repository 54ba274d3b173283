package sim

import (
	"slices"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// operation is a lookup, a write or a read of a key. It counts its requests, and ends
// by calling then with whether it succeeded, and the walk that found the key's peers.
type operation func(p *peer, k key, count *int64, then func(w *walk, ok bool))

// lookUp is what "peer trace" does. It succeeds if it finds the closest live peer.
func lookUp(p *peer, k key, count *int64, then func(*walk, bool)) {
	q := newReading(k, count).query(kbucket.K, lookup.Quick, func(*walk) bool { return true })
	q.then = func(w *walk) {
		found := w.answered()
		// One that is still joining may be found or not.
		then(w, len(found) > 0 && q.target.Compare(found[0].Position(), p.swarm.holders(k)[0].position()) <= 0)
	}
	p.walk(q)
}

// reading is what the holders of a key have answered.
type reading struct {
	key     key
	count   *int64
	replies map[*lookup.Candidate]*reply
	having  int // of those, how many have the key
}

func newReading(k key, count *int64) *reading {
	return &reading{key: k, count: count, replies: map[*lookup.Candidate]*reply{}}
}

// query returns a walk that goes on while more says so. It lacks its then.
func (rd *reading) query(width int, care lookup.Care, more func(*walk) bool) query {
	target, read := rd.key.position(), holding(protocol.Read{}, []key{rd.key}, rd.count)
	serve := read.serve
	var known []uint64
	read.serve = func(x *exchange) {
		x.reply.Closer = lookup.Unknown(x.to.closest(target, x.from), known)
		serve(x)
	}
	return query{
		target: target, width: width, care: care, widening: lookup.Surveying, majority: width == placement.R, self: true, request: read,
		seeded: func(l *lookup.Lookup) { known = l.Known() },
		step: func(w *walk, from *lookup.Candidate, r *reply) bool {
			if from != nil {
				if rd.replies[from], rd.having = r, rd.having+len(r.keys); r.Behind {
					w.Widen()
				}
			}
			return more(w)
		},
	}
}

func (rd *reading) quorate(w *walk) bool {
	return placement.ReadQuorum(w.Front(), func(c *lookup.Candidate) bool { return rd.replies[c] != nil && rd.replies[c].Behind }) &&
		w.Trusted() && !w.alone()
}

// read succeeds once a quorum has answered and one holder has the key. It then hears
// the others out, and sends the key to those that lack it.
func read(p *peer, k key, count *int64, then func(*walk, bool)) {
	rd, returned := newReading(k, count), false
	q := rd.query(placement.R, lookup.Thorough, func(w *walk) bool {
		if returned || rd.having == 0 || !rd.quorate(w) {
			return true
		}
		returned = true
		then(w, true)
		return !w.Holding() || rd.having < len(rd.replies)
	})
	q.then = func(w *walk) {
		if !returned {
			then(w, false)
			return
		}
		for _, c := range placement.Owed(w.Lookup) {
			if len(rd.replies[c].keys) == 0 && p.swarm.config.Repair != Off {
				p.call(c.Contact, storing(k, count), func(*reply) {})
			}
		}
	}
	p.walk(q)
}

// write reads a quorum, for the version that it would succeed, and then stores the key.
func write(p *peer, k key, count *int64, then func(*walk, bool)) {
	rd := newReading(k, count)
	q := rd.query(placement.R, lookup.Thorough, func(found *walk) bool {
		if !rd.quorate(found) {
			return true
		}
		var seeds []*kbucket.Contact
		for _, c := range slices.DeleteFunc(slices.Clone(found.Candidates()), (*lookup.Candidate).GivenUp) {
			seeds = append(seeds, c.Contact)
		}
		p.spread(k, seeds, count, func(stored bool) { then(found, stored) })
		return false
	})
	q.then = func(w *walk) { then(w, false) }
	p.walk(q)
}

// spread stores a key on the closest of seeds. It tells as soon as a majority has it,
// and goes on until all have.
func (p *peer) spread(k key, seeds []*kbucket.Contact, count *int64, then func(stored bool)) {
	returned := false
	p.walk(query{
		target: k.position(), width: placement.R, care: lookup.Exact, widening: lookup.Wide, seeds: seeds, request: storing(k, count),
		step: func(w *walk, _ *lookup.Candidate, _ *reply) bool {
			if !returned && placement.WriteQuorum(w.Lookup, hasAnswered) && w.Trusted() && !w.alone() {
				returned = true
				p.swarm.written = append(p.swarm.written, k)
				then(true)
			}
			return true
		},
		then: func(*walk) {
			if !returned {
				then(false)
			}
		},
	})
}

func storing(k key, count *int64) request {
	return request{call: protocol.Write{}, count: count, serve: func(x *exchange) { x.to.keep(k) }}
}
