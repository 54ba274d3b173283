package swap

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"
)

const (
	// A provider's window is how many bytes it may owe. It grows while blocks come
	// within quickBlock and shrinks when they take twice that, so a slow provider
	// never holds much.
	minWindow, maxWindow = 2 << 20, 32 << 20
	quickBlock           = time.Second
	// maxOwed is half of the wants that a Bitswap server keeps for one peer.
	maxOwed = 512

	// All providers together owe one block, or what arrives in backlog. A sender
	// gives up on a block after 86 s, so on a slow link many at once would never end.
	minBudget, backlog = 1 << 20, 20 * time.Second
	// A race may add to that, up to what arrives in raceBacklog.
	raceBacklog = 75 * time.Second
	fading      = 2500 * time.Millisecond
	// One that has been silent for quiet takes none of the link.
	quiet = time.Second

	// An idle provider is also asked for what another has owed for minHedge, and for
	// twice as long as the idle one takes.
	minHedge = 250 * time.Millisecond
	// One that has lost such a race waits for rematch, unless the other falls silent:
	// the slow link may be ours.
	rematch = time.Minute
	// maxOvertaken blocks in a row that another brought first end a provider's turn.
	maxOvertaken = 8
	// askAgain repeats wants to a silent provider: Bitswap loses them without a word.
	askAgain = 2 * time.Second

	// A provider that owes blocks is dropped after so long without a byte, without
	// a block, or without a good block once it has sent a wrong one.
	maxSilence, maxWait, maxDoubt = 10 * time.Second, 10 * time.Minute, time.Second
)

var (
	errSilent = errors.New("it stopped answering")
	errSlow   = errors.New("it was too slow")
	errLying  = errors.New("it sent data that does not match its CID")
)

// want is a block that has not come yet.
type want struct {
	cid     cid.Cid
	size    int
	owed    map[*source]time.Time // by whom, and since when
	lacking []*source
}

// source is a provider that is ready for wants.
type source struct {
	id        peer.ID
	owes      map[cid.Cid]*want
	bytes     int // owed
	window    int
	takes     time.Duration // for its last block
	overtaken int

	// Since when it has owed something and sent no block, no byte, and has not been
	// asked. Doubted is zero unless its last block was wrong.
	waited, silent, asked, doubted time.Time

	order order // what it is yet to be told
}

// order is a message for a provider.
type order struct{ wants, cancels []cid.Cid }

// plan decides which provider is asked for which block. It does no I/O and reads
// no clock, and is not safe for concurrent use.
type plan struct {
	sources []*source
	wants   map[cid.Cid]*want
	queue   []*want // those that nobody owes, most urgent first
	// arrived is the bytes of the last few seconds, of which 1/e is left after fading.
	arrived float64
	faded   time.Time
	// dropped has the providers that were given up since the driver last looked.
	dropped map[peer.ID]dismissal
}

type dismissal struct {
	why  error
	owed []cid.Cid
}

func newPlan() *plan { return &plan{wants: map[cid.Cid]*want{}, dropped: map[peer.ID]dismissal{}} }

func (p *plan) source(id peer.ID) *source {
	if i := slices.IndexFunc(p.sources, func(s *source) bool { return s.id == id }); i >= 0 {
		return p.sources[i]
	}
	return nil
}

func (p *plan) add(id peer.ID) {
	p.sources = append(p.sources, &source{id: id, owes: map[cid.Cid]*want{}, window: minWindow})
}

func (p *plan) want(c cid.Cid, size int) {
	if p.wants[c] == nil {
		p.wants[c] = &want{cid: c, size: size, owed: map[*source]time.Time{}}
		p.queue = append(p.queue, p.wants[c])
	}
}

func (s *source) ask(w *want, now time.Time) {
	if len(s.owes) == 0 {
		s.waited, s.silent = now, now
	}
	s.owes[w.cid], w.owed[s], s.bytes, s.asked = w, now, s.bytes+w.size, now
	s.order.wants = append(s.order.wants, w.cid)
}

func (s *source) fits(w *want) bool {
	return len(s.owes) == 0 || s.bytes+w.size <= s.window && len(s.owes) < maxOwed
}

func (s *source) release(w *want) {
	delete(s.owes, w.cid)
	delete(w.owed, s)
	s.bytes -= w.size
}

// requeue takes a block back from s.
func (p *plan) requeue(s *source, w *want) {
	if s.release(w); len(w.owed) == 0 {
		p.queue = slices.Insert(p.queue, 0, w)
	}
}

// got takes a genuine block, and reports whether it is the first copy of a wanted one.
func (p *plan) got(from peer.ID, c cid.Cid, now time.Time) bool {
	w, s := p.wants[c], p.source(from)
	if s != nil {
		s.waited, s.silent, s.doubted = now, now, time.Time{}
	}
	if w == nil {
		return false
	}
	if since, owed := w.owed[s]; owed {
		if s.takes, s.overtaken = now.Sub(since), 0; s.takes < quickBlock {
			s.window = min(s.window+w.size, maxWindow)
		} else if s.takes > 2*quickBlock {
			s.window = max(s.window-w.size, minWindow)
		}
		s.release(w)
	} else if len(w.owed) == 0 {
		p.queue = slices.DeleteFunc(p.queue, func(queued *want) bool { return queued == w })
	}
	for other := range w.owed {
		other.release(w)
		other.order.cancels, other.window = append(other.order.cancels, c), minWindow
		other.overtaken++
	}
	delete(p.wants, c)
	return true
}

