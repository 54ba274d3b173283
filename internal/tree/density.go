package tree

import (
	"math"

	"github.com/ringkad/ringkad/kbucket"
)

// sampleBits cuts the keyspace into 16 cells, with one sample in each. That is 320
// servers, for a standard error of under 6%.
const sampleBits = 4

// density estimates the number of servers from how close together they lie.
// The zero value has no samples.
type density struct {
	seen    map[kbucket.Position]bool
	servers int     // in all samples, counted again where those overlap
	span    float64 // the share of the keyspace that they take up, likewise
	partial bool    // some sample does not span its cell
}

// add takes the live servers that are closest to a target.
func (d *density) add(target *kbucket.Position, closest []*kbucket.Contact) {
	if d.seen == nil {
		d.seen = map[kbucket.Position]bool{}
	}
	radius := 0.0
	for _, c := range closest {
		d.seen[*c.Position()], radius = true, max(radius, target.Distance(c.Position()))
	}
	d.servers, d.span = d.servers+len(closest), d.span+radius
	d.partial = d.partial || radius < math.Ldexp(1, -sampleBits)
}

// size needs a sample from each cell. Where those have shown every server, it counts.
func (d *density) size() int {
	if !d.partial || len(d.seen) < kbucket.K {
		return len(d.seen)
	}
	// The k-th closest of n servers is k/(n+1) away, on average.
	return max(len(d.seen), int(math.Round(float64(d.servers)/d.span))-1)
}
