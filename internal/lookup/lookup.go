// Package lookup decides a Kademlia lookup: whom to ask, how long to wait and
// when to stop. It does no I/O and reads no clock; a driver sends the requests
// and reports what came of them.
//
// A request is out to each of the best candidates at all times. One that is
// slow to answer gets a stand-in, and later is given up, but its answer counts
// whenever it comes.
//
// Two defences run beside that: disjoint paths, so that one liar cannot lead the
// whole lookup astray, and a front that widens where its peers may be one attacker's.
package lookup

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringkad/ringkad/kbucket"
)

const (
	// maxRequests ends a lookup that liars keep feeding with ever closer
	// peers. An honest one among a million peers needs about 150.
	maxRequests = 500

	// maxAttempts bounds how often new addresses earn a peer another try.
	maxAttempts = 3

	// neighbourReach is how many peers may be closer to the target than one of its
	// neighbours. Any liar can name a peer that is farther than itself.
	neighbourReach = 3 * kbucket.K

	// A peer that has just completed a handshake is alive, so a late answer is
	// lost packets rather than death, and worth this much more patience.
	reachedFactor = 4
)

// State is how far a candidate has got.
type State uint8

// The states of a candidate.
const (
	Heard    State = iota // not asked yet
	Asked                 // a request is out
	Slow                  // still awaited, but another was asked in its stead
	Silent                // no longer awaited
	Failed                // its request ended in an error
	Answered              // it replied
)

// String returns the state's name in lower case.
func (s State) String() string {
	return [...]string{"heard", "asked", "slow", "silent", "failed", "answered"}[s]
}

// Candidate is one peer in a lookup. Only the lookup changes it.
type Candidate struct {
	Contact *kbucket.Contact
	State   State
	Via     *Candidate    // who first named it; nil for a seed, or if a survey found it
	Hop     int           // 1 for a seed
	AskedAt time.Time     // zero until it is asked
	Took    time.Duration // from AskedAt to its answer or failure

	// Fringe marks a candidate at the edge of the K closest, or past it, while
	// closer ones are late or likely to be. Replies stop at K, dead peers included, so nobody may
	// name the live peers around it: it should be asked for its own neighbours too.
	Fringe bool
	// Neighbour marks a candidate that is itself closer to the target than a
	// peer in its reply, and so knows the target's surroundings first hand.
	Neighbour bool

	patience Patience
	since    time.Time // when the present step, handshake or request, began
	pending  int       // requests that are out
	attempts int
	held     bool // it is not asked while the lookup is holding
	moved    bool // it has addresses that no request has tried
	located  bool // subnet is where it answered from, and not its claim
	subnet   kbucket.Subnet
	claimant *kbucket.Contact // from which that claim was read
	named    []*Candidate     // its reply, if there are paths
}

// GivenUp reports whether the lookup can end without c.
func (c *Candidate) GivenUp() bool { return c.State == Silent || c.State == Failed }

func (c *Candidate) awaited() bool { return c.State == Asked || c.State == Slow }

// Config describes a lookup.
type Config struct {
	Target kbucket.Position
	// Width is how many of the closest live peers must answer.
	Width int
	// Reserve is how many more than Width to ask, where many are dead.
	Reserve int
	// Patience is called for each peer as it is asked.
	Patience func(*kbucket.Contact) Patience
	// Guard says what the swarm is like. The zero value takes any reply as plausible.
	Guard Guard
	// Widening says what to do about a front that Guard doubts.
	Widening Widening
	// Budget bounds the requests. Zero means 500.
	Budget int
}

// Lookup is the state of one lookup. It is not safe for concurrent use.
type Lookup struct {
	config     Config
	candidates []*Candidate // nearest first
	room       []Candidate  // one allocation for all the seeds
	extra      int          // how many more than Width must answer
	survey     surveyState
	requests   int
	answers    int
	// Open sets these.
	opening int  // how many to ask until the first reply; 0 is all
	covered bool // the seeds are probably the result
	scouts  []*Candidate
	holding bool
	roots   []*Candidate // of the paths
	home    float64      // the distance within which a path has arrived
	// stretch scales all patience by the worst lateness seen in this lookup,
	// so that a link that has just slowed down does not make everyone look dead.
	stretch float64
}

// New starts a lookup from the given seeds.
func New(config Config, seeds []*kbucket.Contact) *Lookup {
	config.Budget = cmp.Or(config.Budget, maxRequests)
	l := &Lookup{config: config, stretch: 1, candidates: make([]*Candidate, 0, len(seeds)), room: make([]Candidate, len(seeds))}
	for _, c := range seeds {
		l.add(c, nil)
	}
	return l
}

// Next returns the candidates to ask now. The driver owes one call of Answer
// or Fail for each.
func (l *Lookup) Next(now time.Time) []*Candidate {
	var ask []*Candidate
	wanted, reserve, late := l.width(), l.config.Reserve, 0
	if l.answers == 0 && l.opening > 0 {
		wanted, reserve = l.opening, 0
	}
	for _, c := range l.scouts {
		l.ask(c, now)
	}
	ask, l.scouts = l.scouts, nil
	if l.holding = l.holding && (l.requests == 0 || l.onTime()); l.holding {
		reserve = 0
	}
	for rank, c := range l.candidates {
		// Where some are late, some stand-ins will be too: ask half as many
		// again now, rather than wait out each in turn.
		if wanted+max(reserve-late, late/2) <= 0 {
			break
		}
		fringe := late+reserve > 0 && rank >= kbucket.K-max(late, 2*reserve/3)
		again := c.moved && c.State != Asked || fringe && !c.Fringe && c.State == Answered
		if c.held && l.holding {
			wanted--
			continue
		}
		if (c.State == Heard || again) && !l.spent() {
			l.ask(c, now)
			c.Fringe = fringe
			ask = append(ask, c)
		}
		if c.State == Asked || c.State == Answered {
			wanted--
		} else if c.patience.hedged() {
			late++
		}
	}
	for _, c := range append(l.tips(), l.beyond()...) {
		if (c.State == Heard || c.moved && c.State != Asked) && !l.spent() {
			l.ask(c, now)
			ask = append(ask, c)
		}
	}
	return ask
}