// lacks takes a provider's word that it does not have a block.
func (p *plan) lacks(from peer.ID, c cid.Cid) {
	if s := p.source(from); s != nil && s.owes[c] != nil {
		w := s.owes[c]
		w.lacking = append(w.lacking, s)
		p.requeue(s, w)
	}
}

// wrong takes note of a block that nobody asked for. One may be left over from
// before a restart, so it is a lie only if no good one follows.
func (p *plan) wrong(from peer.ID, now time.Time) {
	if s := p.source(from); s != nil && s.doubted.IsZero() {
		s.doubted = now
	}
}

// heard takes note that bytes have come from a provider.
func (p *plan) heard(from peer.ID, bytes int, now time.Time) {
	if s := p.source(from); s != nil && bytes > 0 {
		s.silent = now
	}
	p.arrived, p.faded = p.arrived*math.Exp(-now.Sub(p.faded).Seconds()/fading.Seconds())+float64(bytes), now
}

// busy returns how many providers are sending, and what those owe.
func (p *plan) busy(now time.Time) (sources, owed int) {
	for _, s := range p.sources {
		if len(s.owes) > 0 && now.Sub(s.silent) < quiet {
			sources, owed = sources+1, owed+s.bytes
		}
	}
	return sources, owed
}

// carries returns how many bytes arrive in the given time, at the present rate.
func (p *plan) carries(d time.Duration) int {
	return int(min(p.arrived*d.Seconds()/fading.Seconds(), 1<<30))
}

func (p *plan) drop(s *source, why error) {
	owed := s.order.cancels
	for c, w := range s.owes {
		owed = append(owed, c)
		p.requeue(s, w)
	}
	p.sources, p.dropped[s.id] = slices.DeleteFunc(p.sources, func(other *source) bool { return other == s }), dismissal{why, owed}
}

// review drops the providers that are of no use, and asks again or elsewhere for
// blocks that are late.
func (p *plan) review(now time.Time) {
	for _, s := range slices.Clone(p.sources) {
		if why := s.fault(now); why != nil && (!errors.Is(why, errSlow) || len(p.sources) > 1 || now.Sub(s.waited) >= maxWait) {
			p.drop(s, why)
		} else if now.Sub(s.silent) >= askAgain && now.Sub(s.asked) >= askAgain {
			for c := range s.owes {
				s.order.wants, s.asked = append(s.order.wants, c), now
			}
		}
	}
	for _, idle := range p.sources {
		if len(idle.owes) == 0 {
			p.hedge(idle, now)
		}
	}
}

func (s *source) fault(now time.Time) error {
	switch owes := len(s.owes) > 0; {
	case !s.doubted.IsZero() && (owes && now.Sub(s.doubted) >= maxDoubt || s.overtaken > 0):
		return errLying
	case owes && now.Sub(s.silent) >= maxSilence:
		return errSilent
	case s.overtaken >= maxOvertaken || owes && now.Sub(s.waited) >= maxWait:
		return errSlow
	}
	return nil
}

func (p *plan) hedge(idle *source, now time.Time) {
	for _, w := range p.wants {
		late := len(w.owed) > 0 && !slices.Contains(w.lacking, idle)
		for owner, since := range w.owed {
			wait := max(minHedge, 2*idle.takes)
			if idle.overtaken > 0 && now.Sub(owner.silent) < quiet {
				wait = rematch * time.Duration(idle.overtaken)
			}
			late = late && now.Sub(since) >= wait
		}
		// Only a race tells a slow provider from a slow link, so one is always allowed.
		if sources, owed := p.busy(now); late && idle.fits(w) && (sources <= 1 || owed+w.size <= p.carries(raceBacklog)) {
			idle.ask(w, now)
		}
	}
}

// assign hands out the queue, each block to the provider with the emptiest window.
// If all lack some block, it drops them, to make room for others.
func (p *plan) assign(now time.Time) {
	var lacked *want
	_, owed := p.busy(now)
	room := max(minBudget, p.carries(backlog)) - owed
	p.queue = slices.DeleteFunc(p.queue, func(w *want) bool {
		var best *source
		candidates := 0
		for _, s := range p.sources {
			if slices.Contains(w.lacking, s) {
				continue
			}
			if candidates++; room > 0 && s.fits(w) && (best == nil || s.load() < best.load()) {
				best = s
			}
		}
		if candidates == 0 {
			lacked = w
		} else if best != nil {
			best.ask(w, now)
			room -= w.size
		}
		return best != nil
	})
	for lacked != nil && len(p.sources) > 0 {
		p.drop(p.sources[0], fmt.Errorf("it does not have block %s", lacked.cid))
	}
}

// load puts a provider that was overtaken last.
func (s *source) load() float64 { return float64(s.bytes)/float64(s.window) + float64(s.overtaken) }
