package kbucket

import (
	"slices"
	"time"
)

// slot is what one table knows of one contact. It takes 32 bytes.
type slot struct {
	contact  *Contact
	at       int64  // Unix nanoseconds of the last answer or failure; of the last mention, if never proven
	rtt      uint32 // smoothed, in microseconds; 0 is unknown
	group    group
	failures uint8 // in a row
	proven   bool  // it has answered us at some time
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
		s.rtt = sample
	default:
		s.rtt = (3*s.rtt + sample) / 4
	}
}

// lost reports whether the contact once answered and no longer does.
func (s *slot) lost() bool { return s.proven && s.failures > 0 }

// bucket holds the contacts that share a given number of leading bits with
// the table's own position.
type bucket struct {
	members []slot // at most K, oldest first; each answered its last request
	spares  []slot // replacements, hearsay and contacts that failed
	looked  int64  // Unix nanoseconds of the last lookup that ended in this bucket
}

func indexOf(slots []slot, p *Position) int {
	for i := range slots {
		if slots[i].contact.position == *p {
			return i
		}
	}
	return -1
}

// take removes the slot for p from slots and returns it.
func take(slots *[]slot, p *Position) (slot, bool) {
	i := indexOf(*slots, p)
	if i < 0 {
		return slot{}, false
	}
	s := (*slots)[i]
	*slots = slices.Delete(*slots, i, i+1)
	return s, true
}

// keepSpare adds s. At the limit it takes the place of the stalest spare;
// hearsay displaces only hearsay, so lies cannot flush out real peers.
func (b *bucket) keepSpare(s slot, limit int) {
	if len(b.spares) < limit {
		b.spares = append(b.spares, s)
		return
	}
	worst := &b.spares[0]
	for i := range b.spares {
		if c := &b.spares[i]; !c.proven && worst.proven || c.proven == worst.proven && c.at < worst.at {
			worst = c
		}
	}
	if s.proven || !worst.proven {
		*worst = s
	}
}