func (l *Lookup) width() int  { return l.config.Width + l.extra }
func (l *Lookup) spent() bool { return l.requests >= l.config.Budget }

// onTime reports whether some request is out, and none is late or has failed.
func (l *Lookup) onTime() bool {
	out := false
	for _, c := range l.candidates {
		if out = out || c.State == Asked; c.State == Slow || c.GivenUp() {
			return false
		}
	}
	return out
}

func (l *Lookup) ask(c *Candidate, now time.Time) {
	c.State, c.AskedAt, c.since, c.moved = Asked, now, now, false
	c.patience = l.config.Patience(c.Contact)
	c.pending++
	c.attempts++
	l.requests++
}

// Expire moves on the candidates whose patience has run out by now. It returns
// those that have used up even their Timeout, and so are probably dead.
func (l *Lookup) Expire(now time.Time) (timedOut []*Candidate) {
	for _, c := range l.candidates {
		for c.awaited() && !now.Before(l.deadline(c)) {
			if c.State++; c.State == Silent && now.Sub(c.since) >= c.patience.Timeout {
				timedOut = append(timedOut, c)
			}
		}
	}
	return timedOut
}

// deadline returns when an awaited candidate moves to its next state.
func (l *Lookup) deadline(c *Candidate) time.Time {
	wait := c.patience.GiveUp
	if c.State == Asked {
		wait = c.patience.Slow
	} else if l.answers == 0 {
		wait = c.patience.Timeout // with nobody to compare it to, the delay may be ours
	}
	return c.since.Add(min(time.Duration(float64(wait)*l.stretch), c.patience.Timeout))
}

// Wake returns when Expire must be called if nothing happens first, or the zero
// time if nobody is awaited.
func (l *Lookup) Wake() time.Time {
	var wake time.Time
	for _, c := range l.candidates {
		if c.awaited() {
			if at := l.deadline(c); wake.IsZero() || at.Before(wake) {
				wake = at
			}
		}
	}
	return wake
}

// Reach records that a new connection to c is up, and its request on the way.
func (l *Lookup) Reach(c *Candidate, now time.Time) {
	if c.State == Answered {
		return
	}
	l.noteLateness(c, now)
	c.State, c.since = Asked, now
	c.patience.GiveUp *= reachedFactor
	c.patience.Timeout = max(c.patience.Timeout, c.patience.GiveUp)
}

// Answer records c's reply: the peers it knows closest to the target, and, if
// it is on the fringe, those around itself.
func (l *Lookup) Answer(c *Candidate, closer, around []*kbucket.Contact, now time.Time) {
	l.noteLateness(c, now)
	c.State, c.Took, c.moved = Answered, now.Sub(c.AskedAt), false
	c.pending--
	l.answers++
	c.Neighbour = c.Neighbour || len(closer) >= kbucket.K-1 && l.distance(c)*l.config.Guard.SwarmSize <= neighbourReach && slices.ContainsFunc(closer, func(contact *kbucket.Contact) bool {
		return l.config.Target.Compare(c.Contact.Position(), contact.Position()) < 0
	})
	before := len(l.candidates)
	for _, contact := range closer {
		if l.plausible(len(l.candidates)-before, contact) {
			if named := l.add(contact, c); l.roots != nil {
				c.named = append(c.named, named)
			}
		}
	}
	for _, contact := range around {
		if l.plausible(len(l.candidates)-before, contact) {
			l.add(contact, c)
		}
	}
}

// Fail records that a request to c ended in an error.
func (l *Lookup) Fail(c *Candidate, now time.Time) {
	if c.pending--; c.pending == 0 && c.State != Answered {
		c.State, c.Took = Failed, now.Sub(c.AskedAt)
	}
}

// Holding reports whether some of the front are left unasked for now.
func (l *Lookup) Holding() bool { return l.holding }

// Widen asks for one more of the closest peers.
func (l *Lookup) Widen() { l.extra++ }

func (l *Lookup) noteLateness(c *Candidate, now time.Time) {
	l.stretch = max(l.stretch, float64(now.Sub(c.since))/float64(c.patience.Slow))
}

func (l *Lookup) find(contact *kbucket.Contact) (int, bool) {
	return slices.BinarySearchFunc(l.candidates, contact, func(c *Candidate, contact *kbucket.Contact) int {
		return l.config.Target.Compare(c.Contact.Position(), contact.Position())
	})
}

func (l *Lookup) add(contact *kbucket.Contact, via *Candidate) (c *Candidate) {
	i, known := l.find(contact)
	switch {
	case known:
		// A peer that has moved is named at its old address by some, and at its
		// new one by others.
		if c = l.candidates[i]; c.State != Answered && c.attempts < maxAttempts {
			if merged := c.Contact.Merge(contact); merged != c.Contact {
				c.Contact, c.moved = merged, c.State != Heard
			}
		}
		return c
	case len(l.room) > 0:
		c, l.room = &l.room[0], l.room[1:]
	default:
		c = &Candidate{}
	}
	if c.Contact, c.Via, c.Hop = contact, via, 1; via != nil {
		c.Hop += via.Hop
	}
	l.candidates = slices.Insert(l.candidates, i, c)
	return c
}
