package datagram

import (
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
)

const (
	// sessionsPerLink leaves room for the one in use, those that it replaced,
	// whose replies may be on the way, and the handshakes.
	sessionsPerLink = 2 * maxOpening

	// A peer that only streams reached is left to them for firstAvoid, and for
	// twice as long each time, up to maxAvoid.
	firstAvoid, maxAvoid = time.Minute, time.Hour

	// unknownTimeout is how long to wait before any round trip was measured.
	unknownTimeout = 300 * time.Millisecond
	// minSlack is above what a busy scheduler, or a sync to disk, usually adds.
	minSlack   = 30 * time.Millisecond
	maxTimeout = 3 * time.Second
)

// link is all that an initiator knows of the way to one peer.
type link struct {
	peer     peer.ID
	sessions []*outbound // oldest first
	calls    []*Call
	timing   timing
	heard    time.Time // the last authentic packet

	avoidFor   time.Duration
	avoidUntil time.Time
}

// outbound is a session that we opened.
type outbound struct {
	id     sessionID
	link   *link
	opened time.Time
	paths  []path // where the first packet went

	channel *channel // nil until it is accepted
	reset   token
	used    time.Time
	retired bool // the responder has lost it, or has it at another address
	greeted bool
	window  window

	shaking   sync.Mutex // guards what follows, without holding up other sessions
	handshake handshake  // zero before the first packet, and after the accept
	first     packet
	cookies   int
}

func (s *outbound) usable(now time.Time) bool {
	return s.channel != nil && !s.retired && now.Sub(s.used) < sessionIdle && now.Sub(s.opened) < sessionLife
}

// expired reports whether no reply can be due any more.
func (s *outbound) expired(now time.Time) bool {
	if s.channel == nil {
		return now.Sub(s.opened) >= handshakeLife
	}
	return now.Sub(s.used) >= sessionIdle+handshakeLife
}

// best returns the newest usable session, if possible one on the given paths. A
// session elsewhere is first-hand evidence, but the peer may have moved since.
func (l *link) best(paths []path, now time.Time) (best *outbound, onPath bool) {
	for _, s := range slices.Backward(l.sessions) {
		if !s.usable(now) {
			continue
		}
		if slices.Contains(paths, s.channel.path) {
			return s, true
		} else if best == nil {
			best = s
		}
	}
	return best, false
}

// opening counts the handshakes on these paths whose accept is not overdue.
func (l *link) opening(paths []path, since time.Time) (n int) {
	for _, s := range l.sessions {
		if s.channel == nil && s.opened.After(since) && slices.Contains(s.paths, paths[0]) {
			n++
		}
	}
	return n
}

// add returns the session that had to make room, or nil. A run of handshakes
// that go nowhere never pushes out the last one that works.
func (l *link) add(s *outbound, now time.Time) (dropped *outbound) {
	if len(l.sessions) == sessionsPerLink {
		i := 0
		if kept, _ := l.best(nil, now); kept == l.sessions[0] {
			i = 1
		}
		dropped = l.sessions[i]
		l.sessions = slices.Delete(l.sessions, i, i+1)
	}
	l.sessions = append(l.sessions, s)
	return dropped
}

func (l *link) avoid(now time.Time) {
	if !now.Before(l.avoidUntil) {
		l.avoidFor = min(max(2*l.avoidFor, firstAvoid), maxAvoid)
		l.avoidUntil = now.Add(l.avoidFor)
	}
}

// timing estimates round trips, much as RFC 6298 does. The zero value has seen none.
type timing struct{ smooth, spread time.Duration }

func (t *timing) add(sample time.Duration) {
	if sample = max(sample, time.Microsecond); t.smooth == 0 {
		t.smooth, t.spread = sample, sample/8
		return
	}
	t.spread += ((t.smooth - sample).Abs() - t.spread) / 4
	t.smooth += (sample - t.smooth) / 8
}

// timeout returns how long to wait before sending again, or zero if unknown.
func (t *timing) timeout() time.Duration {
	if t.smooth == 0 {
		return 0
	}
	return min(t.smooth+4*t.spread+minSlack, maxTimeout)
}
