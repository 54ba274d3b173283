package kbucket

import (
	"slices"
	"time"
)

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

// nearest visits buckets in order of distance from target: its own bucket,
// then all deeper ones together, then each shallower one. Every step is
// wholly farther than the last, so it stops as soon as it has n.
func (t *Table) nearest(target *Position, n int, members bool, spare func(*slot) bool) []*Contact {
	var room [3 * K]ranked
	found, lead := room[:0], target.word(0)
	visit := func(from, to int) {
		if len(found) >= n {
			return
		}
		for i := from; i < min(to, len(t.buckets)); i++ {
			b := &t.buckets[i]
			for j := 0; members && j < len(b.members); j++ {
				found = rank(found, n, target, ranked{b.members[j].lead ^ lead, b.members[j].contact})
			}
			if offered := 0; spare != nil {
				b.spares.outward(lead, i+1, func(run []slot) bool {
					for j := range run {
						if spare(&run[j]) {
							found, offered = rank(found, n, target, ranked{run[j].lead ^ lead, run[j].contact}), offered+1
						}
					}
					return offered < n
				})
			}
		}
	}
	home := min(t.self.CommonBits(target), len(t.buckets))
	visit(home, home+1)
	visit(home+1, len(t.buckets))
	for i := home - 1; i >= 0; i-- {
		visit(i, i+1)
	}
	contacts := make([]*Contact, len(found))
	for i, r := range found {
		contacts[i] = r.contact
	}
	return contacts
}

// ranked is a contact with the leading bits of its distance.
type ranked struct {
	distance uint64
	contact  *Contact
}

// rank adds r to the sorted list of the n nearest, if it is one of them.
func rank(list []ranked, n int, target *Position, r ranked) []ranked {
	i := len(list)
	for i > 0 && (r.distance < list[i-1].distance ||
		r.distance == list[i-1].distance && target.Compare(&r.contact.position, &list[i-1].contact.position) < 0) {
		i--
	}
	if i == n {
		return list
	}
	return slices.Insert(list[:min(len(list), n-1)], i, r)
}
