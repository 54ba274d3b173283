package kbucket

import "time"

// slot is what one table knows of one contact.
type slot struct {
	contact   *Contact
	lead      uint64 // the first bits of its position, so that searches stay in the slice
	at        int64  // Unix nanoseconds of the last answer or failure
	mentioned int64  // Unix nanoseconds of when another peer last named it
	rtt       uint32 // smoothed, in microseconds; 0 is unknown
	least     uint32 // the same without queues: the shortest, creeping up in case the path changes
	subnet    Subnet
	failures  uint8 // in a row
	proven    bool  // it has answered us at some time
}

// latest returns when there was last word of the contact.
func (s *slot) latest() int64 { return max(s.at, s.mentioned) }

// alive reports whether the contact answered its last request.
func (s *slot) alive() bool { return s.proven && s.failures == 0 }

func (s *slot) promising(now time.Time) bool {
	return s.failures == 0 && now.UnixNano()-s.latest() < int64(SpareLife)
}

func (s *slot) idle(now time.Time) time.Duration {
	return time.Duration(now.UnixNano() - s.at)
}

// measure folds in a round trip, with a gain of one quarter.
func (s *slot) measure(rtt time.Duration) {
	sample := uint32(min(rtt, time.Minute) / time.Microsecond)
	switch {
	case sample == 0:
	case s.rtt == 0:
		s.rtt, s.least = sample, sample
	default:
		s.rtt, s.least = (3*s.rtt+sample)/4, min(sample, s.least+s.least/256+1)
	}
}

// lost reports whether the contact once answered and no longer does.
func (s *slot) lost() bool { return s.proven && s.failures > 0 }

// bucket holds the contacts that share a given number of leading bits with
// the table's own position.
type bucket struct {
	members []slot // at most K, oldest first; each answered its last request
	spares  spares
	looked  int64   // Unix nanoseconds of the last lookup that ended in this bucket
	sampled int64   // and of the last for a random key
	sample  float64 // the swarm's size by that one; 0 is none
}

// admit adds a member. A bucket past a few is likely to fill, and doubling would
// give it room for 32.
func (b *bucket) admit(s slot) {
	if n := len(b.members); n == cap(b.members) && n >= K/5 {
		b.members = append(make([]slot, 0, K), b.members...)
	}
	b.members = append(b.members, s)
}

// member returns the index of the member at p, or -1.
func (b *bucket) member(p *Position) int {
	lead := p.word(0)
	for i := range b.members {
		if b.members[i].lead == lead && b.members[i].contact.position == *p {
			return i
		}
	}
	return -1
}

// slot returns the member or spare at p, or nil.
func (b *bucket) slot(p *Position) *slot {
	if i := b.member(p); i >= 0 {
		return &b.members[i]
	}
	if i, ok := b.spares.find(p); ok {
		return &b.spares[i]
	}
	return nil
}
