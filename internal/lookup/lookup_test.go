package lookup

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/kbucket"
)

const ms = time.Millisecond

func at(d time.Duration) time.Time { return time.Unix(1_700_000_000, 0).Add(d) }

func fixedPatience(*kbucket.Contact) Patience {
	return Patience{Slow: 100 * ms, GiveUp: 300 * ms, Timeout: 3000 * ms}
}

func contactAt(id string, port int) *kbucket.Contact {
	return kbucket.NewContact(peer.ID(id), []ma.Multiaddr{ma.StringCast(fmt.Sprintf("/ip4/127.0.0.1/tcp/%d", port))})
}

// ranked returns n contacts, nearest to the zero position first.
func ranked(n int) []*kbucket.Contact {
	var target kbucket.Position
	contacts := make([]*kbucket.Contact, n)
	for i := range contacts {
		contacts[i] = contactAt(fmt.Sprint(i), 1)
	}
	slices.SortFunc(contacts, func(a, b *kbucket.Contact) int { return target.Compare(a.Position(), b.Position()) })
	return contacts
}

// script is a lookup of width 2 among four seeds, named by rank.
type script struct {
	*Lookup
	t *testing.T
}

func newScript(t *testing.T) script {
	s := script{New(Config{Width: 2, Patience: fixedPatience}, ranked(4)), t}
	s.expectAsks(0, 0, 1)
	return s
}

func (s script) expectAsks(now time.Duration, want ...int) {
	s.t.Helper()
	s.Expire(at(now))
	var got []int
	for _, c := range s.Next(at(now)) {
		got = append(got, slices.Index(s.candidates, c))
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("at %v it asks %v, want %v", now, got, want)
	}
}

func (s script) answer(now time.Duration, rank int, closer ...*kbucket.Contact) {
	s.Answer(s.candidates[rank], closer, nil, at(now))
}

func (s script) expectDone(want bool) {
	s.t.Helper()
	if s.Done() != want {
		s.t.Fatalf("done is %v", !want)
	}
}

func TestSilentPeerGetsAStandInAndIsLeftBehind(t *testing.T) {
	s := newScript(t)
	s.answer(50*ms, 1)
	s.expectAsks(99 * ms)
	s.expectAsks(100*ms, 2)
	s.answer(150*ms, 2)
	s.expectDone(false)
	if !s.Wake().Equal(at(300 * ms)) {
		t.Fatal(s.Wake())
	}
	s.expectAsks(300 * ms)
	s.expectDone(true)
}

func TestLateAnswerStillCounts(t *testing.T) {
	s := newScript(t)
	s.answer(50*ms, 1)
	s.expectAsks(300*ms, 2)
	s.answer(310*ms, 0)
	s.expectDone(true)
	if front := s.Front(); front[0] != s.candidates[0] {
		t.Fatal("the late peer is not in the result")
	}
}

func TestNobodyIsGivenUpEarlyWhileAllAreSilent(t *testing.T) {
	s := newScript(t)
	s.expectAsks(100*ms, 2, 3)
	s.answer(1000*ms, 0) // ten times the patience: the link has slowed down
	s.expectAsks(1000 * ms)
	if s.candidates[1].GivenUp() {
		t.Fatal("a peer no later than the first answer was given up")
	}
}

func TestHandshakeEarnsMorePatience(t *testing.T) {
	s := newScript(t)
	s.answer(50*ms, 1)
	s.Reach(s.candidates[0], at(90*ms))
	s.expectAsks(1000*ms, 2)
	s.answer(1050*ms, 2)
	s.expectDone(false)
}

func TestNewAddressEarnsAnotherTry(t *testing.T) {
	s := newScript(t)
	s.Fail(s.candidates[0], at(10*ms))
	s.answer(50*ms, 1, contactAt(string(s.candidates[0].Contact.ID()), 2))
	s.expectAsks(50*ms, 0)
}

func TestLiarsCannotProlongALookupForEver(t *testing.T) {
	lies := ranked(2 * maxRequests)
	l := New(Config{Width: 1, Patience: fixedPatience}, lies[len(lies)-1:])
	for asked := 1; !l.Done(); asked++ {
		for _, c := range l.Next(at(0)) {
			l.Answer(c, lies[len(lies)-1-asked:][:1], nil, at(0))
		}
	}
	if l.requests != maxRequests {
		t.Fatalf("it ended after %d requests", l.requests)
	}
}

