package tree

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const modelSize = 1000

// model is a swarm without a network, whose tables are full.
type model struct {
	random  *rand.Rand
	servers []*kbucket.Contact
	tables  map[*kbucket.Contact]*kbucket.Table
	dead    map[*kbucket.Contact]bool
	got     map[*kbucket.Contact]int
}

func newModel(size int) *model {
	m := &model{random: rand.New(rand.NewPCG(1, 0)), tables: map[*kbucket.Contact]*kbucket.Table{}, dead: map[*kbucket.Contact]bool{}}
	addrs := []ma.Multiaddr{ma.StringCast("/ip4/127.0.0.1/tcp/1")}
	for i := range size {
		m.servers = append(m.servers, kbucket.NewContact(peer.ID(fmt.Sprint(i)), addrs))
	}
	return m
}

func (m *model) near(c *kbucket.Contact) candidatesFunc {
	if m.tables[c] == nil {
		m.tables[c] = kbucket.New(c.Position(), kbucket.Config{})
		var filled [kbucket.PositionBits + 1]int
		from := m.random.IntN(len(m.servers))
		for _, other := range slices.Concat(m.servers[from:], m.servers[:from]) {
			if bucket := c.Position().CommonBits(other.Position()); filled[bucket] < kbucket.K {
				filled[bucket]++
				m.tables[c].Seen(other, kbucket.Sighting{At: time.Unix(1, 0)})
			}
		}
	}
	return m.tables[c].Closest
}

func (m *model) liveIn(scope kbucket.Prefix) []*kbucket.Contact {
	return slices.DeleteFunc(slices.Clone(m.servers), func(c *kbucket.Contact) bool { return m.dead[c] || !scope.Contains(c.Position()) })
}

// relay does what a server does, one request at a time.
func (m *model) relay(at *kbucket.Contact, e protocol.Errand, depth int) (sum protocol.Tally) {
	if e.Scope.Contains(at.Position()) {
		m.got[at]++
		sum.Servers++
	}
	j := &job{begun: make(chan struct{})}
	j.begin(sum, split(at.Position(), e.Scope, m.near(at)))
	for _, p := range j.below(depth) {
		h := newHandover(p.branch, e)
		for !h.done() {
			for _, c := range h.next(false) {
				if m.dead[c] || h.finished {
					h.observe(news{failed: true})
				} else {
					h.observe(news{reply: protocol.TreeReply{Done: true, Tally: m.relay(c, e, p.region.Len())}})
				}
			}
		}
		sum = sum.Plus(h.tally(), 0)
	}
	return sum
}

func TestEveryLiveServerInScopeIsReachedOnce(t *testing.T) {
	m := newModel(modelSize)
	for _, deadShare := range []float64{0, 0.2} {
		for _, c := range m.servers {
			m.dead[c] = m.random.Float64() < deadShare
		}
		for _, bits := range []int{0, 0, 1, 4, 7, 9, 10, 12, kbucket.MaxPrefixBits} {
			scope := m.servers[m.random.IntN(modelSize)].Position().Prefix(bits)
			live, origins := m.liveIn(scope), m.liveIn(kbucket.Prefix{})
			m.got = map[*kbucket.Contact]int{}
			tally := m.relay(origins[m.random.IntN(len(origins))], protocol.Errand{Scope: scope}, 0)
			name := fmt.Sprintf("%v dead, prefix %q: %+v", deadShare, scope, tally)
			if int(tally.Servers) != len(live) || len(m.got) != len(live) || slices.ContainsFunc(live, func(c *kbucket.Contact) bool { return m.got[c] != 1 }) {
				t.Errorf("%s; %d got it, want %d", name, len(m.got), len(live))
			}
			anyDead := slices.ContainsFunc(m.servers, func(c *kbucket.Contact) bool { return m.dead[c] && scope.Contains(c.Position()) })
			if anyDead != (tally.Missed > 0) || bits == 0 && math.Abs(tally.Missed-deadShare) > 0.06 {
				t.Errorf("%s; the coverage is wrong", name)
			}
			const detour = 4
			if deadShare == 0 && int(tally.Messages) > len(live)+detour || tally.Messages > modelSize*5/4 {
				t.Errorf("%s; too many messages", name)
			}
		}
	}
}

