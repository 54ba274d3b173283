package kbucket

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

// K is the size of a bucket, and of a reply that lists the closest peers.
const K = 20

// defaultSpareBytes holds about 10,000 contacts.
const defaultSpareBytes = 2 << 20

// Config holds a table's options. The zero value works.
type Config struct {
	// SpareBytes bounds the memory for the contacts that the table remembers
	// beyond its members. Zero means 2 MiB.
	SpareBytes int
	// StrictDiversity refuses a member whose network already has 2 in the
	// bucket or 3 in the table. Otherwise such a peer may use free room, and
	// gives way to one from another network, so that a swarm inside one data
	// centre still works.
	StrictDiversity bool
}

// Table is one peer's routing table. Members are the contacts that it vouches
// for and hands to others; spares stand in for them, and shorten its own
// lookups. It is not safe for concurrent use.
type Table struct {
	self       Position
	config     Config
	buckets    []bucket // by bits in common with self; grows on demand
	spareBytes int
	located    bool // some contact has been in a subnet
}

// New returns an empty table for the peer at self.
func New(self *Position, config Config) *Table {
	config.SpareBytes = cmp.Or(config.SpareBytes, defaultSpareBytes)
	return &Table{self: *self, config: config}
}

// Sighting is first-hand evidence that a peer is alive.
type Sighting struct {
	At   time.Time
	From netip.Addr    // the far end of the connection; the zero value if unknown
	RTT  time.Duration // zero if none was measured
}

// Seen records that c is alive at the addresses it carries, and reports
// whether that made it a member. If its bucket is full, c waits as a
// replacement: a member that still answers is displaced only for diversity.
func (t *Table) Seen(c *Contact, seen Sighting) (admitted bool) {
	b := t.bucketFor(&c.position)
	if b == nil {
		return false
	}
	update := func(s *slot) {
		if c.Dialable() {
			s.contact = c
		}
		s.at, s.failures, s.proven = seen.At.UnixNano(), 0, true
		s.measure(seen.RTT)
	}
	if i := b.member(&c.position); i >= 0 {
		update(&b.members[i])
		return false
	}
	if i, ok := b.spares.find(&c.position); ok && b.spares[i].alive() && len(b.members) == K && c.SameAddrs(b.spares[i].contact) {
		update(&b.spares[i]) // the usual case, which moves nothing
		return false
	}
	s := t.takeSpare(b, &c.position)
	if update(&s); s.contact == nil {
		return false
	}
	s.lead, s.subnet = c.position.word(0), SubnetOf(seen.From)
	if t.located = t.located || s.subnet != NoSubnet; t.makeRoom(b, s.subnet) {
		b.admit(s)
		return true
	}
	t.keepSpare(b, s)
	return false
}

// makeRoom reports whether b can take a member from g, and demotes a member
// of a crowded network if that is what it takes.
func (t *Table) makeRoom(b *bucket, g Subnet) bool {
	if t.crowded(b, g, 0) {
		return !t.config.StrictDiversity && len(b.members) < K
	}
	if len(b.members) < K {
		return true
	}
	i := t.overrepresented(b)
	if i < 0 {
		return false
	}
	t.keepSpare(b, b.members[i])
	b.members = slices.Delete(b.members, i, i+1)
	return true
}

// Heard records that another peer mentioned c. Hearsay can start a lookup,
// but is never handed on, and never overrules what we saw ourselves.
func (t *Table) Heard(c *Contact, now time.Time) {
	b := t.bucketFor(&c.position)
	if b == nil || !c.Dialable() {
		return
	}
	switch s := b.slot(&c.position); {
	case s != nil && s.failures > 0:
	case s != nil && (s.proven || c.SameAddrs(s.contact)):
		s.mentioned = now.UnixNano()
	default:
		t.takeSpare(b, &c.position)
		t.keepSpare(b, slot{contact: c, mentioned: now.UnixNano()})
	}
}

// Failed records that c did not answer, and reports whether it was a member.
// Its place goes to the freshest replacement, and it stays on as a spare: if
// the fault was ours, such contacts are the way back into the swarm.
func (t *Table) Failed(c *Contact, now time.Time) (evicted bool) {
	b := t.bucketFor(&c.position)
	if b == nil {
		return false
	}
	var s slot
	if i := b.member(&c.position); i >= 0 {
		s, evicted = b.members[i], true
		b.members = slices.Delete(b.members, i, i+1)
		t.promote(b)
	} else if s = t.takeSpare(b, &c.position); s.contact == nil {
		s.contact = c
	}
	s.at, s.failures = now.UnixNano(), min(s.failures+1, maxRetries+1)
	t.keepSpare(b, s)
	return evicted
}

// promote fills a free place in b with the replacement that answered last,
// preferring one that keeps the bucket diverse.
func (t *Table) promote(b *bucket) {
	best, bestCrowded := -1, true
	for i := range b.spares {
		s := &b.spares[i]
		if !s.alive() || !bestCrowded && s.at <= b.spares[best].at {
			continue
		}
		crowded := t.crowded(b, s.subnet, 0)
		if crowded && (t.config.StrictDiversity || !bestCrowded) {
			continue
		}
		if best < 0 || crowded != bestCrowded || s.at > b.spares[best].at {
			best, bestCrowded = i, crowded
		}
	}
	if best >= 0 {
		b.admit(t.removeSpare(b, best))
	}
}

// Standing is what a table knows of one peer.
type Standing struct {
	Contact *Contact // nil if the peer is unknown
	Member  bool
	Proven  bool          // it has answered us at some time
	Suspect bool          // its last request failed
	RTT     time.Duration // zero if none was measured
	// LeastRTT is about the round trip when neither side is busy.
	LeastRTT time.Duration
	Subnet   Subnet // where it last answered from
}

// Standing returns what the table knows of the peer at p.
func (t *Table) Standing(p *Position) Standing {
	if i := t.self.CommonBits(p); i < len(t.buckets) {
		if s := t.buckets[i].slot(p); s != nil {
			return Standing{s.contact, t.buckets[i].member(p) >= 0, s.proven, s.failures > 0, time.Duration(s.rtt) * time.Microsecond, time.Duration(s.least) * time.Microsecond, s.subnet}
		}
	}
	return Standing{}
}

// Len returns the number of members.
func (t *Table) Len() int {
	n := 0
	for i := range t.buckets {
		n += len(t.buckets[i].members)
	}
	return n
}

// bucketFor returns nil for the table's own position.
func (t *Table) bucketFor(p *Position) *bucket {
	i := t.self.CommonBits(p)
	if i == PositionBits {
		return nil
	}
	for len(t.buckets) <= i {
		t.buckets = append(t.buckets, bucket{})
	}
	return &t.buckets[i]
}
