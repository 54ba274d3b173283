package tree

import (
	"context"
	"math/rand/v2"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// walkers is how many random walks a search has at once.
const walkers = 8

// Walk is Search by random walks. The origin takes every step itself, so nobody
// relays anything.
func (t *Tree) Walk(ctx context.Context, e protocol.Errand) (protocol.Tally, error) {
	if err := t.charge(e.Kind); err != nil {
		return protocol.Tally{Missed: 1}, err
	}
	signed, err := t.sign(e)
	if err != nil {
		return protocol.Tally{Missed: 1}, err
	}
	trail := newTrail(e, signed.Origin, t.Servers.Members(), rand.New(rand.NewPCG(rand.Uint64(), 0)))
	if t.Serving.Load() {
		_, share := t.signpost()
		trail.observe(t.Servers.Position(), news{reply: protocol.TreeReply{Tally: t.carryOut(signed), Share: share}})
	}
	walking, cancel := context.WithTimeout(ctx, jobLife)
	defer cancel()
	defer context.AfterFunc(t.tasks.Context(), cancel)()
	t.wander(walking, trail, protocol.TreeRequest{Errand: signed, Depth: kbucket.MaxPrefixBits, Walk: true})
	return trail.tally(), t.interrupted(ctx)
}

// wander returns once every step has ended.
func (t *Tree) wander(ctx context.Context, trail *trail, request protocol.TreeRequest) {
	type arrival struct {
		at *kbucket.Contact
		news
	}
	arrivals := make(chan arrival)
	var pointed []*kbucket.Contact
	for out := 0; ; out-- {
		for ; out < walkers && ctx.Err() == nil; out++ {
			c := trail.step(pointed)
			if c == nil {
				break
			}
			go func() {
				reply, err := t.offer(ctx, c, request)
				arrivals <- arrival{c, news{failed: err != nil, reply: reply}}
			}()
		}
		if out == 0 {
			return
		}
		a := <-arrivals
		trail.observe(a.at.Position(), a.news)
		pointed = a.reply.Next
	}
}

func (t *Tree) signpost() (next []*kbucket.Contact, share float64) {
	return signpost(t.Servers.Position(), t.Servers.Members(), t.Servers.Candidates, rand.New(rand.NewPCG(rand.Uint64(), 0)))
}
