package placement

import (
	"slices"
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

// Holders returns the R members closest to a key, nearest first.
func (p *Placement) Holders(key *kbucket.Position) []*kbucket.Contact {
	closest := slices.SortedFunc(slices.Values(p.Members), func(a, b *kbucket.Contact) int { return key.Compare(a.Position(), b.Position()) })
	return closest[:min(len(closest), R)]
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

// Judge returns the fate of a surplus copy, by how many that relieve its server have
// confirmed it. Waited says that enough did so KeepSurplus ago, and doubted that
// the key's holders may be one attacker's.
func Judge(confirmations int, waited, doubted bool) Fate {
	switch {
	case confirmations < R:
		return Keep
	case waited && !doubted:
		return Drop
	default:
		return Wait
	}
}
