package placement

import (
	"slices"

	"github.com/ringkad/ringkad/internal/lookup"
)

// Majority reports whether more than half of the first R candidates agree.
// Candidates that are merely slow count against it: they are holders too.
func Majority[C any](candidates []C, agrees func(C) bool) bool {
	holders, votes := candidates[:min(len(candidates), R)], 0
	for _, c := range holders {
		if agrees(c) {
			votes++
		}
	}
	return 2*votes > len(holders)
}

// ReadQuorum reports whether the answers so far must include every
// acknowledged write. Recent writes are on a majority of the closest servers.
// Older ones may predate some of those, which are then still behind, so it
// takes a majority of the closest that have caught up as well.
func ReadQuorum(front []*lookup.Candidate, behind func(*lookup.Candidate) bool) bool {
	answered := func(c *lookup.Candidate) bool { return c.State == lookup.Answered }
	return Majority(front, answered) && Majority(slices.DeleteFunc(slices.Clone(front), behind), answered)
}
