package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

const (
	// A range that differs is cut into 2^splitBits, until listing it is cheaper
	// than another round of fingerprints.
	splitBits = 4
	listBelow = 32
	// maxSplit is past any depth that hashing fills. What is left below it is
	// the subkeys of one key, which no prefix can part.
	maxSplit = 40
	// stallLimit ends a pull that has brought nothing for so long.
	stallLimit = 2 * time.Minute
	// A pull waits for another while that brings fairPull bytes in each turnWait. Its
	// sender may be slow on purpose.
	turnWait, fairPull = 30 * time.Second, 1 << 20
	// Once a pull has fetched wasteLimit bytes in vain, it fetches nothing new from the
	// subnets that are past their share. It remembers maxSpent of those.
	wasteLimit, maxSpent = 4 << 20, 1024
	// storeAtOnce keeps a user's write from queueing behind a whole page.
	storeAtOnce = 64
)

// difference is a range in which a sender has entries, and not just ours.
type difference struct {
	kbucket.Prefix
	ours, theirs uint64
}

// compare returns the differences among at most protocol.MaxRanges ranges.
func (r *Repairer) compare(ctx context.Context, send Sender, with *kbucket.Contact, ranges []kbucket.Prefix) ([]difference, error) {
	reply, err := send(ctx, with, protocol.Compare{Ranges: ranges})
	switch {
	case err != nil:
		return nil, err
	case reply.Shed:
		return nil, task.ErrBusy
	case len(reply.Fingerprints) != len(ranges):
		return nil, fmt.Errorf("%w to compare: %s", overlay.ErrRefused, reply.Refusal)
	}
	ours, err := r.Store.Fingerprints(ranges...)
	var differences []difference
	for i, theirs := range reply.Fingerprints {
		if theirs.Count > 0 && theirs != ours[i] {
			differences = append(differences, difference{ranges[i], ours[i].Count, theirs.Count})
		}
	}
	return differences, err
}

// differing returns the ranges that are worth pulling from a source, which is
// none if it does not answer promptly. One that is busy may have anything.
func (r *Repairer) differing(ctx context.Context, s protocol.Source) (ranges []kbucket.Prefix) {
	for batch := range slices.Chunk(s.Ranges, protocol.MaxRanges) {
		var differences []difference
		if err := r.Servers.Check(ctx, s.From, func(ctx context.Context) (err error) {
			differences, err = r.compare(ctx, r.Ask, s.From, batch)
			return err
		}); errors.Is(err, task.ErrBusy) {
			return s.Ranges
		} else if err != nil {
			return nil
		}
		for _, d := range differences {
			ranges = append(ranges, d.Prefix)
		}
	}
	return ranges
}

// puller fetches from one sender what we lack. It descends only into ranges
// whose fingerprints differ, so its cost follows the difference, not the store.
type puller struct {
	*Repairer
	from   *kbucket.Contact
	wanted func(*kbucket.Position) bool
	stall  *time.Timer
	pulled int
	wasted int
	spent  map[kbucket.Subnet]bool
}

// lack is a version that the sender has, and we do not.
type lack struct {
	address protocol.Address
	origin  kbucket.Subnet
	update  bool // of an entry that we hold, so it may need no room
}

// pull returns how many entries it stored.
func (r *Repairer) pull(ctx context.Context, s protocol.Source, wanted func(*kbucket.Position) bool) (int, error) {
	if len(s.Ranges) == 0 {
		return 0, nil
	}
	if r.awaitTurn(ctx) {
		defer func() { <-r.turn }()
	} else if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p := puller{Repairer: r, from: s.From, wanted: wanted, stall: time.AfterFunc(stallLimit, cancel), spent: map[kbucket.Subnet]bool{}}
	defer p.stall.Stop()
	err := p.descend(ctx, s.Ranges)
	return p.pulled, err
}

// awaitTurn reports whether it got the turn. It gives up on a pull that brings little.
func (r *Repairer) awaitTurn(ctx context.Context) bool {
	for {
		before := r.Stats().PulledBytes
		select {
		case r.turn <- struct{}{}:
			return true
		case <-ctx.Done():
			return false
		case <-time.After(turnWait):
			if r.Stats().PulledBytes-before < fairPull {
				return false
			}
		}
	}
}

func (p *puller) descend(ctx context.Context, ranges []kbucket.Prefix) error {
	for batch := range slices.Chunk(ranges, protocol.MaxRanges) {
		differences, err := p.compare(ctx, p.Call, p.from, batch)
		if err != nil {
			return err
		}
		var deeper []kbucket.Prefix
		var lacking []lack
		for _, d := range differences {
			// Where we have half as many or fewer, most of a list is needed anyway.
			if d.theirs > listBelow && 2*d.ours > d.theirs && d.Len() < maxSplit {
				deeper = append(deeper, d.Split(splitBits)...)
			} else if lacking, err = p.list(ctx, d.Prefix, lacking); err != nil {
				return err
			}
		}
		if err := errors.Join(p.fetch(ctx, lacking), p.descend(ctx, deeper)); err != nil {
			return err
		}
	}
	return nil
}

