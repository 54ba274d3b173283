package tree

import (
	"slices"

	"github.com/ringkad/ringkad/kbucket"
)

// candidatesFunc returns up to n members and n other contacts near a position,
// the more trusted first.
type candidatesFunc func(target *kbucket.Position, n int) []*kbucket.Contact

// branch is a part of the keyspace that one server is to answer for.
type branch struct {
	// region is all that the delegate is given, and wanted is the part of it that is in scope.
	region, wanted kbucket.Prefix
	// candidates lie in region, the best delegate first.
	candidates []*kbucket.Contact
}

// split returns a branch for each bucket of the server at self that has a peer and
// overlaps the scope. The branches are disjoint, so every server is reached by
// one path. A server outside the scope has at most one, which leads nearer to it.
func split(self *kbucket.Position, scope kbucket.Prefix, near candidatesFunc) []branch {
	depth := 0
	for _, c := range near(self, 1) {
		depth = max(depth, min(self.CommonBits(c.Position())+1, kbucket.MaxPrefixBits))
	}
	var branches []branch
	for length := 1; length <= depth; length++ {
		if b := branchOf(self, self.Prefix(length).Sibling(), scope, near); len(b.candidates) > 0 {
			branches = append(branches, b)
		}
	}
	return branches
}

// branchOf prefers the peers nearest to self, so that each server has delegates of its
// own and keeps them: the load is spread, and sessions are used again.
func branchOf(self *kbucket.Position, region, scope kbucket.Prefix, near candidatesFunc) branch {
	wanted, ok := region.Overlap(scope)
	if !ok {
		return branch{}
	}
	target := wanted.Nearest(self)
	var inside, outside []*kbucket.Contact
	for _, c := range near(&target, kbucket.K) {
		if wanted.Contains(c.Position()) {
			inside = append(inside, c)
		} else if region.Contains(c.Position()) {
			outside = append(outside, c)
		}
	}
	candidates := slices.Concat(inside, outside)
	return branch{region, wanted, candidates[:min(len(candidates), kbucket.K)]}
}
