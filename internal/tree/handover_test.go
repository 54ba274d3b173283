package tree

import (
	"slices"
	"testing"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

func progress(poll, done bool, servers int64, missed float64) news {
	return news{poll: poll, reply: protocol.TreeReply{Done: done, Tally: protocol.Tally{Servers: servers, Missed: missed}}}
}

func TestAHandoverReplacesTheLateAndTheDeadAndCountsOne(t *testing.T) {
	h := newHandover(branch{candidates: newModel(kbucket.K).servers}, protocol.Errand{})
	expect := func(step string, late bool, asked int, servers int64) {
		t.Helper()
		if got := len(h.next(late)); got != asked || h.tally().Servers != servers {
			t.Fatalf("%s: asks %d with %+v, want %d with %d servers", step, got, h.tally(), asked, servers)
		}
	}
	expect("at first", false, 1, 0)
	expect("while it is awaited", false, 0, 0)
	expect("once it is late", true, 1, 0)
	h.observe(progress(false, false, 1, 0.9))
	expect("while one works", true, 0, 1)
	h.observe(progress(true, false, 5, 0.5))
	h.observe(news{poll: true, failed: true})
	expect("when that one dies", true, 1, 5)
	h.observe(progress(false, false, 1, 0.9))
	expect("while the next is behind it", true, 0, 5)
	h.observe(progress(true, true, 9, 0))
	expect("in the end", true, 0, 9)
	if got := h.tally(); !h.done() || got.Missed != 0 || got.Messages != 3 || got.Polls != 3 {
		t.Errorf("done is %v with %+v", h.done(), got)
	}
}

func TestAHandoverGivesUp(t *testing.T) {
	for want, n := range map[int64]news{kbucket.K: {failed: true}, maxRefusals: {reply: protocol.TreeReply{Refusal: protocol.Throttled}}} {
		h := newHandover(branch{candidates: newModel(kbucket.K).servers}, protocol.Errand{})
		for !h.done() {
			for range h.next(false) {
				h.observe(n)
			}
		}
		if got := h.tally(); got.Messages != want || got.Missed != 1 || (got.Throttled == want) == n.failed {
			t.Errorf("after %+v: %+v", n, got)
		}
	}
}

func TestADelegateSpeaksOnlyForItsRegion(t *testing.T) {
	m := newModel(kbucket.K)
	region := m.servers[0].Position().Prefix(1)
	inside, outside := m.servers[0].ID(), m.liveIn(region.Sibling())[0].ID()
	hits := []protocol.Hit{
		{Peer: outside, Name: "cat"}, {Peer: inside, Name: "dog"}, {Peer: inside, Name: "Cat"}, {Peer: inside, Name: "Cat"},
		{Peer: inside, Name: "cats"}, {Peer: inside, Name: "more cats"},
	}
	got := plausible(protocol.Tally{Missed: 1, Hits: hits}, region, protocol.Errand{Text: "cat", Limit: 2})
	if got.Missed != 0.5 || !slices.Equal(got.Hits, []protocol.Hit{hits[2], hits[4]}) {
		t.Errorf("got %+v", got)
	}
}
