package ring

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/election"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const tick = 50 * time.Millisecond

// model runs machines on a network that delays, reorders, repeats and loses.
type model struct {
	t        *testing.T
	random   *rand.Rand
	now      time.Time
	servers  []*kbucket.Contact
	machines map[*kbucket.Contact]*Machine
	inFlight []flight
	loss     float64
	leaders  map[protocol.ViewID]peer.ID
}

type flight struct {
	from *kbucket.Contact
	Send
}

func newModel(t *testing.T, seed uint64, size int) *model {
	w := &model{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1_700_000_000, 0),
		machines: map[*kbucket.Contact]*Machine{}, leaders: map[protocol.ViewID]peer.ID{},
	}
	for i := range size {
		c := kbucket.NewContact(peer.ID(fmt.Sprint(seed, "/", i)), nil)
		w.servers, w.machines[c] = append(w.servers, c), NewMachine(c, func() uint64 { return w.random.Uint64N(4) })
	}
	w.inform(1)
	return w
}

func (w *model) others(c *kbucket.Contact) []*kbucket.Contact {
	return slices.DeleteFunc(slices.Clone(w.servers), func(other *kbucket.Contact) bool { return other == c })
}

// inform has each server know a random share of the others.
func (w *model) inform(share float64) {
	for _, c := range w.servers {
		w.machines[c].Observe(slices.DeleteFunc(w.others(c), func(*kbucket.Contact) bool { return w.random.Float64() >= share }), 4*tick)
	}
}

func (w *model) post(from *kbucket.Contact, sends []Send) {
	for _, s := range sends {
		w.inFlight = append(w.inFlight, flight{from, s})
	}
}

func (w *model) run(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); w.now = w.now.Add(tick) {
		flights := w.inFlight
		w.inFlight = nil
		for _, f := range flights {
			if w.random.IntN(3) == 0 {
				w.inFlight = append(w.inFlight, f)
			}
			if w.random.IntN(4) > 0 || w.loss == 0 {
				w.deliver(f)
			}
		}
		for _, c := range w.servers {
			w.advance(c)
		}
	}
}

func (w *model) deliver(f flight) {
	to := w.machines[f.To]
	if to == nil || w.random.Float64() < w.loss {
		return
	}
	w.post(f.To, to.Handle(f.from, f.Call, w.now))
	if from := w.machines[f.from]; from != nil {
		from.Answered(f.To, to.Standing(w.now), w.now)
	}
}

func (w *model) advance(c *kbucket.Contact) {
	m := w.machines[c]
	sends, survey := m.Tick(w.now)
	if w.post(c, sends); survey {
		var answers []Answer
		for _, other := range m.known {
			if theirs := w.machines[other]; theirs != nil {
				answers = append(answers, Answer{other, theirs.Standing(w.now)})
			}
		}
		w.post(c, m.Surveyed(answers, nil, w.now))
	}
	if m.leads(w.now) {
		if other, led := w.leaders[m.view]; led && other != c.ID() {
			w.t.Fatalf("view %+v has two coordinators", m.view)
		}
		w.leaders[m.view] = c.ID()
	}
}

func (w *model) expectAgreement() {
	w.t.Helper()
	for _, c := range w.servers {
		prefix, got := placement.RingPrefix(c.Position(), w.others(c)), w.machines[c].Status(w.now)
		members := placement.Inside(prefix, w.servers...)
		if got.Prefix != prefix || !slices.Equal(got.Members, members) || got.Coordinator == "" ||
			got.Coordinator != w.machines[members[0]].Status(w.now).Coordinator {
			w.t.Fatalf("a member of %q (%d servers) is in %q with %d, under %q", prefix, len(members), got.Prefix, len(got.Members), string(got.Coordinator))
		}
	}
}

