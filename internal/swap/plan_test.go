package swap

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"
)

// model is a provider that sends what it is asked for, one block at a time.
type model struct {
	each  time.Duration // zero never sends
	has   func(block int) bool
	queue []cid.Cid
	free  time.Time
}

func (m *model) step(p *plan, id peer.ID, numbers map[cid.Cid]int, now time.Time) (first bool) {
	if s := p.source(id); s != nil {
		m.queue = append(slices.DeleteFunc(m.queue, func(c cid.Cid) bool { return slices.Contains(s.order.cancels, c) }), s.order.wants...)
		s.order = order{}
	}
	for m.each > 0 && len(m.queue) > 0 && !m.has(numbers[m.queue[0]]) {
		p.lacks(id, m.queue[0])
		m.queue = m.queue[1:]
	}
	if m.each == 0 || len(m.queue) == 0 {
		m.free = now.Add(m.each)
		return false
	} else if p.heard(id, int((1<<20)*10*time.Millisecond/m.each), now); now.Before(m.free) {
		return false
	}
	first = p.got(id, m.queue[0], now)
	m.queue, m.free = m.queue[1:], now.Add(m.each)
	return first
}

// Beside two providers with half of the blocks each, there are dead and slow ones.
func TestEveryBlockComesOnceAndSoon(t *testing.T) {
	const blocks, tick = 100, 10 * time.Millisecond
	for seed := range uint64(50) {
		random, p, numbers := rand.New(rand.NewPCG(seed, 0)), newPlan(), map[cid.Cid]int{}
		models := []*model{{each: 2 * tick, has: func(i int) bool { return i%2 == 0 }}, {each: 2 * tick, has: func(i int) bool { return i%2 == 1 }}}
		for range random.IntN(6) {
			models = append(models, &model{each: time.Duration(random.IntN(3)) * 5 * time.Second, has: func(int) bool { return true }})
		}
		for _, i := range random.Perm(len(models)) {
			p.add(peer.ID(fmt.Sprint(i)))
		}
		for i := range blocks {
			c := cid.NewCidV1(cid.Raw, []byte{0, 1, byte(i)})
			numbers[c] = i
			p.want(c, 1<<20)
		}
		start, got := time.Unix(1e9, 0), 0
		for now := start; len(p.wants) > 0; now = now.Add(tick) {
			if now.Sub(start) > 5*time.Second {
				t.Fatalf("seed %d: %d blocks are still wanted; dropped: %v", seed, len(p.wants), p.dropped)
			}
			p.review(now)
			p.assign(now)
			for i, m := range models {
				if m.step(p, peer.ID(fmt.Sprint(i)), numbers, now) {
					got++
				}
			}
		}
		if got != blocks || slices.ContainsFunc(p.sources, func(s *source) bool { return s.bytes != 0 }) {
			t.Fatalf("seed %d: %d blocks came, or something is still owed", seed, got)
		}
	}
}
