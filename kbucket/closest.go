package kbucket

import (
	"slices"
	"time"
)

// spareLife is how long a spare is trusted to start a lookup. In an open
// swarm a good part of the peers are gone after an hour.
const spareLife = time.Hour

// Closest returns the n members nearest to target, nearest first.
func (t *Table) Closest(target *Position, n int) []*Contact {
	return t.nearest(target, n, true, nil)
}

// Seeds returns the n contacts nearest to target that are probably alive,
// nearest first: members, and spares that are fresh and have not failed.
func (t *Table) Seeds(target *Position, n int, now time.Time) []*Contact {
	return t.nearest(target, n, true, func(s *slot) bool {
		return s.failures == 0 && s.idle(now) < spareLife
	})
}

// Alive returns every contact that answered its last request: the members, and
// the replacements that wait for a place.
func (t *Table) Alive() []*Contact {
	var alive []*Contact
	for _, b := range t.buckets {
		for _, s := range slices.Concat(b.members, b.spares) {
			if s.proven && s.failures == 0 {
				alive = append(alive, s.contact)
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
	found := make([]*Contact, 0, min(n, K)+1)
	offer := func(c *Contact) {
		i := len(found)
		for i > 0 && target.Compare(&c.position, &found[i-1].position) < 0 {
			i--
		}
		if i < n {
			found = slices.Insert(found, i, c)
			found = found[:min(len(found), n)]
		}
	}
	visit := func(from, to int) {
		if len(found) == n {
			return
		}
		for i := from; i < min(to, len(t.buckets)); i++ {
			b := &t.buckets[i]
			for j := 0; members && j < len(b.members); j++ {
				offer(b.members[j].contact)
			}
			for j := 0; spare != nil && j < len(b.spares); j++ {
				if spare(&b.spares[j]) {
					offer(b.spares[j].contact)
				}
			}
		}
	}
	home := min(t.self.CommonBits(target), len(t.buckets))
	visit(home, home+1)
	visit(home+1, len(t.buckets))
	for i := home - 1; i >= 0; i-- {
		visit(i, i+1)
	}
	return found
}
