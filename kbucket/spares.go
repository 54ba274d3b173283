package kbucket

import (
	"cmp"
	"slices"
	"time"
)

const (
	// slotBytes is about what a spare takes beside its addresses.
	slotBytes = 208
	// minRivals is how many spares compete not to be the one that is forgotten.
	minRivals = 8
)

// spares are a bucket's replacements, hearsay and contacts that failed, in order
// of position. There may be thousands.
type spares []slot

// find returns where p is, or belongs.
func (s spares) find(p *Position) (int, bool) {
	i, _ := slices.BinarySearchFunc(s, p.word(0), func(s slot, lead uint64) int { return cmp.Compare(s.lead, lead) })
	for ; i < len(s) && s[i].lead == p.word(0); i++ {
		if s[i].contact.position == *p {
			return i, true
		}
	}
	return i, false
}

// outward visits runs of spares, each wholly farther from target than the last,
// until visit returns false. All of s must agree on the bits before the given one.
func (s spares) outward(target uint64, bit int, visit func([]slot) bool) bool {
	if len(s) <= 8 || bit >= 64 {
		return visit(s)
	}
	mask := uint64(1) << (63 - bit)
	ones, _ := slices.BinarySearchFunc(s, mask, func(s slot, mask uint64) int { return cmp.Compare(s.lead&mask, mask) })
	near, far := s[:ones], s[ones:]
	if target&mask != 0 {
		near, far = far, near
	}
	return near.outward(target, bit+1, visit) && far.outward(target, bit+1, visit)
}

func (s *slot) bytes() int { return slotBytes + len(s.contact.addrs) }

// guarded reports whether s has answered us, and been tried within SpareLife of now.
func (s *slot) guarded(now int64) bool { return s.proven && now-s.at < int64(SpareLife) }

// lessUseful reports whether s should be forgotten before other.
func (s *slot) lessUseful(other *slot, now int64) bool {
	if s.guarded(now) != other.guarded(now) {
		return other.guarded(now)
	}
	return s.latest() < other.latest()
}

// takeSpare removes the spare at p from b and returns it, or the zero slot.
func (t *Table) takeSpare(b *bucket, p *Position) slot {
	i, ok := b.spares.find(p)
	if !ok {
		return slot{}
	}
	return t.removeSpare(b, i)
}

func (t *Table) removeSpare(b *bucket, i int) slot {
	s := b.spares[i]
	b.spares, t.spareBytes = slices.Delete(b.spares, i, i+1), t.spareBytes-s.bytes()
	return s
}

// keepSpare adds s, which b must not have, within the table's budget.
func (t *Table) keepSpare(b *bucket, s slot) {
	s.lead = s.contact.position.word(0)
	for t.spareBytes+s.bytes() > t.config.SpareBytes {
		if !t.forgetFor(b, &s) {
			return
		}
	}
	i, _ := b.spares.find(&s.contact.position)
	b.spares, t.spareBytes = slices.Insert(b.spares, i, s), t.spareBytes+s.bytes()
}

// forgetFor drops a spare in favour of s, which is for b. It thins the fullest
// bucket, so near contacts outlast far ones, and does so next to s, so a flood in
// one region empties no other. Within a bucket hearsay displaces no peer that
// we have dealt with lately: lies cannot flush those out.
func (t *Table) forgetFor(b *bucket, s *slot) bool {
	fullest := b
	for i := range t.buckets {
		if len(t.buckets[i].spares) > len(fullest.spares) {
			fullest = &t.buckets[i]
		}
	}
	around := s.contact.position.word(8) // as good as random
	if fullest == b {
		around = s.lead
	}
	var worst *slot
	rivals := 0
	fullest.spares.outward(around, 0, func(run []slot) bool {
		for i := range run {
			if rivals++; worst == nil || run[i].lessUseful(worst, s.latest()) {
				worst = &run[i]
			}
		}
		return rivals < minRivals
	})
	if worst == nil || fullest == b && worst.guarded(s.latest()) && !s.proven {
		return false
	}
	t.takeSpare(fullest, &worst.contact.position)
	return true
}

// Forget drops the hearsay that is too old to start a lookup, and the samples of
// the swarm's size that no refresh renews.
func (t *Table) Forget(now time.Time) {
	for i := range t.buckets {
		if t.buckets[i].sampled < now.Add(-2*sampleEvery).UnixNano() {
			t.buckets[i].sample = 0
		}
		t.buckets[i].spares = slices.DeleteFunc(t.buckets[i].spares, func(s slot) bool {
			stale := !s.proven && now.UnixNano()-s.latest() >= int64(SpareLife)
			if stale {
				t.spareBytes -= s.bytes()
			}
			return stale
		})
	}
}
