package tree

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// MaxSteps is how many servers a search's random walks may try.
const MaxSteps = 512

// trail decides where a search's random walks go. No walk steps where any has been.
// It is not safe for concurrent use.
type trail struct {
	errand protocol.Errand
	random *rand.Rand
	heard  map[peer.ID]bool
	ahead  []*kbucket.Contact // heard of, and not tried
	sum    protocol.Tally
	share  float64 // of the keyspace that is nearest to a server that answered
	failed bool
}

func newTrail(e protocol.Errand, self peer.ID, start []*kbucket.Contact, random *rand.Rand) *trail {
	t := &trail{errand: e, random: random, heard: map[peer.ID]bool{self: true}}
	t.hear(start)
	return t
}

func (t *trail) hear(contacts []*kbucket.Contact) {
	for _, c := range contacts {
		if !t.heard[c.ID()] && c.Dialable() {
			t.heard[c.ID()], t.ahead = true, append(t.ahead, c)
		}
	}
}

// step returns where a walk goes that was last pointed to the given peers, or nil.
// At a dead end it starts again from any peer that has been heard of.
func (t *trail) step(pointed []*kbucket.Contact) *kbucket.Contact {
	if len(t.ahead) == 0 || len(t.sum.Hits) >= t.errand.Limit || t.sum.Messages == MaxSteps {
		return nil
	}
	i := t.random.IntN(len(t.ahead))
	for _, choice := range t.random.Perm(len(pointed)) {
		if at := slices.IndexFunc(t.ahead, func(c *kbucket.Contact) bool { return c.ID() == pointed[choice].ID() }); at >= 0 {
			i = at
			break
		}
	}
	c := t.ahead[i]
	t.ahead = slices.Delete(t.ahead, i, i+1)
	t.sum.Messages++
	return c
}

// observe takes the outcome of a step to the server at the given position.
func (t *trail) observe(at *kbucket.Position, n news) {
	if n.failed || n.reply.Refusal != protocol.Taken {
		if t.failed = true; n.reply.Refusal == protocol.Throttled {
			t.sum.Throttled++
		}
		return
	}
	hits := plausible(n.reply.Tally, at.Prefix(kbucket.MaxPrefixBits), t.errand).Hits
	t.sum, t.share = t.sum.Plus(protocol.Tally{Servers: 1, Hits: hits}, t.errand.Limit), t.share+n.reply.Share
	t.hear(n.reply.Next)
}

// tally misses nothing only if the servers' shares make up the keyspace, and every
// one that was heard of has answered.
func (t *trail) tally() protocol.Tally {
	sum := t.sum
	if sum.Missed = max(1-t.share, 0); t.failed || len(t.ahead) > 0 {
		sum.Missed = max(sum.Missed, math.SmallestNonzeroFloat64)
	}
	return sum
}

// signpost returns some of a server's members at random, and the share of the keyspace
// that is nearest to it: each bucket with a peer in it takes half of what is left.
func signpost(self *kbucket.Position, members []*kbucket.Contact, near candidatesFunc, random *rand.Rand) (next []*kbucket.Contact, share float64) {
	for _, i := range random.Perm(len(members))[:min(len(members), protocol.MaxNext)] {
		next = append(next, members[i])
	}
	return next, math.Ldexp(1, -len(split(self, kbucket.Prefix{}, near)))
}
