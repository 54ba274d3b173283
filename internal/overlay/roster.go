package overlay

import (
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/placement"
)

const (
	// knownFor is how long a silent server is still expected.
	knownFor = time.Hour
	// maxKnown is twice R, which is all that a verdict counts to.
	maxKnown = 2 * placement.R
	// A server keeps its place until it has missed a refresh and a probe, since the
	// node keeps a connection to it.
	replaceAfter = 20 * time.Minute
)

// roster remembers the other servers that a node should be able to reach, so
// that it can tell a small swarm from being cut off. Its clock stands still
// while it is cut off. The zero value is not usable, and it is not safe for
// concurrent use.
type roster struct {
	seen    map[peer.ID]time.Duration // by the roster's clock
	clock   time.Duration
	clockAt time.Time
	cutOff  bool
}

// newRoster takes how long each server has been silent.
func newRoster(silent map[peer.ID]time.Duration, now time.Time) *roster {
	r := &roster{seen: map[peer.ID]time.Duration{}, clockAt: now}
	for id, age := range silent {
		r.seen[id] = -age
	}
	return r
}

func (r *roster) advance(now time.Time) {
	if !r.cutOff {
		r.clock += now.Sub(r.clockAt)
	}
	r.clockAt = now
}

func (r *roster) saw(id peer.ID, now time.Time) {
	r.advance(now)
	if _, known := r.seen[id]; !known && len(r.seen) >= maxKnown {
		var oldest peer.ID
		for other, at := range r.seen {
			if oldest == "" || at < r.seen[oldest] {
				oldest = other
			}
		}
		if r.clock-r.seen[oldest] < replaceAfter {
			return
		}
		delete(r.seen, oldest)
	}
	r.seen[id] = r.clock
}

func (r *roster) silences(now time.Time) map[peer.ID]time.Duration {
	r.advance(now)
	silent := make(map[peer.ID]time.Duration, len(r.seen))
	for id, at := range r.seen {
		silent[id] = r.clock - at
	}
	return silent
}

// expected returns how many servers a lookup should find, counting ourselves
// if we serve.
func (r *roster) expected(serving bool, now time.Time) int {
	r.advance(now)
	known := 0
	if serving {
		known++
	}
	for _, at := range r.seen {
		if r.clock-at < knownFor {
			known++
		}
	}
	return min(placement.R, known)
}

func (r *roster) setCutOff(cutOff bool, now time.Time) {
	r.advance(now)
	r.cutOff = cutOff
}
