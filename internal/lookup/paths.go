package lookup

import "slices"

const (
	// Paths is how many disjoint paths a lookup takes. One that meets no liar is enough.
	Paths = 6
	// pathsPast is how much sparser than the swarm the seeds must be to need paths.
	// Liars that are a fifth of it are five times as sparse.
	pathsPast = 1.5
	// homeReach is where a path has arrived, in widths of the front.
	homeReach = 2
	// maxDetours keeps a liar from stalling a path with peers that never answer.
	maxDetours = 2
)

// branch starts a path at each of some members. Hearsay starts none: a liar may have
// filled the table's spares for this very region.
func (l *Lookup) branch(outlook Outlook) {
	if outlook.Roots == nil {
		return
	}
	if size := l.config.Guard.SwarmSize; size > 0 && !outlook.Wary {
		width := max(l.config.Width, minOpening)
		if last := l.nth(width); last != nil && l.distance(last)*size <= pathsPast*float64(width) {
			return
		}
		l.home = homeReach * float64(width) / size
	}
	for _, contact := range outlook.Roots() {
		if i, known := l.find(contact); known {
			l.roots = append(l.roots, l.candidates[i])
		}
	}
}

// tips returns the candidates for which paths are waiting. Each path goes from a
// peer to the closest that it named and that is on no other path, so a liar leads
// only its own astray. Where roots are lacking, several paths leave from one.
func (l *Lookup) tips() (waiting []*Candidate) {
	if l.roots == nil {
		return nil
	}
	taken := slices.DeleteFunc(append(make([]*Candidate, 0, 4*Paths), l.roots...), l.late)
	for i, roots := 0, len(taken); i < Paths && roots > 0; i++ {
		tip := taken[i%roots]
		for ; tip != nil && l.distance(tip) > l.home; tip = l.step(tip, taken) {
			if taken = append(taken, tip); tip.State != Answered {
				waiting = append(waiting, tip)
				break
			}
		}
		taken = append(taken, tip)
	}
	return waiting
}

// step returns where a path goes from tip, or nil at its end.
func (l *Lookup) step(tip *Candidate, taken []*Candidate) *Candidate {
	best := tip
	for _, c := range tip.named {
		if l.closer(c, best) && !l.late(c) && !slices.Contains(taken, c) {
			best = c
		}
	}
	detours := 0
	for _, c := range tip.named {
		if l.late(c) && l.closer(c, best) {
			detours++
		}
	}
	if best == tip || detours > maxDetours {
		return nil
	}
	return best
}

func (l *Lookup) late(c *Candidate) bool { return c.State == Slow || l.out(c) }

func (l *Lookup) distance(c *Candidate) float64 {
	return l.config.Target.Distance(c.Contact.Position())
}
