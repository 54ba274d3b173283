package sim

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
)

// nearRange is the size of a bucket's range up to which a founder knows all in it, as
// it would from surveys and lookups of its own position. Of a larger one it knows K.
const nearRange = 2 * kbucket.K

// unfilled is the part of a founder's table that nothing has needed yet. A far bucket
// is full, and mostly never read, so it is drawn on first use. That saves a large run
// a gigabyte, and changes no result.
type unfilled struct {
	buckets uint64     // a bit for each
	waiting []sighting // of peers in those buckets, in order
}

type sighting struct {
	contact *kbucket.Contact
	at      time.Duration
}

func (u *unfilled) has(bucket int) bool { return u.buckets>>bucket&1 == 1 }

// chart notes the founders in a region, and in its parts down to the near ranges.
func (s *swarm) chart(region kbucket.Prefix, founders census) {
	if s.founders[region] = founders; len(founders) > nearRange {
		for bit, half := range region.Split(1) {
			s.chart(half, founders.halves(region.Len())[bit])
		}
	}
}

func (p *peer) bucketRange(bucket int) kbucket.Prefix {
	return p.position().Prefix(bucket + 1).Sibling()
}

// fillNear gives a founder its neighbours. It changes only p, so many can run at once.
func (p *peer) fillNear() {
	s, bucket := p.swarm, 0
	meet := func(others census) {
		for _, i := range p.chance(bucket).Perm(len(others)) {
			if others[i] != p {
				p.meet(others[i])
				p.pace.Succeeded(s.roundTrip(p, others[i]))
			}
		}
	}
	for ; len(s.founders[p.position().Prefix(bucket)]) > nearRange; bucket++ {
		if others := s.founders[p.bucketRange(bucket)]; len(others) > nearRange {
			p.unfilled.buckets |= 1 << bucket
		} else {
			meet(others)
		}
	}
	meet(s.founders[p.position().Prefix(bucket)])
}

// chance returns a stream for one bucket, so that it does not matter when that is filled.
func (p *peer) chance(bucket int) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(keyAt(p.position())), uint64(bucket)))
}

func (p *peer) meet(founder *peer) (admitted bool) {
	return p.table.Seen(founder.contact, kbucket.Sighting{At: time.Unix(epoch, 0), RTT: p.swarm.roundTrip(p, founder)})
}

func (p *peer) fill(bucket int) {
	if !p.unfilled.has(bucket) {
		return
	}
	p.unfilled.buckets &^= 1 << bucket
	region, random := p.bucketRange(bucket), p.chance(bucket)
	for members, others := 0, p.swarm.founders[region]; members < kbucket.K; {
		if p.meet(others[random.IntN(len(others))]) {
			members++
		}
	}
	p.unfilled.waiting = slices.DeleteFunc(p.unfilled.waiting, func(s sighting) bool {
		inside := region.Contains(s.contact.Position())
		if inside {
			p.table.Seen(s.contact, kbucket.Sighting{At: time.Unix(epoch, 0).Add(s.at)})
		}
		return inside
	})
}

// fillFrom fills the buckets from the given one on, and reports whether any needed it.
func (p *peer) fillFrom(bucket int) bool {
	needed := p.unfilled.buckets>>bucket != 0
	for ; p.unfilled.buckets>>bucket != 0; bucket++ {
		p.fill(bucket)
		p.around = nil
	}
	return needed
}

// fillFor makes the table fit to be asked about one position.
func (p *peer) fillFor(position *kbucket.Position) { p.fill(p.position().CommonBits(position)) }

// closest returns the members that the peer names to one that asks for target.
func (p *peer) closest(target *kbucket.Position, asker *peer) []*kbucket.Contact {
	p.fillFor(target)
	found := p.table.Reply(target, asker.contact.ID())
	for bucket := bits.Len64(p.unfilled.buckets) - 1; bucket >= 0; bucket-- {
		if nearest := p.bucketRange(bucket).Nearest(target); p.unfilled.has(bucket) &&
			(len(found) < kbucket.K || target.Compare(&nearest, found[len(found)-1].Position()) < 0) {
			p.fill(bucket)
			found = p.table.Reply(target, asker.contact.ID())
		}
	}
	return found
}

// aliveContacts returns those that answered their last request. All that a ring asks of
// a bucket outside it is whether it has R, so any R stand in for one that is unfilled.
func (p *peer) aliveContacts() []*kbucket.Contact {
	known := p.table.Alive()
	all := append(make([]*kbucket.Contact, 0, len(known)+placement.R*bits.OnesCount64(p.unfilled.buckets)), known...)
	for bucket := range bits.Len64(p.unfilled.buckets) {
		if p.unfilled.has(bucket) {
			for _, founder := range p.swarm.founders[p.bucketRange(bucket)][:placement.R] {
				all = append(all, founder.contact)
			}
		}
	}
	return all
}

func (p *peer) tableSize() int { return p.table.Len() + kbucket.K*bits.OnesCount64(p.unfilled.buckets) }