// list adds what we lack of a range to lacking. It fetches as it goes, and
// returns the rest, so that small ranges share a fetch.
func (p *puller) list(ctx context.Context, r kbucket.Prefix, lacking []lack) ([]lack, error) {
	for call := (protocol.List{Range: r}); ; {
		reply, err := p.Call(ctx, p.from, call)
		if err != nil {
			return nil, err
		}
		stamps := slices.DeleteFunc(reply.Stamps, func(s protocol.Stamp) bool { return !p.wanted(s.Address.Position()) })
		held, err := p.Store.Versions(addresses(stamps)...)
		origin := p.origins()
		for i, s := range stamps {
			if s.Version.Compare(held[i]) > 0 {
				lacking = append(lacking, lack{s.Address, origin(s.Origin), held[i] != protocol.Version{}})
			}
		}
		if err != nil || reply.Next <= call.After {
			return lacking, err
		}
		if err := p.fetch(ctx, lacking); err != nil {
			return nil, err
		}
		lacking, call.After = nil, reply.Next
	}
}

// origins returns whose share an entry takes, given what the sender says of it. Were
// that always the sender's, a flood would spend the shares of honest neighbours. Only a
// member of the table is believed.
func (p *puller) origins() func(claimed kbucket.Subnet) kbucket.Subnet {
	sender, believed := protocol.SubnetOf(p.Locate(p.from.ID())), p.Servers.Standing(p.from).Member
	return func(claimed kbucket.Subnet) kbucket.Subnet {
		if believed && claimed != kbucket.NoSubnet {
			return claimed
		}
		return sender
	}
}

func addresses(stamps []protocol.Stamp) []protocol.Address {
	all := make([]protocol.Address, len(stamps))
	for i, s := range stamps {
		all[i] = s.Address
	}
	return all
}

// fitting returns how many of the addresses fit one request.
func fitting(all []protocol.Address) (n int) {
	for size := 0; n < len(all) && size+len(all[n]) <= protocol.MaxAddressBytes; n++ {
		size += len(all[n])
	}
	return n
}

// hopeless reports whether an entry would only be refused, and then notes the gap.
func (p *puller) hopeless(l lack) bool {
	if l.update || !p.spent[l.origin] {
		return false
	}
	p.gaps.add(l.address.Position(), "", true) // a stamp proves no publisher
	return true
}

func (p *puller) fetch(ctx context.Context, lacking []lack) error {
	origins := make(map[protocol.Address]kbucket.Subnet, len(lacking))
	for _, l := range lacking {
		origins[l.address] = l.origin
	}
	for {
		if lacking = slices.DeleteFunc(lacking, p.hopeless); len(lacking) == 0 {
			return nil
		}
		asked := make([]protocol.Address, len(lacking))
		for i, l := range lacking {
			asked[i] = l.address
		}
		n := fitting(asked)
		reply, err := p.Call(ctx, p.from, protocol.Fetch{Addresses: asked[:n]})
		if err != nil {
			return err
		}
		for entries := range slices.Chunk(reply.Entries, storeAtOnce) {
			if err := p.store(ctx, entries, origins); err != nil {
				return err
			}
		}
		lacking = lacking[min(max(reply.Covered, 1), n):]
	}
}

// store rests for as long as it worked, so that repair takes at most half of
// one core and of the disk's time. A server that serves no reads yet does not.
func (p *puller) store(ctx context.Context, entries []*protocol.Entry, origins map[protocol.Address]kbucket.Subnet) error {
	start, bytes := time.Now(), 0
	var arrivals []storage.Arrival
	for _, e := range entries {
		origin, asked := origins[e.Address()]
		if !asked || !e.Whole() || e.Verify(p.Swarm) != nil {
			return protocol.ErrForged
		}
		if bytes += e.Size(); p.Publishers.Allow(e.Publisher) {
			arrivals = append(arrivals, storage.Arrival{Entry: e, Source: storage.Source{Subnet: origin, Copied: true}})
		}
	}
	p.count(func(s *Stats) { s.Pulled, s.PulledBytes = s.Pulled+int64(len(entries)), s.PulledBytes+int64(bytes) })
	// One quota, or one entry's end, is no reason to miss the rest.
	for i, err := range p.Store.PutEach(arrivals) {
		switch {
		case err == nil:
			p.pulled++
		case errors.Is(err, storage.ErrQuota):
			p.noteRefused(arrivals[i], err)
		case !errors.Is(err, storage.ErrExpired):
			p.gaps.addAll()
			return err
		}
	}
	p.stall.Reset(stallLimit)
	if p.CaughtUp() && len(arrivals) == storeAtOnce {
		task.Sleep(ctx, time.Since(start))
	}
	return ctx.Err()
}

func (p *puller) noteRefused(a storage.Arrival, cause error) {
	overShare := errors.Is(cause, storage.ErrSubnetQuota)
	if p.wasted += a.Size(); overShare && p.wasted >= wasteLimit && len(p.spent) < maxSpent {
		p.spent[a.Source.Subnet] = true
	}
	if p.gaps.add(a.Address().Position(), a.Publisher, overShare || errors.Is(cause, storage.ErrPublisherQuota)) {
		p.Log.Warn("this peer cannot hold all that it should", "error", cause)
	}
}
