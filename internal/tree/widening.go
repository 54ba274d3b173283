package tree

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/ringkad/ringkad/kbucket"
)

const (
	// cellServers is the most servers that a search's first wave should ask.
	cellServers = 8
	// maxCellBits covers eight million servers.
	maxCellBits = 20
	// maxGrowth bounds a wave, as a multiple of all before it. A rare name then
	// takes five waves among a thousand servers.
	maxGrowth = 3
)

// widening decides how far a search goes. It cuts the keyspace into equal cells, and
// takes them in order of distance from the origin.
type widening struct {
	origin   kbucket.Position
	cellBits int
	searched uint64 // cells
}

func newWidening(origin *kbucket.Position, swarmSize float64) *widening {
	return &widening{origin: *origin, cellBits: int(min(max(math.Ceil(math.Log2(swarmSize/cellServers)), 0), maxCellBits))}
}

// next returns the regions to search now, given the hits in all before them. There
// are none once the hits are enough, or nothing is left.
func (w *widening) next(hits, limit int) (regions []kbucket.Prefix) {
	if hits >= limit {
		return nil
	}
	// It counts on a standard deviation more hits than so far: falling short costs
	// another wave, but what is asked needlessly cannot be taken back.
	hoped := float64(hits) + math.Sqrt(float64(hits)) + 1
	more := max(1, uint64(float64(w.searched)*min(float64(limit-hits)/hoped, maxGrowth)))
	for end := min(w.searched+more, 1<<w.cellBits); w.searched < end; {
		span := min(bits.TrailingZeros64(w.searched), bits.Len64(end-w.searched)-1)
		first := w.origin
		binary.BigEndian.PutUint64(first[:], binary.BigEndian.Uint64(first[:])^w.searched<<(kbucket.MaxPrefixBits-w.cellBits))
		regions = append(regions, first.Prefix(w.cellBits-span))
		w.searched += 1 << span
	}
	return regions
}

// unsearched returns the share of the keyspace that next has not returned.
func (w *widening) unsearched() float64 { return 1 - math.Ldexp(float64(w.searched), -w.cellBits) }
