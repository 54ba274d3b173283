package tree

import (
	"slices"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// maxRefusals ends a handover: what several servers refuse, the rest will too, and
// asking them all would multiply a flood.
const maxRefusals = 3

// handover decides whom to give a branch, and what is known of it. It is not safe
// for concurrent use.
type handover struct {
	branch
	errand protocol.Errand

	asked    int // of the candidates
	awaited  int // asked, and not heard from
	working  int // they have taken it, and not finished
	refusals int
	finished bool
	best     protocol.Tally // of any one delegate, since two would count servers twice
	cost     protocol.Tally // our own requests
}

// news is the outcome of one request to a delegate.
type news struct {
	poll   bool
	failed bool
	reply  protocol.TreeReply
}

// last reports whether there is nothing more to hear from the delegate.
func (n news) last() bool { return n.failed || n.reply.Refusal != protocol.Taken || n.reply.Done }

func newHandover(b branch, e protocol.Errand) *handover {
	return &handover{branch: b, errand: e, best: protocol.Tally{Missed: b.wanted.Share()}}
}

// next returns whom to send the errand now. Late says that those who were asked
// last should have answered by now. The more have let us down, the more it asks.
func (h *handover) next(late bool) []*kbucket.Contact {
	if h.finished || h.working > 0 || h.awaited > 0 && !late || h.exhausted() {
		return nil
	}
	ask := h.candidates[h.asked:min(len(h.candidates), h.asked+max(1, h.asked/2))]
	h.asked, h.awaited = h.asked+len(ask), h.awaited+len(ask)
	h.cost.Messages += int64(len(ask))
	return ask
}

func (h *handover) observe(n news) {
	if n.poll {
		h.working--
		h.cost.Polls++
	} else {
		h.awaited--
	}
	if !n.last() {
		h.working++
	}
	switch {
	case n.failed:
	case n.reply.Refusal == protocol.Throttled:
		h.cost.Throttled++
		h.refusals++
	case n.reply.Refusal != protocol.Taken:
		h.refusals++
	default:
		h.finished = h.finished || n.reply.Done
		if tally := plausible(n.reply.Tally, h.wanted, h.errand); tally.Missed <= h.best.Missed {
			h.best = tally
		}
	}
}

func (h *handover) exhausted() bool { return h.asked == len(h.candidates) || h.refusals >= maxRefusals }

func (h *handover) done() bool { return h.finished || h.awaited+h.working == 0 && h.exhausted() }

func (h *handover) tally() protocol.Tally { return h.best.Plus(h.cost, h.errand.Limit) }

// plausible cuts a delegate's tally down to what could be true of its region.
func plausible(t protocol.Tally, region kbucket.Prefix, e protocol.Errand) protocol.Tally {
	t.Missed = min(t.Missed, region.Share())
	words, offered := wordsOf(e.Text), t.Hits
	t.Hits = nil
	for _, hit := range offered {
		position := kbucket.PositionOf(string(hit.Peer))
		if len(t.Hits) < e.Limit && region.Contains(&position) && words.match(fold(hit.Name)) && !slices.Contains(t.Hits, hit) {
			t.Hits = append(t.Hits, hit)
		}
	}
	return t
}
