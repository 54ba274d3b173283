package placement

import (
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
)

const (
	// RoundEvery is the longest pause between rounds. A join or a death starts one at once.
	RoundEvery = time.Minute
	// AloneEvery is how often a member repairs by itself even with a
	// coordinator, which may be idle or lying.
	AloneEvery = 4 * time.Minute
	// Settle lets changes that come together share a round.
	Settle = 300 * time.Millisecond
	// OrderWait is how long the reply to a Pull waits for its end, which keeps
	// within the asker's time-out. The pull goes on after it.
	OrderWait = 4 * time.Second
)

// Outlook is what decides whether a round is needed before its time.
type Outlook struct {
	Coordinator peer.ID
	// Roster and InTable are the hashes of the ring's members, by the
	// coordinator's word and by the server's own table.
	Roster, InTable uint64
}

// Cadence decides when a server repairs. It is not safe for concurrent use.
type Cadence struct {
	last                 Outlook
	lastRound, lastAlone time.Time
}

// NewCadence returns the cadence of a server that has just caught up.
func NewCadence(now time.Time) Cadence { return Cadence{lastAlone: now} }

// Pause returns how long the next round can wait if nothing changes.
func (c *Cadence) Pause(now time.Time) time.Duration {
	return max(c.lastRound.Add(RoundEvery).Sub(now), 0)
}

// Begin reports whether a round is due, and if so takes it as begun. None is if the
// change that woke the server was in another ring.
func (c *Cadence) Begin(outlook Outlook, now time.Time) bool {
	if outlook == c.last && c.Pause(now) > 0 {
		return false
	}
	c.last, c.lastRound = outlook, now
	return true
}

// BeginAlone reports whether the server should repair by itself in this round, and
// if so takes that as begun.
func (c *Cadence) BeginAlone(now time.Time) bool {
	if c.last.Coordinator != "" && now.Sub(c.lastAlone) < AloneEvery {
		return false
	}
	c.lastAlone = now
	return true
}