// search returns how many servers a search asks, and the hits.
func (m *model) search(t *testing.T, has func(i int) bool, limit int) (asked, hits int) {
	t.Helper()
	w, covered := newWidening(m.servers[m.random.IntN(len(m.servers))].Position(), float64(len(m.servers))), 0.0
	for regions := w.next(0, limit); len(regions) > 0; regions = w.next(hits, limit) {
		for _, region := range regions {
			covered += region.Share()
			for i, c := range m.servers {
				if !region.Contains(c.Position()) {
					continue
				}
				if asked++; has(i) {
					hits++
				}
			}
		}
	}
	if covered+w.unsearched() != 1 {
		t.Errorf("%v was searched, and %v was not", covered, w.unsearched())
	}
	return asked, hits
}

func TestASearchWidensOnlyAsFarAsItMust(t *testing.T) {
	const runs, limit = 50, 10
	m, total := newModel(modelSize), 0
	for range runs {
		asked, hits := m.search(t, func(i int) bool { return i%5 == 0 }, limit)
		if total += asked; hits < limit {
			t.Errorf("it stopped at %d hits", hits)
		}
	}
	if total/runs > modelSize*7/100 {
		t.Errorf("it asks %d servers for what 50 have", total/runs)
	}
	for _, size := range []int{1, cellServers, cellServers + 1, modelSize} {
		if asked, hits := newModel(size).search(t, func(i int) bool { return i == 0 }, limit); asked != size || hits != 1 {
			t.Errorf("a unique name among %d: asked %d, with %d hits", size, asked, hits)
		}
	}
}

func TestWalksStopAtTheirLimits(t *testing.T) {
	for _, c := range []struct {
		size, every, steps int
		complete           bool
	}{{30, 0, 30, true}, {modelSize, 0, MaxSteps, false}, {modelSize, 1, 10, false}} {
		m := newModel(c.size)
		tr := newTrail(protocol.Errand{Text: "n", Limit: 10}, "a client", m.servers[:1], m.random)
		visited := map[*kbucket.Contact]bool{}
		var reply protocol.TreeReply
		for at := tr.step(nil); at != nil; at = tr.step(reply.Next) {
			next, share := signpost(at.Position(), m.near(at)(at.Position(), c.size), m.near(at), m.random)
			if reply = (protocol.TreeReply{Next: next, Share: share}); c.every > 0 {
				reply.Tally.Hits = []protocol.Hit{{Peer: at.ID(), Name: "n"}}
			}
			visited[at] = true
			tr.observe(at.Position(), news{reply: reply})
		}
		tally := tr.tally()
		if len(visited) != c.steps || int(tally.Servers) != c.steps || (tally.Missed == 0) != c.complete || math.Abs(1-tally.Missed-float64(c.steps)/float64(c.size)) > 0.1 {
			t.Errorf("%+v: visited %d, and tallied %+v", c, len(visited), tally)
		}
	}
}

func TestTheEstimateIsWithinAFifth(t *testing.T) {
	for size, tolerance := range map[int]float64{0: 0, 1: 0, kbucket.K - 1: 0, kbucket.K: 0, 100: 0, 300: 0.2, modelSize: 0.2, 5000: 0.2} {
		m := newModel(size)
		for range 5 {
			var d density
			for _, cell := range (kbucket.Prefix{}).Split(sampleBits) {
				target := kbucket.PositionOf(cell.Key(m.random))
				near := m.liveIn(target.Prefix(min(size/modelSize*3, 5)))
				slices.SortFunc(near, func(a, b *kbucket.Contact) int { return target.Compare(a.Position(), b.Position()) })
				d.add(&target, near[:min(size, kbucket.K)])
			}
			if math.Abs(float64(d.size()-size)) > tolerance*float64(size) {
				t.Errorf("%d servers are estimated at %d", size, d.size())
			}
		}
	}
}
