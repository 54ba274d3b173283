package repair

import (
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
)

const (
	maxGaps = 1 << 16
	// gapLife spans two of the comparisons that would find a gap again.
	gapLife = 2*placement.AloneEvery + placement.RoundEvery
)

// gaps remembers the keys of entries that we have seen and could not store, so
// that we never claim that they do not exist. The zero value has none, and it is
// safe for concurrent use.
type gaps struct {
	mu   sync.Mutex
	keys map[kbucket.Prefix]struct{}
	all  bool // there were too many to list
	last time.Time
}

// add reports whether there was no gap before.
func (g *gaps) add(key *kbucket.Position) (first bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if first = time.Since(g.last) >= gapLife; first {
		g.keys, g.all = map[kbucket.Prefix]struct{}{}, false
	}
	if g.last, g.all = time.Now(), g.all || key == nil || len(g.keys) == maxGaps; !g.all {
		g.keys[key.Prefix(kbucket.MaxPrefixBits)] = struct{}{}
	}
	return first
}

func (g *gaps) addAll() { g.add(nil) }

func (g *gaps) has(key *kbucket.Position) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, listed := g.keys[key.Prefix(kbucket.MaxPrefixBits)]
	return (listed || g.all) && time.Since(g.last) < gapLife
}
