package placement

import (
	"slices"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// maxPasses bounds a round. It goes on while entries move, since a sender may
// itself have lacked some, and while a member has yet to hear of the roster.
const maxPasses = 4

// Round is a coordinator's round: passes of reports, and then orders to pull. It is
// not safe for concurrent use.
type Round struct {
	*Placement
	Passes    int // that have been planned
	unsettled bool
}

// NewRound returns a round among a ring's members.
func NewRound(region kbucket.Prefix, members []*kbucket.Contact) *Round {
	p := New(region, members...)
	return &Round{Placement: p, unsettled: len(p.Members) > 1}
}

// Again reports whether another pass is needed.
func (r *Round) Again() bool { return r.unsettled && r.Passes < maxPasses }

// Orders takes each member's reply to a Report, or nil for none, and returns the
// sources from which each should pull.
func (r *Round) Orders(replies []*protocol.Reply, draw uint64) [][]protocol.Source {
	reports := make([][]protocol.Fingerprint, len(r.Members))
	r.unsettled = false
	for i, reply := range replies {
		if reply != nil && !reply.Behind && len(reply.Fingerprints) == len(r.Members) {
			reports[i] = reply.Fingerprints
		} else if reply != nil {
			r.unsettled = true
		}
	}
	plan := r.Plan(reports, draw)
	// The first pass goes on regardless: it may have drawn a sender with nothing new.
	if r.Passes++; r.Passes == 1 && slices.ContainsFunc(plan, func(s []protocol.Source) bool { return len(s) > 0 }) {
		r.unsettled = true
	}
	return plan
}

// Pulled takes how many entries one of the orders brought.
func (r *Round) Pulled(entries int) { r.unsettled = r.unsettled || entries > 0 }

// Partners returns whom a member that repairs alone compares with, and in which
// ranges. The nearest come first: they share the most with it.
func (p *Placement) Partners(member int) []protocol.Source {
	return p.sources(member, p.Members, func(partner int) []kbucket.Prefix { return p.Shared(member, partner) })
}

// FormerHolders is Partners for a member that catches up. It compares all that it
// should hold with every neighbour, since the former holders may be anywhere near.
func (p *Placement) FormerHolders(member int, neighbours []*kbucket.Contact) []protocol.Source {
	all := Inside(kbucket.Prefix{}, slices.Concat(neighbours, p.Members)...)
	return p.sources(member, all, func(int) []kbucket.Prefix { return p.Shared(member, member) })
}

func (p *Placement) sources(member int, servers []*kbucket.Contact, ranges func(server int) []kbucket.Prefix) (sources []protocol.Source) {
	self := p.Members[member]
	for i, c := range servers {
		if shared := ranges(i); c.ID() != self.ID() && len(shared) > 0 {
			sources = append(sources, protocol.Source{From: c, Ranges: shared})
		}
	}
	slices.SortFunc(sources, func(a, b protocol.Source) int { return self.Position().Compare(a.From.Position(), b.From.Position()) })
	return sources
}
