package repair

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// maxFronts bounds the widened lookups of one KeepSurplus. A server lies in the
// wide fronts of about two dozen cells.
const maxFronts = 64

// wideFront is whom widening adds to the holders of the keys in one cell.
type wideFront struct {
	servers []*kbucket.Contact
	found   time.Time
}

// spread keeps copies on the servers to which reads widen, as those come and go.
// No ring does that, and the R holders may keep nothing.
func (s *shedder) spread(ctx context.Context, doubted []protocol.Stamp) {
	// A cell is half of the room between two servers, so its keys have much the same front.
	bits, cells := int(math.Log2(s.Servers.SampledSize()))+1, map[kbucket.Prefix][]protocol.Stamp{}
	for _, stamp := range doubted {
		cell := stamp.Address.Position().Prefix(bits)
		cells[cell] = append(cells[cell], stamp)
	}
	for cell, stamps := range cells {
		task.Each(s.wideFront(ctx, cell, stamps[0].Address), protocol.MaxRing, func(c *kbucket.Contact) { s.supply(ctx, c, stamps) })
	}
}

func (s *shedder) wideFront(ctx context.Context, cell kbucket.Prefix, address protocol.Address) []*kbucket.Contact {
	if front, known := s.fronts[cell]; known || len(s.fronts) == maxFronts {
		return front.servers
	}
	e, _ := s.Store.Entry(address) // the next pass tries again
	if e == nil {
		return nil
	}
	query := s.Servers.FindQuery(e.Key)
	query.Width, query.Widening = placement.R, lookup.Surveying
	w := overlay.Start(s.Servers, query)
	front := wideFront{found: time.Now()}
	if w.Finish(ctx) == nil {
		front.servers = w.Answered()[min(len(w.Answered()), placement.R):]
	}
	s.fronts[cell] = front
	return front.servers
}

func (s *shedder) forgetFronts() {
	maps.DeleteFunc(s.fronts, func(_ kbucket.Prefix, f wideFront) bool { return time.Since(f.found) >= placement.KeepSurplus })
}

// supply has c pull the keys of which it lacks a copy, and no others: it would only shed them.
func (s *shedder) supply(ctx context.Context, c *kbucket.Contact, stamps []protocol.Stamp) {
	held, lacks := s.held(ctx, c, stamps)
	if !lacks {
		return
	}
	slices.Sort(held)
	var keys []kbucket.Prefix
	for _, stamp := range stamps {
		if _, has := slices.BinarySearch(held, stamp.Address); !has {
			keys = append(keys, stamp.Address.Position().Prefix(kbucket.MaxPrefixBits))
		}
	}
	for ranges := range slices.Chunk(slices.Compact(keys), protocol.MaxRanges) {
		s.order(ctx, c, protocol.Source{From: s.Self(), Ranges: ranges})
	}
}
