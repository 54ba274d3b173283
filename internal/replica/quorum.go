package replica

import (
	"slices"

	"github.com/ringkad/ringkad/internal/lookup"
)

// majority reports whether more than half of the first R candidates agree.
// Candidates that are merely slow count against it: they are holders too.
func majority[C any](candidates []C, agrees func(C) bool) bool {
	holders := candidates[:min(len(candidates), R)]
	return 2*count(holders, agrees) > len(holders)
}

// readQuorum reports whether the answers so far must include every
// acknowledged write. Recent writes are on a majority of the closest servers.
// Older ones may predate some of those, which are then still behind, so it
// takes a majority of the closest that have caught up as well.
func readQuorum(front []*lookup.Candidate, behind func(*lookup.Candidate) bool) bool {
	return majority(front, answered) && majority(slices.DeleteFunc(slices.Clone(front), behind), answered)
}

func answered(c *lookup.Candidate) bool { return c.State == lookup.Answered }

func count[C any](candidates []C, match func(C) bool) int {
	n := 0
	for _, c := range candidates {
		if match(c) {
			n++
		}
	}
	return n
}
