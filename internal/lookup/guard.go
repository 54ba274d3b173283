package lookup

import (
	"math"
	"net/netip"
	"slices"

	"github.com/ringkad/ringkad/kbucket"
)

// These distances are in widths of the front: at 1, it would just hold its peers.
const (
	// regionReach is how far a dense front widens. It is a dozen honest servers for
	// an entry, and still several if the swarm's size is overrated.
	regionReach = 1.5
	// mixReach is how far a front looks for other subnets. It bounds the load on a
	// peer whose subnet is rare, as a multiple of the usual.
	mixReach = 8
)

// maxSurveyBits bounds the hashes that it takes to find a key in a part of a region.
const maxSurveyBits = 18

// Guard is what a node knows of its swarm, to tell an attack from chance.
type Guard struct {
	// SwarmSize is zero while it is unknown, and then nothing is doubted.
	SwarmSize float64
	// Diverse says that honest peers come from many subnets.
	Diverse bool
}

// GuardOf returns the guard of a table that has been refreshed.
func GuardOf(table *kbucket.Table) Guard { return Guard{table.SwarmSize(), table.Diverse()} }

// WaryGuardOf is GuardOf for deleting. Ids next to a key are next to its holders too,
// so it goes by a size that those cannot inflate.
func WaryGuardOf(table *kbucket.Table) Guard { return Guard{table.SampledSize(), table.Diverse()} }

// Doubts reports whether a lookup would widen a front of these peers, nearest first.
// Around returns the K closest.
func (g Guard) Doubts(target *kbucket.Position, front []*kbucket.Contact, subnet func(*kbucket.Contact) kbucket.Subnet, around func() []*kbucket.Contact) bool {
	switch {
	case g.SwarmSize == 0 || len(front) < minOpening: // so few are the whole swarm
		return false
	case kbucket.Dense(target, front[len(front)-1].Position(), len(front), g.SwarmSize):
		return true
	case !g.Diverse:
		return false
	}
	mix := mixFor(front, around(), subnet)
	return slices.ContainsFunc(front, func(c *kbucket.Contact) bool { return !mix.Add(subnet(c)) })
}

// mixFor bars from the start those subnets of a front that crowd a whole reply. Several
// could otherwise share a small front among them.
func mixFor[Peer any](front, around []Peer, subnet func(Peer) kbucket.Subnet) kbucket.Mix {
	mix, reply := kbucket.NewMix(len(front)), kbucket.NewMix(kbucket.K)
	for _, p := range around {
		if g := subnet(p); !reply.Add(g) && slices.ContainsFunc(front, func(p Peer) bool { return subnet(p) == g }) {
			mix.Bar(g)
		}
	}
	return mix
}

// Widening says what a lookup does about a front that may be one attacker's.
type Widening uint8

const (
	// Narrow returns just the closest.
	Narrow Widening = iota
	// Wide adds the whole region to a front that is implausibly dense, and peers
	// of other subnets to one that a few crowd.
	Wide
	// Surveying is Wide, and also has the region searched if replies cannot list it.
	Surveying
)

type surveyState uint8

const (
	unsurveyed surveyState = iota
	surveying
	surveyed
)

// rank returns c's distance in widths of the front.
func (l *Lookup) rank(c *Candidate) float64 {
	return l.distance(c) * l.config.Guard.SwarmSize / float64(l.config.Width)
}

func (l *Lookup) guarded() bool { return l.config.Widening != Narrow && l.config.Guard.SwarmSize > 0 }

// dense reports whether the front is too close to the target for chance, or a whole
// reply is: those need not answer to hide the honest peers.
func (l *Lookup) dense() bool {
	if !l.guarded() {
		return false
	}
	near := func(c *Candidate, n int) bool {
		return c != nil && kbucket.Dense(&l.config.Target, c.Contact.Position(), n, l.config.Guard.SwarmSize)
	}
	return near(l.nth(l.config.Width), l.config.Width) || len(l.candidates) >= kbucket.K && near(l.candidates[kbucket.K-1], kbucket.K)
}

// beyond returns the candidates that widening adds to the front.
func (l *Lookup) beyond() []*Candidate {
	added, _ := l.widen()
	return added
}