// The model has real tables, random delays and a quarter of the peers dead.
func TestFindsTheClosestLivePeersWhateverTheOrder(t *testing.T) {
	all := ranked(400)
	random := rand.New(rand.NewPCG(1, 1))
	tables := map[*kbucket.Contact]*kbucket.Table{}
	for _, c := range all {
		tables[c] = kbucket.New(c.Position(), kbucket.Config{SpareBytes: 1})
		for _, i := range random.Perm(len(all)) {
			tables[c].Seen(all[i], kbucket.Sighting{At: at(0)})
		}
	}
	found, runs := 0, 400
	for run := range runs {
		target, dead := kbucket.PositionOf(fmt.Sprint("key", run)), map[*kbucket.Contact]bool{}
		for _, c := range all {
			dead[c] = random.IntN(4) == 0
		}
		l := New(Config{Target: target, Width: kbucket.K, Reserve: 8, Patience: fixedPatience}, tables[all[run%len(all)]].Closest(&target, kbucket.K))
		l.Open(Outlook{SwarmSize: float64(len(all)), Most: 10, Delay: func(*kbucket.Contact) time.Duration { return 50 * ms }})
		replay(l, random, tables, dead)
		slices.SortFunc(all, func(a, b *kbucket.Contact) int { return target.Compare(a.Position(), b.Position()) })
		want := slices.DeleteFunc(slices.Clone(all), func(c *kbucket.Contact) bool { return dead[c] })[:kbucket.K]
		for _, c := range l.Front() {
			if slices.Contains(want, c.Contact) {
				found++
			}
		}
	}
	if share := float64(found) / float64(runs*kbucket.K); share < 0.99 {
		t.Fatalf("found %.4f of the closest live peers", share)
	}
}

func replay(l *Lookup, random *rand.Rand, tables map[*kbucket.Contact]*kbucket.Table, dead map[*kbucket.Contact]bool) {
	type reply struct {
		from *Candidate
		at   time.Time
	}
	var replies []reply
	for now := at(0); !l.Done(); l.Expire(now) {
		for _, c := range l.Next(now) {
			if !dead[c.Contact] {
				replies = append(replies, reply{c, now.Add(time.Duration(random.IntN(100)) * ms)})
			}
		}
		slices.SortFunc(replies, func(a, b reply) int { return a.at.Compare(b.at) })
		if now = l.Wake(); len(replies) > 0 && replies[0].at.Before(now) {
			c, table := replies[0].from, tables[replies[0].from.Contact]
			var around []*kbucket.Contact
			if c.Fringe {
				around = table.Closest(c.Contact.Position(), kbucket.K)
			}
			now, replies = replies[0].at, replies[1:]
			l.Answer(c, table.Closest(&l.config.Target, kbucket.K), around, now)
		}
	}
}

func TestPatienceFollowsTheNetwork(t *testing.T) {
	var pace Pace
	for _, step := range []time.Duration{2 * ms, 2000 * ms, 100 * ms} {
		for range paceWindow {
			pace.Succeeded(step)
		}
		p := pace.Patience(kbucket.Standing{}, Quick)
		if p.Slow <= step || p.Slow > 2*step+jitter || p.GiveUp < p.Slow+resend {
			t.Fatalf("with steps of %v, patience is %+v", step, p)
		}
	}
	healthy := pace.Patience(kbucket.Standing{}, Quick)
	for range 100 {
		pace.Failed()
		pace.Succeeded(100 * ms)
	}
	if pace.Patience(kbucket.Standing{}, Quick).GiveUp >= healthy.GiveUp || pace.Reserve(20) != 15 {
		t.Fatal("deaths did not shorten patience and widen lookups")
	}
	if far := pace.Patience(kbucket.Standing{RTT: time.Second}, Quick); far.Slow <= time.Second {
		t.Fatalf("a peer known to be far gets %+v", far)
	}
	if holder, suspect := pace.Patience(kbucket.Standing{}, Thorough), pace.Patience(kbucket.Standing{Suspect: true}, Thorough); holder.GiveUp < minTimeout || suspect.GiveUp >= minTimeout {
		t.Fatalf("a holder gets %+v and a suspect %+v", holder, suspect)
	}
	for range 10 {
		pace.Succeeded(9 * time.Second)
	}
	if pace.Typical() > 300*ms {
		t.Fatalf("a few held-up answers made the typical request %v", pace.Typical())
	}
}
