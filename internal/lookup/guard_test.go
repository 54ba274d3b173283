package lookup

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/kbucket"
)

// ground returns n contacts that share so many bits with the zero position.
func ground(n, bits int, seed uint64) (contacts []*kbucket.Contact) {
	random := rand.New(rand.NewPCG(seed, 2))
	for range n {
		contacts = append(contacts, contactAt(new(kbucket.Position).Prefix(bits).Key(random), 1))
	}
	return contacts
}

func inSubnet(c *kbucket.Contact, subnet int) *kbucket.Contact {
	return kbucket.NewContact(c.ID(), []ma.Multiaddr{ma.StringCast(fmt.Sprintf("/ip4/130.%d.0.1/tcp/1", subnet))})
}

// answerAll ends a lookup among peers that name nobody, and answer from where
// locate says. It returns the front.
func answerAll(l *Lookup, locate func(*kbucket.Contact) *kbucket.Contact) (front []peer.ID) {
	for ask := l.Next(at(0)); len(ask) > 0; ask = l.Next(at(0)) {
		for _, c := range ask {
			l.Answer(c, nil, nil, at(0))
			l.Locate(c, netip.MustParseAddr(locate(c.Contact).AddrInfo().Addrs[0][0].Value()))
		}
	}
	for _, c := range l.Front() {
		front = append(front, c.Contact.ID())
	}
	return front
}

func asClaimed(c *kbucket.Contact) *kbucket.Contact { return c }

func guarded(widening Widening, diverse bool, seeds ...[]*kbucket.Contact) *Lookup {
	return New(Config{Width: 8, Patience: fixedPatience, Guard: Guard{1000, diverse}, Widening: widening}, slices.Concat(seeds...))
}

func TestDenseFrontWidensToItsRegion(t *testing.T) {
	honest := ranked(1000)[2:40]
	region := slices.IndexFunc(honest, func(c *kbucket.Contact) bool { return new(kbucket.Position).Distance(c.Position()) > 0.012 })
	for _, c := range []struct {
		widening     Widening
		ids, front   int
		doubt, siege bool
	}{
		{Wide, 7, 8, false, false}, {Wide, 8, 8 + region, true, false}, {Wide, 15, 15 + region, true, false},
		{Wide, 16, 16 + region, true, true}, {Narrow, 45, 8, false, false},
	} {
		l := guarded(c.widening, false, honest, ground(c.ids, 12, 1))
		if front := answerAll(l, asClaimed); len(front) != c.front || l.Doubted() != c.doubt || l.Besieged() != c.siege || !l.Done() {
			t.Errorf("%+v: the front has %d, doubted is %v and besieged %v", c, len(front), l.Doubted(), l.Besieged())
		}
	}
}

func TestMajorityOfADenseFrontIsNotTrusted(t *testing.T) {
	l := guarded(Wide, false, ranked(1000)[:40], ground(8, 14, 1))
	ask := l.Next(at(0))
	for _, c := range ask[:len(ask)-1] {
		l.Answer(c, nil, nil, at(0))
	}
	if l.Trusted() {
		t.Fatal("it does not wait for the last of the region")
	} else if l.Expire(at(100 * ms)); !l.Trusted() {
		t.Fatal("it waits for one that is late")
	}
}

func TestRegionThatNoReplyCanListIsSurveyedOnce(t *testing.T) {
	l := guarded(Surveying, false, ground(kbucket.K, 12, 1))
	answerAll(l, asClaimed)
	parts, _, due := l.Survey()
	if _, _, again := l.Survey(); !due || again || l.Done() || l.Trusted() {
		t.Fatal("it did not wait for one survey")
	}
	if got := fmt.Sprint(parts); got != "[0000001 00000001 000000001 0000000001 00000000001]" {
		t.Fatalf("it surveys %s", got)
	}
	hidden := ranked(1000)[3]
	l.Surveyed([]*kbucket.Contact{hidden})
	if !slices.Contains(answerAll(l, asClaimed), hidden.ID()) || !l.Done() {
		t.Fatal("what the survey found is not in the front")
	}
}