func TestMembersThatDisagreeAboutThePrefixConverge(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newModel(t, seed, 14+int(seed))
			w.loss = 0.1
			for range 4 {
				w.inform(0.5 + w.random.Float64()/2)
				w.run(10 * time.Second)
			}
			w.loss = 0
			w.inform(1)
			w.run(time.Minute)
			w.expectAgreement()
			views := slices.Collect(maps.Keys(w.leaders))
			if w.run(20 * time.Second); len(w.leaders) != len(views) {
				t.Fatal("it goes on electing")
			}
		})
	}
}

func TestHugeTermsCannotWedgeARing(t *testing.T) {
	w := newModel(t, 1, 5)
	w.run(10 * time.Second)
	attacker, now := kbucket.NewContact("attacker", nil), uint64(w.now.Unix())
	for _, term := range []uint64{1 << 63, now + 1, now} {
		for _, m := range w.machines {
			m.Beat(attacker, protocol.Beat{View: protocol.ViewID{Term: term, Hash: 1<<64 - 1}}, w.now)
			if followed := m.Status(w.now).Coordinator == attacker.ID(); followed != (term == now) {
				t.Fatalf("term %d at time %d: followed is %v", term, now, followed)
			}
		}
	}
	w.run(20 * time.Second)
	w.expectAgreement()
	if term := w.machines[w.servers[0]].Status(w.now).Term; term > 10 {
		t.Fatalf("the ring is stuck at term %d", term)
	}
}

func TestOnlyThePredecessorsTokensOfThisViewCount(t *testing.T) {
	w := newModel(t, 1, 4)
	view := protocol.View{Term: 5, Members: placement.Inside(kbucket.Prefix{}, w.servers...)}
	older := protocol.View{Term: 4, Members: view.Members}
	ring := order(view)
	m := w.machines[ring[1]]
	if sends := m.Elect(ring[3], protocol.Elect{View: view}, w.now); len(sends) != 1 || sends[0].To != ring[2] {
		t.Fatalf("on adopting a view it sent %+v", sends)
	}
	pass := func(from *kbucket.Contact, v protocol.View, hop uint32) int {
		return len(m.Elect(from, protocol.Elect{View: v, Token: &election.Token{View: v.ID().Hash, Phase: 2, Hop: hop}}, w.now))
	}
	if got := []int{pass(ring[3], view, 1), pass(ring[0], older, 1), pass(ring[0], view, 5), pass(ring[0], view, 1)}; !slices.Equal(got, []int{0, 0, 0, 1}) {
		t.Fatalf("it forwarded %v", got)
	}
}

func TestOrderChangesWithTheViewAndIdsDoNotDecideTheWinner(t *testing.T) {
	wins, successors := map[peer.ID]int{}, map[peer.ID]bool{}
	for seed := range uint64(200) {
		w := newModel(t, 7, 4)
		w.random = rand.New(rand.NewPCG(seed, 1))
		w.run(5 * time.Second)
		wins[w.machines[w.servers[0]].Status(w.now).Coordinator]++
		ring := order(protocol.View{Term: seed, Members: placement.Inside(kbucket.Prefix{}, w.servers...)})
		successors[ring[(slices.Index(ring, w.servers[0])+1)%4].ID()] = true
	}
	if len(wins) != 4 || slices.Min(slices.Collect(maps.Values(wins))) < 30 || len(successors) != 3 {
		t.Fatalf("wins %v, and %d successors", slices.Collect(maps.Values(wins)), len(successors))
	}
}

func TestOnePatientMemberCannotProlongAFailedElection(t *testing.T) {
	w := newModel(t, 1, 3)
	quick, patient := w.machines[w.servers[0]], w.machines[w.servers[1]]
	patient.Observe(w.others(patient.self), time.Minute)
	failed := protocol.View{Term: 1, Members: w.servers}
	quick.begin(failed, w.now)
	patient.begin(failed, w.now)
	now := quick.leaseEnd
	if quick.Surveyed([]Answer{{patient.self, patient.Standing(now)}}, nil, now); quick.view.Term != 2 {
		t.Fatal("it follows the view whose election has run out")
	}
}
