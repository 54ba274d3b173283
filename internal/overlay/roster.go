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
	// The node keeps a connection to each, so a server gives up its place only to a
	// nearer one, which spreads those connections over the swarm, or when it has
	// missed a refresh and a probe.
	replaceAfter = 20 * time.Minute
)

// roster remembers the other servers that a node should be able to reach, so
// that it can tell a small swarm from being cut off. Its clock stands still
// while it is cut off. The zero value is not usable, and it is not safe for
// concurrent use.
type roster struct {
	seen    map[peer.ID]time.Duration // by the roster's clock
	far     map[peer.ID]float64       // the distance of those in seen, where it is known
	clock   time.Duration
	clockAt time.Time
	cutOff  bool
}

// newRoster takes how long each server has been silent.
func newRoster(silent map[peer.ID]time.Duration, now time.Time) *roster {
	r := &roster{seen: map[peer.ID]time.Duration{}, far: map[peer.ID]float64{}, clockAt: now}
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

func (r *roster) saw(id peer.ID, distance float64, now time.Time) {
	r.advance(now)
	if _, known := r.seen[id]; !known && len(r.seen) >= maxKnown {
		worst, worstDistance := id, distance
		for other, at := range r.seen {
			if r.clock-at >= replaceAfter {
				worst = other
				break
			} else if r.far[other] > worstDistance {
				worst, worstDistance = other, r.far[other]
			}
		}
		if worst == id {
			return
		}
		r.forget(worst)
	}
	r.seen[id], r.far[id] = r.clock, distance
}

func (r *roster) forget(id peer.ID) {
	delete(r.seen, id)
	delete(r.far, id)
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
