package lookup

import "slices"

// Front returns the Width closest candidates that have not been given up, and those
// that widening adds, nearest first. Once the lookup is done, they are its result.
func (l *Lookup) Front() []*Candidate { return append(l.closest(false), l.beyond()...) }

// Prospects returns the front, and a stand-in for each of its slow candidates.
// Some may come twice.
func (l *Lookup) Prospects() []*Candidate { return append(l.closest(true), l.beyond()...) }

func (l *Lookup) closest(standIns bool) []*Candidate {
	found, wanted := make([]*Candidate, 0, l.width()), l.width()
	for _, c := range l.candidates {
		if wanted == 0 {
			break
		}
		if l.out(c) {
			continue
		}
		if found = append(found, c); c.State != Slow || !standIns {
			wanted--
		}
	}
	return found
}

// nth returns the nth closest candidate that may be part of the result, or nil.
func (l *Lookup) nth(n int) *Candidate {
	for _, c := range l.candidates {
		if !l.out(c) {
			if n--; n == 0 {
				return c
			}
		}
	}
	return nil
}

// out reports whether c cannot be part of the result.
func (l *Lookup) out(c *Candidate) bool { return c.GivenUp() || c.State == Heard && l.spent() }

// Done reports whether the whole front has answered, and no defence may yet add to it.
func (l *Lookup) Done() bool {
	unanswered := func(c *Candidate) bool { return c.State != Answered }
	wanted := l.width()
	for _, c := range l.candidates {
		if l.out(c) {
			continue
		} else if unanswered(c) {
			return false
		} else if wanted--; wanted == 0 {
			break
		}
	}
	return !l.searching() && !slices.ContainsFunc(l.beyond(), unanswered)
}

// Trusted reports whether a majority of the front may speak for it: no defence may
// yet add to it and, if it is in doubt, all have answered or are late.
func (l *Lookup) Trusted() bool {
	return !l.searching() && !l.Misled() && (!l.Doubted() || l.HeardOut())
}

// HeardOut reports whether all of the front have answered, or are late.
func (l *Lookup) HeardOut() bool {
	return !slices.ContainsFunc(l.Front(), func(c *Candidate) bool { return c.State == Heard || c.State == Asked })
}

func (l *Lookup) searching() bool { return l.survey == surveying || l.surveyDue() || len(l.tips()) > 0 }

// Misled reports whether the budget ran out before a candidate for the front was asked.
func (l *Lookup) Misled() bool {
	if !l.spent() {
		return false
	}
	last := l.nth(l.width())
	for _, c := range l.candidates {
		if c.State == Heard && (l.dense() && l.rank(c) <= regionReach || last == nil || l.closer(c, last)) {
			return true
		}
	}
	return false
}

func (l *Lookup) closer(a, b *Candidate) bool {
	return l.config.Target.Compare(a.Contact.Position(), b.Contact.Position()) < 0
}

// Settled reports whether the front is unlikely to get closer: the table covered
// it, or it holds a neighbour of the target, or every peer that anyone knows of.
func (l *Lookup) Settled() bool {
	front := l.Front()
	return l.covered || l.answers > 0 && len(front) < l.width() ||
		slices.ContainsFunc(front, func(c *Candidate) bool { return c.Neighbour }) ||
		l.Done()
}

// Candidates returns every peer that the lookup knows, nearest first. The
// caller must not change the slice.
func (l *Lookup) Candidates() []*Candidate { return l.candidates }