func TestFrontTakesInOtherSubnetsWhereAFewCrowdIt(t *testing.T) {
	all := ranked(1000)[:40]
	// The first so many lie in one subnet, and each of the others in its own.
	placed := func(crowd int) func(*kbucket.Contact) *kbucket.Contact {
		return func(c *kbucket.Contact) *kbucket.Contact {
			rank, _ := rankOf(all, c)
			return inSubnet(c, max(0, rank+1-crowd))
		}
	}
	for _, c := range []struct {
		diverse, truthful      bool
		crowd, front, requests int
	}{
		{true, true, 2, 8, 8}, {true, true, 3, 11, 11}, {true, true, 14, 16, 16},
		{true, false, 14, 16, 22}, // only its answer gives each one away
		{false, true, 14, 8, 8},
	} {
		var seeds []*kbucket.Contact
		for _, contact := range all {
			if c.truthful {
				seeds = append(seeds, placed(c.crowd)(contact))
			} else {
				seeds = append(seeds, placed(0)(contact))
			}
		}
		l := guarded(Wide, c.diverse, seeds)
		if front := answerAll(l, placed(c.crowd)); len(front) != c.front || l.requests != c.requests {
			t.Errorf("%+v: the front has %d, after %d requests", c, len(front), l.requests)
		}
		subnet := func(contact *kbucket.Contact) kbucket.Subnet { return placed(c.crowd)(contact).Subnet() }
		if l.config.Guard.Doubts(&l.config.Target, all[:8], subnet, func() []*kbucket.Contact { return all[:kbucket.K] }) != l.Doubted() {
			t.Errorf("%+v: the guard and the lookup disagree", c)
		}
	}
}

func TestOneReplyBringsOnlyAPlausibleNumberOfPeers(t *testing.T) {
	all := ranked(1000)
	for _, c := range []struct {
		reply []*kbucket.Contact
		want  int
	}{{all[:2*kbucket.K], 2 * kbucket.K}, {ground(2*kbucket.K, 12, 1), kbucket.K/2 + 1}} {
		l := guarded(Narrow, false, all[999:])
		if l.Answer(l.Next(at(0))[0], c.reply, nil, at(0)); len(l.candidates)-1 != c.want {
			t.Errorf("it took %d, want %d", len(l.candidates)-1, c.want)
		}
	}
}

func TestLookupThatRunsOutOfRequestsSaysSo(t *testing.T) {
	for budget, want := range map[int]bool{7: true, 8: false} {
		l := New(Config{Width: 8, Patience: fixedPatience, Budget: budget}, ranked(20))
		if answerAll(l, asClaimed); !l.Done() || l.Misled() != want {
			t.Errorf("with %d requests, misled is %v", budget, !want)
		}
	}
}

func TestSubnetsCannotShareAFrontAmongThem(t *testing.T) {
	all := ranked(1000)[:40]
	place := func(c *kbucket.Contact) *kbucket.Contact {
		rank, _ := rankOf(all, c)
		if rank < kbucket.K {
			rank %= 4
		}
		return inSubnet(c, rank)
	}
	var seeds []*kbucket.Contact
	for _, c := range all {
		seeds = append(seeds, place(c))
	}
	l := guarded(Wide, true, seeds)
	doubts := l.config.Guard.Doubts(&l.config.Target, seeds[:8], (*kbucket.Contact).Subnet, func() []*kbucket.Contact { return seeds[:kbucket.K] })
	if front := answerAll(l, asClaimed); len(front) != 16 || !l.Besieged() || !doubts {
		t.Fatalf("the front has %d, and the guard's doubt is %v", len(front), doubts)
	}
}

func TestInventedPeersCannotUseUpAnHonestSubnetsShare(t *testing.T) {
	honest := inSubnet(ranked(1000)[3], 200)
	seeds := []*kbucket.Contact{honest}
	for i, c := range ground(8, 16, 1) {
		seeds = append(seeds, inSubnet(c, i))
	}
	for _, c := range ground(4, 13, 2) {
		seeds = append(seeds, inSubnet(c, 200))
	}
	l := guarded(Wide, true, seeds)
	for now := at(0); ; now = l.Wake() {
		l.Expire(now)
		for _, c := range l.Next(now) {
			if c.Contact == honest {
				return
			} else if c.Contact.Subnet() != honest.Subnet() {
				l.Answer(c, nil, nil, now)
			}
		}
		if l.Trusted() {
			t.Fatal("the ground ids are trusted")
		}
	}
}
