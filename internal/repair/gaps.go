package repair

import (
	"maps"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
)

const (
	maxGaps = 1 << 16
	// gapLife spans two of the comparisons that would find a gap again.
	gapLife = 2*placement.AloneEvery + placement.RoundEvery
)

// gaps remembers the entries that we have seen and could not store, so that we never
// claim that they do not exist. A gap is one publisher's, or a flood under a key would
// fail the read with which every other's write begins. The zero value has none, and
// it is safe for concurrent use.
type gaps struct {
	mu                 sync.Mutex
	seen               map[gap]time.Time
	last, pruned, lost time.Time // lost is when one could not be listed, and so may be any
}

type gap struct {
	key kbucket.Prefix
	by  peer.ID // empty for anyone
}

// add reports whether there was no gap before. One that a flood can cause is
// forgotten if the list is full.
func (g *gaps) add(key *kbucket.Position, by peer.ID, floodable bool) (first bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if first = now.Sub(g.last) >= gapLife; first {
		g.seen = map[gap]time.Time{}
	} else if now.Sub(g.pruned) >= placement.RoundEvery {
		maps.DeleteFunc(g.seen, func(_ gap, at time.Time) bool { return now.Sub(at) >= gapLife })
		g.pruned = now
	}
	g.last = now
	for _, one := range []gap{{key.Prefix(kbucket.MaxPrefixBits), ""}, {key.Prefix(kbucket.MaxPrefixBits), by}} {
		if _, listed := g.seen[one]; listed || len(g.seen) < maxGaps {
			g.seen[one] = now
		} else if !floodable {
			g.lost = now
		}
	}
	return first
}

func (g *gaps) addAll() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lost = time.Now()
}

func (g *gaps) has(key *kbucket.Position, by peer.ID) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	return now.Sub(g.lost) < gapLife || now.Sub(g.seen[gap{key.Prefix(kbucket.MaxPrefixBits), by}]) < gapLife
}
