package placement

import (
	"slices"

	"github.com/ringkad/ringkad/internal/lookup"
)

// Majority reports whether more than half of the first R candidates agree.
// Candidates that are merely slow count against it: they are holders too.
func Majority[C any](candidates []C, agrees func(C) bool) bool {
	holders := candidates[:min(len(candidates), R)]
	return 2*votes(holders, agrees) > len(holders)
}

func votes[C any](candidates []C, agrees func(C) bool) int {
	return len(candidates) - len(slices.DeleteFunc(slices.Clone(candidates), agrees))
}

// WriteQuorum reports whether enough of a write's front have stored it. Under siege
// every reader hears all of a wide front out, so it does not matter which have it.
func WriteQuorum(l *lookup.Lookup, stored func(*lookup.Candidate) bool) bool {
	front := l.Front()
	return Majority(front, stored) || l.Besieged() && votes(front, stored) >= R/2
}

// Owed returns those of a finished read's front that should have what it found.
func Owed(l *lookup.Lookup) []*lookup.Candidate {
	front := l.Front()
	if l.Doubted() {
		return front
	}
	return front[:min(len(front), R)] // the rest stand in for holders that are behind
}

// ReadQuorum reports whether the answers so far must include every
// acknowledged write. Recent writes are on a majority of the closest servers.
// Older ones may predate some of those, which are then still behind, so it
// takes a majority of the closest that have caught up as well.
func ReadQuorum(front []*lookup.Candidate, behind func(*lookup.Candidate) bool) bool {
	answered := func(c *lookup.Candidate) bool { return c.State == lookup.Answered }
	return Majority(front, answered) && Majority(slices.DeleteFunc(slices.Clone(front), behind), answered)
}
