package kbucket

import "time"

// SpareLife is how long after the last word of it a spare is trusted to start a
// lookup. In an open swarm a good part of the peers are gone after an hour.
const SpareLife = time.Hour

// Closest returns the n members nearest to target, nearest first.
func (t *Table) Closest(target *Position, n int) []*Contact {
	return t.nearest(target, n, true, nil)
}

// Seeds returns the n contacts nearest to target that are probably alive,
// nearest first: members, and spares that are fresh and have not failed.
func (t *Table) Seeds(target *Position, n int, now time.Time) []*Contact {
	return t.nearest(target, n, true, func(s *slot) bool { return s.promising(now) })
}

// Known returns how many contacts could be seeds.
func (t *Table) Known(now time.Time) int {
	n := t.Len()
	for _, b := range t.buckets {
		for i := range b.spares {
			if b.spares[i].promising(now) {
				n++
			}
		}
	}
	return n
}

// Alive returns every contact that answered its last request: the members, and
// the replacements that wait for a place.
func (t *Table) Alive() []*Contact {
	var alive []*Contact
	for _, b := range t.buckets {
		for _, slots := range [...][]slot{b.members, b.spares} {
			for i := range slots {
				if slots[i].alive() {
					alive = append(alive, slots[i].contact)
				}
			}
		}
	}
	return alive
}

// Lost returns the n nearest contacts that once answered and no longer do.
func (t *Table) Lost(n int) []*Contact {
	return t.nearest(&t.self, n, false, (*slot).lost)
}

// nearest visits buckets in order of distance from target: downwards those at
// whose bit it differs from our position, and then upwards the rest. Each is
// wholly farther than the last, so it stops as soon as it has n.
func (t *Table) nearest(target *Position, n int, members bool, spare func(*slot) bool) []*Contact {
	var room [3 * K]ranked
	found, lead := room[:0], target.word(0)
	for step := 0; step < 2*len(t.buckets) && len(found) < n; step++ {
		i, down := step, step < len(t.buckets)
		if !down {
			i = 2*len(t.buckets) - 1 - step
		}
		if differs := target.Bit(i) != t.self.Bit(i); differs != down {
			continue
		}
		b := &t.buckets[i]
		for j := 0; members && j < len(b.members); j++ {
			found = rank(found, n, target, ranked{b.members[j].lead ^ lead, b.members[j].contact})
		}
		if spare != nil {
			found = b.spares.rank(found, n, target, i+1, spare)
		}
	}
	contacts := make([]*Contact, len(found))
	for i, r := range found {
		contacts[i] = r.contact
	}
	return contacts
}

// rank adds the n nearest spares that match, which agree up to the given bit.
func (s spares) rank(list []ranked, n int, target *Position, bit int, match func(*slot) bool) []ranked {
	offered, lead := 0, target.word(0)
	s.outward(lead, bit, func(run []slot) bool {
		for j := range run {
			if match(&run[j]) {
				list, offered = rank(list, n, target, ranked{run[j].lead ^ lead, run[j].contact}), offered+1
			}
		}
		return offered < n
	})
	return list
}

// ranked is a contact with the leading bits of its distance.
type ranked struct {
	distance uint64
	contact  *Contact
}

func (r ranked) before(other ranked, target *Position) bool {
	return r.distance < other.distance || r.distance == other.distance && target.Compare(&r.contact.position, &other.contact.position) < 0
}

// rank adds r to the sorted list of the n nearest, if it is one of them.
func rank(list []ranked, n int, target *Position, r ranked) []ranked {
	if len(list) < n {
		list = append(list, r)
	} else if !r.before(list[n-1], target) {
		return list
	}
	i := len(list) - 1
	for ; i > 0 && (r.distance < list[i-1].distance || r.before(list[i-1], target)); i-- {
		list[i] = list[i-1]
	}
	list[i] = r
	return list
}
