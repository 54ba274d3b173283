package lookup

import "slices"

// Front returns the Width closest candidates that have not been given up,
// nearest first. Once the lookup is done, they are its result.
func (l *Lookup) Front() []*Candidate { return l.closest(false) }

// Prospects returns the front, and a stand-in for each of its slow candidates.
func (l *Lookup) Prospects() []*Candidate { return l.closest(true) }

func (l *Lookup) closest(standIns bool) []*Candidate {
	found, wanted := make([]*Candidate, 0, l.config.Width), l.config.Width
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

// out reports whether c cannot be part of the result.
func (l *Lookup) out(c *Candidate) bool {
	return c.GivenUp() || c.State == Heard && l.requests >= maxRequests
}

// Done reports whether the whole front has answered.
func (l *Lookup) Done() bool {
	wanted := l.config.Width
	for _, c := range l.candidates {
		if l.out(c) {
			continue
		} else if wanted--; c.State != Answered || wanted == 0 {
			return c.State == Answered
		}
	}
	return true
}

// Settled reports whether the front is unlikely to get closer: the table covered
// it, or it holds a neighbour of the target, or every peer that anyone knows of.
func (l *Lookup) Settled() bool {
	front := l.Front()
	return l.covered || l.answers > 0 && len(front) < l.config.Width ||
		slices.ContainsFunc(front, func(c *Candidate) bool { return c.Neighbour }) ||
		l.Done()
}

// Candidates returns every peer that the lookup knows, nearest first. The
// caller must not change the slice.
func (l *Lookup) Candidates() []*Candidate { return l.candidates }
