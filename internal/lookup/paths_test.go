package lookup

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ringkad/ringkad/kbucket"
)

// infested is a swarm around the zero position, of which some are liars. They name
// only each other, and answer sooner than anyone else.
type infested struct {
	all    []*kbucket.Contact // nearest first
	liars  []*kbucket.Contact
	random *rand.Rand
}

func infest(all []*kbucket.Contact, share float64, seed uint64) infested {
	s := infested{all: all, random: rand.New(rand.NewPCG(seed, 1))}
	for _, c := range all {
		if s.random.Float64() < share {
			s.liars = append(s.liars, c)
		}
	}
	return s
}

func rankOf(contacts []*kbucket.Contact, c *kbucket.Contact) (int, bool) {
	return slices.BinarySearchFunc(contacts, c, func(a, b *kbucket.Contact) int { return new(kbucket.Position).Compare(a.Position(), b.Position()) })
}

// bucket returns K of the peers that share more bits with the target than c does.
func (s infested) bucket(c *kbucket.Contact) (named []*kbucket.Contact) {
	var target kbucket.Position
	bits := target.CommonBits(c.Position())
	size, _ := slices.BinarySearchFunc(s.all, bits, func(c *kbucket.Contact, bits int) int { return bits - target.CommonBits(c.Position()) })
	for size = max(size, kbucket.K); len(named) < kbucket.K; {
		member := s.all[s.random.IntN(size)]
		if i, known := rankOf(named, member); !known {
			named = slices.Insert(named, i, member)
		}
	}
	return named
}

// look returns when a lookup from the far side of the swarm ended, and the lookup.
func (s infested) look(paths bool) (*Lookup, time.Duration) {
	seeds, size := s.bucket(s.all[len(s.all)-1]), float64(len(s.all))
	l := New(Config{Width: 8, Patience: fixedPatience, Guard: Guard{SwarmSize: size}}, seeds)
	outlook := Outlook{SwarmSize: size, Delay: func(*kbucket.Contact) time.Duration { return 50 * ms }}
	if paths {
		outlook.Roots = func() []*kbucket.Contact { return seeds[:Paths] }
	}
	l.Open(outlook)
	due, now := map[*Candidate]time.Duration{}, time.Duration(0)
	for !l.Done() {
		for _, c := range l.Next(at(now)) {
			due[c] = now + 5*ms
			if _, lies := rankOf(s.liars, c.Contact); !lies {
				due[c] += 20*ms + time.Duration(s.random.IntN(60))*ms
			}
		}
		var first *Candidate
		for _, c := range l.candidates {
			if c.State == Asked && (first == nil || due[c] < due[first]) {
				first = c
			}
		}
		reply := s.bucket(first.Contact)
		if _, lies := rankOf(s.liars, first.Contact); lies {
			reply = s.liars[:kbucket.K]
		}
		now = due[first]
		l.Answer(first, reply, nil, at(now))
	}
	return l, now
}

func TestLiarsLeadOnlyTheirOwnPathsAstray(t *testing.T) {
	const runs = 400
	all, found := ranked(20_000), map[bool]int{}
	for seed := range uint64(runs) {
		for _, paths := range []bool{false, true} {
			s := infest(all, 0.2, seed)
			l, _ := s.look(paths)
			if slices.ContainsFunc(l.Front(), func(c *Candidate) bool {
				_, lies := rankOf(s.liars, c.Contact)
				return !lies && slices.Contains(all[:8], c.Contact)
			}) {
				found[paths]++
			}
		}
	}
	t.Logf("of %d lookups, %d reach an honest holder without paths, and %d with them", runs, found[false], found[true])
	if found[true] < runs*99/100 || found[false] > runs/2 {
		t.Fail()
	}
}

func TestPathsCostAnHonestSwarmLittle(t *testing.T) {
	all := ranked(20_000)
	requests, took := map[bool]int{}, map[bool]time.Duration{}
	for seed := range uint64(100) {
		for _, paths := range []bool{false, true} {
			l, end := infest(all, 0, seed).look(paths)
			requests[paths], took[paths] = requests[paths]+l.requests, took[paths]+end
		}
	}
	t.Logf("requests %v, time %v", requests, took)
	if 2*requests[true] > 3*requests[false] || 2*took[true] > 3*took[false] {
		t.Fail()
	}
}

func TestLiarCannotStallAPathWithTheDead(t *testing.T) {
	all := ranked(2000)
	front, dead, liar := all[:1], all[100:140], all[1000]
	l := New(Config{Width: 1, Patience: fixedPatience}, []*kbucket.Contact{front[0], liar})
	l.Open(Outlook{SwarmSize: 1, Roots: func() []*kbucket.Contact { return []*kbucket.Contact{liar} }})
	for _, c := range l.Next(at(0)) {
		l.Answer(c, dead, nil, at(0))
	}
	now := at(0)
	for l.Next(now); !l.Done(); l.Next(now) {
		now = l.Wake()
		l.Expire(now)
	}
	if now.After(at(200*ms)) || l.requests > 2+2*Paths {
		t.Fatalf("it ended after %v and %d requests", now.Sub(at(0)), l.requests)
	}
}