// widen also returns how many candidates it passed over for their subnet. Those
// that are late count for nothing: invented ones could use up an honest subnet's share.
func (l *Lookup) widen() (added []*Candidate, crowding int) {
	dense := l.dense()
	if !dense && (!l.guarded() || !l.config.Guard.Diverse) {
		return nil, 0
	}
	onTime := make([]*Candidate, 0, kbucket.K)
	for _, c := range l.candidates {
		if len(onTime) < kbucket.K && !l.late(c) {
			onTime = append(onTime, c)
		}
	}
	mix, inner := mixFor(onTime[:min(len(onTime), l.config.Width)], onTime, l.subnet), l.width()
	for _, c := range l.candidates {
		if l.out(c) {
			continue
		}
		if inner--; inner < 0 && (l.rank(c) > mixReach || mix.Full() && (!dense || l.rank(c) > regionReach)) {
			break
		}
		if !l.late(c) && !mix.Add(l.subnet(c)) {
			crowding++
		} else if inner < 0 {
			added = append(added, c)
		}
	}
	if !dense && crowding == 0 {
		return nil, 0
	}
	return added, crowding
}

func (l *Lookup) subnet(c *Candidate) kbucket.Subnet {
	switch {
	case !l.config.Guard.Diverse:
		return kbucket.NoSubnet
	case !c.located && c.claimant != c.Contact:
		c.subnet, c.claimant = c.Contact.Subnet(), c.Contact
	}
	return c.subnet
}

// Locate records the address from which c has answered, which is not valid if
// that is unknown.
func (l *Lookup) Locate(c *Candidate, from netip.Addr) {
	if c.located, c.subnet = true, kbucket.Unlocated; from.IsValid() {
		c.subnet = kbucket.SubnetOf(from)
	}
}

// Doubted reports whether the closest may be one attacker's.
func (l *Lookup) Doubted() bool {
	_, crowding := l.widen()
	return crowding > 0 || l.dense()
}

// Besieged reports whether the doubt is far past chance, so that other nodes share it
// whatever their tables are like.
func (l *Lookup) Besieged() bool {
	if _, crowding := l.widen(); 2*crowding >= l.config.Width {
		return true
	}
	last := l.nth(2 * l.config.Width)
	return l.guarded() && last != nil && kbucket.Dense(&l.config.Target, last.Contact.Position(), l.config.Width, l.config.Guard.SwarmSize)
}

// plausible reports whether a reply that has brought so many new candidates may
// bring this one. A liar can invent any number next to the target, and use up
// the budget before an honest peer is asked. Once there is a survey, replies need
// add only what is too close to the target for that to find.
func (l *Lookup) plausible(brought int, c *kbucket.Contact) bool {
	if l.survey != unsurveyed {
		return brought == 0
	}
	size, free := l.config.Guard.SwarmSize, max(l.config.Width, kbucket.K/2)
	return brought < free || size == 0 || float64(brought-free) < 2*size*l.config.Target.Distance(c.Position())
}

// surveyDue reports whether the region is to be widened to, and has more
// candidates than a reply can list.
func (l *Lookup) surveyDue() bool {
	return l.config.Widening == Surveying && l.survey == unsurveyed && len(l.candidates) >= kbucket.K &&
		l.rank(l.candidates[kbucket.K-1]) <= regionReach && l.dense()
}

// Survey returns, once, the parts of a dense region whose peers the replies may have
// left out, and how finely it is worth cutting them. The driver then owes a call
// of Surveyed.
func (l *Lookup) Survey() (parts []kbucket.Prefix, maxBits int, due bool) {
	if !l.surveyDue() {
		return nil, 0, false
	}
	l.survey = surveying
	size := l.config.Guard.SwarmSize
	maxBits = min(int(math.Ceil(math.Log2(size)))+1, maxSurveyBits)
	bits := min(max(0, int(math.Log2(size/regionReach/float64(l.config.Width)))), maxBits)
	return l.Unseen(l.config.Target.Prefix(bits), maxBits), maxBits, true
}

// Surveyed takes the peers that a search of those parts has heard of.
func (l *Lookup) Surveyed(found []*kbucket.Contact) {
	l.survey = surveyed
	for _, contact := range found {
		l.add(contact, nil)
	}
}

// Credible returns, of a lookup with paths, the peers that have answered, and those
// named by one whose others mostly did, or were not needed. Some may come twice.
func (l *Lookup) Credible() (contacts []*kbucket.Contact) {
	for _, c := range l.candidates {
		if c.State != Answered {
			continue
		}
		credit := 0
		for _, named := range c.named {
			if named.State == Answered {
				credit++
			} else if named.State != Heard || l.spent() {
				credit -= 2
			}
		}
		contacts = append(contacts, c.Contact)
		for _, named := range c.named {
			if credit > 0 && !named.GivenUp() {
				contacts = append(contacts, named.Contact)
			}
		}
	}
	return contacts
}
