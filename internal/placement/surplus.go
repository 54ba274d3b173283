package placement

import (
	"time"

	"github.com/ringkad/ringkad/kbucket"
)

// KeepSurplus is how long a copy stays after others have confirmed theirs.
// They may be lying, and under churn it is often needed again.
const KeepSurplus = 10 * time.Minute

// Around returns the placement of the region that a key's closest servers, nearest
// first, show whole.
func Around(key *kbucket.Position, closest []*kbucket.Contact) *Placement {
	bits := 0
	if len(closest) >= R {
		bits = min(key.CommonBits(closest[R-1].Position()), kbucket.MaxPrefixBits)
	}
	return New(key.Prefix(bits), closest...)
}

// Relieves reports whether a member's copy of a key counts towards deleting that of
// the server at self: it is a holder, and strictly closer.
func (p *Placement) Relieves(member int, self, key *kbucket.Position) bool {
	return p.Holds(member, key) && key.Compare(p.Members[member].Position(), self) < 0
}

// Fate is what becomes of a surplus copy.
type Fate uint8

// The fates of a surplus copy.
const (
	Keep Fate = iota // too few have confirmed theirs
	Wait             // enough have, and must again after KeepSurplus
	Drop
)

// Fate judges a surplus copy by how many that relieve its server have confirmed it.
// Waited says that enough did so KeepSurplus ago.
func (p *Placement) Fate(key *kbucket.Position, confirmations int, waited bool, swarmSize float64) Fate {
	switch {
	case confirmations < R:
		return Keep
	case waited && !p.Crowded(key, swarmSize):
		return Drop
	default:
		return Wait
	}
}
