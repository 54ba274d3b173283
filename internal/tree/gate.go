package tree

import (
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/time/rate"

	"github.com/ringkad/ringkad/protocol"
)

// The rates are per second, and each kind of errand has its own.
const (
	// originRate and originBurst bound what one node sends.
	originRate, originBurst = 2, 20
	// relayedBurst leaves room for errands that the network has bunched together.
	relayedBurst = 2 * originBurst
	// Identities are free, so all origins together have a bound too.
	swarmRate, swarmBurst = 32, 128
	// maxOrigins is more than can get through while one of them regains its burst,
	// so none gains by being forgotten.
	maxOrigins = 1024

	// maxSkew is how far an errand's date may be from a server's clock.
	maxSkew = 2 * time.Minute
)

// gate decides which errands of one kind a server takes. It is not safe for concurrent use.
type gate struct {
	started time.Time
	own     *rate.Limiter
	all     *rate.Limiter
	origins *simplelru.LRU[peer.ID, *rate.Limiter]
	// The rates bound these two.
	seen  map[protocol.Digest]bool
	order []sighting // oldest first
}

type sighting struct {
	id protocol.Digest
	at time.Time
}

func newGate(now time.Time) *gate {
	origins, _ := simplelru.NewLRU[peer.ID, *rate.Limiter](maxOrigins, nil) // fails only for a size below 1
	return &gate{
		started: now, own: rate.NewLimiter(originRate, originBurst), all: rate.NewLimiter(swarmRate, swarmBurst),
		origins: origins, seen: map[protocol.Digest]bool{},
	}
}

// originate reports whether this node may send another errand.
func (g *gate) originate(now time.Time) bool { return g.own.AllowN(now, 1) }

// admit decides on an authentic errand. Its age is by the wall clock, which may
// jump; now does not. A refusal costs the origin nothing.
func (g *gate) admit(e *protocol.SignedErrand, age time.Duration, now time.Time) protocol.Refusal {
	// An earlier run of this server may have delivered what is older than this one.
	if age.Abs() > maxSkew || g.seen[e.ID] || e.Kind == protocol.Broadcast && age > now.Sub(g.started) {
		return protocol.Stale
	}
	origin, known := g.origins.Get(e.Origin)
	if !known {
		origin = rate.NewLimiter(originRate, relayedBurst)
	}
	if origin.TokensAt(now) < 1 || !g.all.AllowN(now, 1) {
		return protocol.Throttled
	}
	origin.AllowN(now, 1)
	g.origins.Add(e.Origin, origin)
	g.remember(e.ID, now)
	return protocol.Taken
}

// remember keeps an id for as long as its errand could pass for fresh.
func (g *gate) remember(id protocol.Digest, now time.Time) {
	for len(g.order) > 0 && now.Sub(g.order[0].at) > 2*maxSkew {
		delete(g.seen, g.order[0].id)
		g.order = g.order[1:]
	}
	g.seen[id], g.order = true, append(g.order, sighting{id, now})
}
