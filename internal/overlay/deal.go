package overlay

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
)

const (
	// DealFrom is how many keys it takes for a Deal to beat a walk for each.
	DealFrom = 16

	chartsAtOnce = 64
	dealsAtOnce  = 256
	// maxWaves and maxRounds bound what liars and deaths can add to a deal.
	maxWaves, maxRounds = 16, 6

	// Replies keep the atlas up to date where it is used. These limits do the rest.
	atlasLife = 5 * time.Minute
	maxAtlas  = 1 << 17
)

// Consignment is an item for each of many keys, whose replies have type R.
type Consignment[R any] struct {
	Keys []string
	// Width is how many of the closest live peers get each item.
	Width int
	// Self, if set, is a peer like any other. Send must then answer for it.
	Self *kbucket.Contact
	// Send takes some of the items, by index, to one peer. It returns a reply to
	// each, and the peers around that one. Lead tells to which it is the closest.
	Send func(ctx context.Context, to *kbucket.Contact, items []int, lead func(item int) bool) ([]R, []*kbucket.Contact, error)
}

// Answer is what one of a key's closest peers said about its item.
type Answer[R any] struct {
	From  *kbucket.Contact
	Reply R
	OK    bool // it replied
}

// Deal takes every item to the closest peers of its key, with one Send for each
// peer and with lookups that neighbouring keys share. Peers that die or turn up get
// another round. It returns each key's peers, nearest first, or none if in doubt.
func Deal[R any](ctx context.Context, o *Overlay, c Consignment[R]) [][]Answer[R] {
	d := &dealing[R]{Consignment: c, overlay: o, atlas: o.currentAtlas(), answers: make([][]Answer[R], len(c.Keys)), dead: map[peer.ID]bool{}}
	for _, key := range c.Keys {
		d.positions = append(d.positions, kbucket.PositionOf(key))
	}
	if !d.chart(ctx) {
		return d.answers
	}
	// The last round only marks who is still to answer.
	for round, hands := 0, d.hands(); len(hands) > 0 && round < maxRounds && ctx.Err() == nil; round, hands = round+1, d.hands() {
		task.Each(hands, dealsAtOnce, func(h *hand) { d.send(ctx, h) })
	}
	doubt, closest := o.Doubt(), make([]*kbucket.Contact, 0, c.Width)
	for i, answers := range d.answers {
		closest = closest[:0]
		for _, a := range answers {
			closest = append(closest, a.From)
		}
		if doubt(&d.positions[i], closest) {
			d.answers[i] = nil // only a walk widens
		}
	}
	return d.answers
}

type dealing[R any] struct {
	Consignment[R]
	overlay   *Overlay
	atlas     *sharedAtlas
	positions []kbucket.Position
	answers   [][]Answer[R] // in a round, each element belongs to its peer's goroutine

	// dead is guarded by the atlas's lock. The atlas keeps them: the fault may be ours.
	dead map[peer.ID]bool
}

// hand is the items that one peer has not been sent yet, and its rank for each.
type hand struct {
	to    *kbucket.Contact
	items []int
	ranks []uint8
}

// hands finds each key's closest peers again, and returns what is left to send.
func (d *dealing[R]) hands() (hands []*hand) {
	a := d.atlas
	a.mu.Lock()
	defer a.mu.Unlock()
	if d.Self != nil {
		a.Add(d.Self)
		defer a.Drop(d.Self)
	}
	byPeer := map[peer.ID]*hand{}
	for i, before := range d.answers {
		skipped := 0
		closest := a.Closest(&d.positions[i], d.Width, func(c *kbucket.Contact) bool {
			if len(d.dead) > 0 && d.dead[c.ID()] {
				skipped++
				return true
			}
			return false
		})
		if skipped >= d.Width {
			closest = nil // more likely an outage of ours than so many deaths
		}
		if slices.EqualFunc(before, closest, func(a Answer[R], c *kbucket.Contact) bool { return a.From == c }) {
			continue
		}
		d.answers[i] = make([]Answer[R], len(closest))
		for rank, c := range closest {
			if j := slices.IndexFunc(before, func(a Answer[R]) bool { return a.From.ID() == c.ID() }); j >= 0 {
				d.answers[i][rank] = Answer[R]{c, before[j].Reply, before[j].OK}
				continue
			}
			h := byPeer[c.ID()]
			if d.answers[i][rank].From = c; h == nil {
				h = &hand{to: c}
				byPeer[c.ID()], hands = h, append(hands, h)
			}
			h.items, h.ranks = append(h.items, i), append(h.ranks, uint8(rank))
		}
	}
	return hands
}

func (d *dealing[R]) send(ctx context.Context, h *hand) {
	type result struct {
		replies []R
		around  []*kbucket.Contact
	}
	o := d.overlay
	sent, err := attend(ctx, o, h.to, func(ctx context.Context) (r result, err error) {
		r.replies, r.around, err = d.Send(ctx, h.to, h.items, func(item int) bool {
			i, _ := slices.BinarySearch(h.items, item)
			return h.ranks[i] == 0
		})
		return r, err
	})
	for i, reply := range sent.replies {
		d.answers[h.items[i]][h.ranks[i]] = Answer[R]{h.to, reply, true}
	}
	around := o.heard(sent.around)
	d.atlas.mu.Lock()
	defer d.atlas.mu.Unlock()
	if d.atlas.Add(around...); blames(ctx, err) {
		d.dead[h.to.ID()] = true
	}
}

// sharedAtlas never holds the node itself, except while its lock is held.
type sharedAtlas struct {
	mu sync.Mutex
	lookup.Atlas
	begun time.Time
}

// chart looks up as few of the keys as place them all, and reports whether it could.
func (d *dealing[R]) chart(ctx context.Context) bool {
	o := d.overlay
	for range maxWaves {
		size := o.SwarmSize()
		d.atlas.mu.Lock()
		wave := d.atlas.Explore(d.positions, d.Width, size)
		d.atlas.mu.Unlock()
		if len(wave) == 0 {
			return true
		}
		charted := false
		task.Each(wave, chartsAtOnce, func(i int) {
			w := Start(o, o.scoutQuery(d.Keys[i]))
			// A server that expects nobody is the whole swarm.
			if w.Finish(ctx) == nil && (len(w.Answered()) > 0 || d.Self != nil && !o.Expects()) {
				d.atlas.mu.Lock()
				defer d.atlas.mu.Unlock()
				d.atlas.Chart(w.Lookup)
				charted = true
			}
		})
		if !charted {
			break
		}
	}
	return false
}

// currentAtlas starts a new one when it is time. A deal keeps the one that it began with.
func (o *Overlay) currentAtlas() *sharedAtlas {
	a := o.atlas.Load()
	if a != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
	}
	if a == nil || time.Since(a.begun) > atlasLife || a.Size() > maxAtlas {
		a = &sharedAtlas{begun: time.Now()}
		o.atlas.Store(a)
	}
	return a
}
