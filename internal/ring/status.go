package ring

import (
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// Status is a ring as one member sees it.
type Status struct {
	Prefix  kbucket.Prefix
	Members []*kbucket.Contact
	Term    uint64
	// Result has no coordinator while there is none.
	protocol.Result
}

// Outlook returns what repair's cadence goes by. InTable has the ring's members by the
// server's own table.
func (s Status) Outlook(inTable []*kbucket.Contact) placement.Outlook {
	return placement.Outlook{Coordinator: s.Coordinator, Roster: protocol.RosterHash(s.Members), InTable: protocol.RosterHash(inTable)}
}

// Vet reports whether asker may have us pull from these sources, and returns them with
// members at the addresses that the ring lists. Anyone may name itself, as anyone may
// write; only the coordinator may name others, and only members.
func (s Status) Vet(asker peer.ID, sources []protocol.Source) (_ []protocol.Source, allowed bool) {
	sources = slices.Clone(sources)
	for i, source := range sources {
		if source.From.ID() == asker {
			continue
		}
		member := slices.IndexFunc(s.Members, func(c *kbucket.Contact) bool { return c.ID() == source.From.ID() })
		if asker != s.Coordinator || member < 0 {
			return nil, false
		}
		sources[i].From = s.Members[member]
	}
	return sources, true
}

// Disputed returns the servers, other than self, that only one of the ring's list of
// members and the table takes to be alive. Checking them is how every member soon
// learns of a death or a join.
func (s Status) Disputed(self *kbucket.Contact, alive []*kbucket.Contact) []*kbucket.Contact {
	alive = placement.Inside(s.Prefix, alive...)
	missingFrom := func(list, from []*kbucket.Contact) []*kbucket.Contact {
		return slices.DeleteFunc(slices.Clone(list), func(c *kbucket.Contact) bool {
			return c.ID() == self.ID() || slices.ContainsFunc(from, func(other *kbucket.Contact) bool { return other.ID() == c.ID() })
		})
	}
	return append(missingFrom(alive, s.Members), missingFrom(s.Members, alive)...)
}
