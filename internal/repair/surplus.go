package repair

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// maxConfirmed bounds the copies that wait out KeepSurplus at one time.
	maxConfirmed = 200_000
	surplusPage  = 1024
)

// shedder passes on the entries that are not ours to hold, and then deletes
// them. A copy goes only when R strictly closer servers have each confirmed that
// version or a newer one, twice, KeepSurplus apart. Were any R to do, servers
// could delete on each other's word until no copy was left.
type shedder struct {
	*Repairer
	confirmed map[protocol.Digest]time.Time
	fronts    map[kbucket.Prefix]wideFront
}

func (s *shedder) pass(ctx context.Context) error {
	mine := s.placement()
	self := mine.Index(s.Self().ID())
	// Starting afresh forgets the copies that are ours again.
	before, surplus := s.confirmed, int64(0)
	s.confirmed = map[protocol.Digest]time.Time{}
	s.forgetFronts()
	var page []protocol.Stamp
	for _, r := range mine.Foreign(self) {
		for cursor, more := protocol.Address(""), true; more; {
			more = false
			if err := s.Store.Stamps(r, cursor, func(stamp protocol.Stamp) bool {
				if cursor = stamp.Address; mine.Holds(self, stamp.Address.Position()) {
					return true
				}
				since, waiting := before[stamp.Version.Digest]
				if surplus++; waiting {
					s.confirmed[stamp.Version.Digest] = since
				}
				if !waiting || time.Since(since) >= placement.KeepSurplus {
					page = append(page, stamp)
				}
				more = len(page) == surplusPage
				return !more
			}); err != nil {
				return err
			}
			if more {
				if err := s.settle(ctx, mine, page); err != nil {
					return err
				}
				page = nil
			}
		}
	}
	s.count(func(stats *Stats) { stats.Surplus = surplus })
	return s.settle(ctx, mine, page)
}

// settle deals with some surplus copies, region by region.
func (s *shedder) settle(ctx context.Context, mine *placement.Placement, stamps []protocol.Stamp) error {
	for len(stamps) > 0 {
		p, err := s.holdersAround(ctx, mine, stamps[0].Address)
		if err != nil {
			return err
		}
		here, elsewhere := stamps[:1:1], []protocol.Stamp(nil)
		for _, stamp := range stamps[1:] {
			if p.Region.Contains(stamp.Address.Position()) {
				here = append(here, stamp)
			} else {
				elsewhere = append(elsewhere, stamp)
			}
		}
		doubted, err := s.decide(p, here, s.confirmations(ctx, p, here))
		if err != nil {
			return err
		}
		s.spread(ctx, doubted)
		stamps = elsewhere
	}
	return ctx.Err()
}

// holdersAround returns the placement of a region that holds an address. Outside
// our own ring that takes a lookup.
func (s *shedder) holdersAround(ctx context.Context, mine *placement.Placement, address protocol.Address) (*placement.Placement, error) {
	key := address.Position()
	if mine.Region.Contains(key) {
		return mine, nil
	}
	e, err := s.Store.Entry(address)
	if e == nil {
		return placement.New(key.Prefix(kbucket.MaxPrefixBits)), err // it has just expired
	}
	w := overlay.Start(s.Servers, s.Servers.FindQuery(e.Key))
	if err := w.Finish(ctx); errors.Is(err, overlay.ErrMisled) {
		return placement.New(key.Prefix(kbucket.MaxPrefixBits)), nil // the copy stays, and the pass goes on
	} else if err != nil {
		return nil, err
	}
	return placement.Around(key, w.Answered()), nil
}

// confirmations counts, for each copy, its holders that are closer than we are
// and have it. One that lacks some is told to pull them.
func (s *shedder) confirmations(ctx context.Context, p *placement.Placement, stamps []protocol.Stamp) map[protocol.Address]int {
	var mu sync.Mutex
	counts := map[protocol.Address]int{}
	task.Each(p.Members, protocol.MaxRing, func(c *kbucket.Contact) {
		i := p.Index(c.ID())
		theirs := slices.DeleteFunc(slices.Clone(stamps), func(stamp protocol.Stamp) bool {
			return !p.Relieves(i, s.Servers.Position(), stamp.Address.Position())
		})
		held, lacks := s.held(ctx, c, theirs)
		if lacks && s.order(ctx, c, protocol.Source{From: s.Self(), Ranges: p.Shared(i, i)}) > 0 {
			held, _ = s.held(ctx, c, theirs)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, address := range held {
			counts[address]++
		}
	})
	return counts
}

// held returns the addresses at which c has our version or a newer one, and
// whether it lacks any that it is not about to fetch by itself.
func (s *shedder) held(ctx context.Context, c *kbucket.Contact, stamps []protocol.Stamp) (held []protocol.Address, lacks bool) {
	for len(stamps) > 0 {
		asked := addresses(stamps)
		asked = asked[:fitting(asked)]
		reply, err := s.Call(ctx, c, protocol.Have{Addresses: asked})
		if err != nil || len(reply.Stamps) != len(asked) {
			return held, false
		}
		for i, theirs := range reply.Stamps {
			if theirs.Version.Compare(stamps[i].Version) >= 0 {
				held = append(held, asked[i])
			} else {
				lacks = !reply.Behind
			}
		}
		stamps = stamps[len(asked):]
	}
	return held, lacks
}

// decide drops the copies whose time has come, and returns those whose holders are in doubt.
func (s *shedder) decide(p *placement.Placement, stamps []protocol.Stamp, confirmations map[protocol.Address]int) (doubted []protocol.Stamp, _ error) {
	var drop []protocol.Stamp
	doubt := s.Servers.WaryDoubt()
	for _, stamp := range stamps {
		key := stamp.Address.Position()
		inDoubt := doubt(key, p.Holders(key))
		if inDoubt {
			doubted = append(doubted, stamp)
		}
		digest := stamp.Version.Digest
		_, waited := s.confirmed[digest]
		delete(s.confirmed, digest)
		switch fate := placement.Judge(confirmations[stamp.Address], waited, inDoubt); {
		case fate == placement.Drop:
			drop = append(drop, stamp)
		case fate == placement.Wait && len(s.confirmed) < maxConfirmed:
			s.confirmed[digest] = time.Now()
		}
	}
	s.count(func(stats *Stats) {
		stats.Dropped, stats.Surplus = stats.Dropped+int64(len(drop)), max(0, stats.Surplus-int64(len(drop)))
	})
	return doubted, s.Store.DropEntries(drop...)
}
