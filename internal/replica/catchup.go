package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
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
	// stallLimit ends a comparison that has brought nothing for so long.
	stallLimit = 2 * time.Minute
)

// CaughtUp reports whether this node counts in read quorums.
func (r *Replicas) CaughtUp() bool { return r.caughtUp.Load() }

// FallBehind stops this node from counting until it has caught up again.
func (r *Replicas) FallBehind() { r.caughtUp.Store(false) }

// CatchUp fetches what the neighbours that can be reached hold of this node's
// region and it lacks, and asks them to do the same in turn.
func (r *Replicas) CatchUp(ctx context.Context) error {
	members := r.Servers.Members()
	mine := newRegion(r.Servers.Position(), members)
	// All are asked at once, so that the dead cost one wait between them. They
	// are then read one by one, so that nothing is fetched twice.
	var mu sync.Mutex
	theirs := map[*kbucket.Contact]protocol.Fingerprint{}
	task.Each(members, 2*kbucket.K, func(c *kbucket.Contact) {
		if !mine.neighbour(c.Position()) {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, 2*r.Servers.Patience(c, lookup.Thorough).Timeout)
		defer cancel()
		if sums, err := r.fingerprints(ctx, c, []kbucket.Prefix{mine.root()}); err == nil {
			mu.Lock()
			defer mu.Unlock()
			theirs[c] = sums[0]
		}
	})
	mayGive := r.Store.Bytes() > 0
	for _, c := range members {
		sum, reached := theirs[c]
		if !reached {
			continue
		}
		ours, err := r.Store.Fingerprints(mine.root())
		if err != nil {
			return err
		}
		if sum != ours[0] && sum.Count > 0 {
			r.pullLogged(ctx, c, mine)
		}
		if sum != ours[0] && mayGive {
			r.tasks.Go(func(ctx context.Context) { _, _ = r.call(ctx, c, protocol.Compare{Mutual: true}) })
		}
	}
	r.caughtUp.Store(ctx.Err() == nil && r.Serving.Load())
	return ctx.Err()
}

func (r *Replicas) answerCallbacks(ctx context.Context) {
	for {
		select {
		case c := <-r.callbacks:
			r.pullLogged(ctx, c, newRegion(r.Servers.Position(), r.Servers.Members()))
		case <-ctx.Done():
			return
		}
	}
}

// pullLogged carries on without a neighbour that fails: the others hold the
// same entries.
func (r *Replicas) pullLogged(ctx context.Context, from *kbucket.Contact, mine region) {
	pullCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	p := puller{Replicas: r, from: from, mine: mine, stall: time.AfterFunc(stallLimit, cancel)}
	defer p.stall.Stop()
	if err := p.compare(pullCtx, []kbucket.Prefix{mine.root()}); err != nil && ctx.Err() == nil {
		r.Log.Warn("could not catch up with a neighbour", "peer", from.ID(), "error", err)
	}
}

func (r *Replicas) fingerprints(ctx context.Context, c *kbucket.Contact, ranges []kbucket.Prefix) ([]protocol.Fingerprint, error) {
	reply, err := r.call(ctx, c, protocol.Compare{Ranges: ranges})
	if err != nil {
		return nil, err
	}
	if len(reply.Fingerprints) != len(ranges) {
		return nil, protocol.ErrMalformed
	}
	return reply.Fingerprints, nil
}

// puller fetches from one neighbour what we lack. It descends only into ranges
// whose fingerprints differ, so its cost follows the difference, not the store.
type puller struct {
	*Replicas
	from  *kbucket.Contact
	mine  region
	stall *time.Timer
}

func (p *puller) compare(ctx context.Context, ranges []kbucket.Prefix) error {
	for batch := range slices.Chunk(ranges, protocol.MaxRanges) {
		theirs, err := p.fingerprints(ctx, p.from, batch)
		if err != nil {
			return err
		}
		ours, err := p.Store.Fingerprints(batch...)
		if err != nil {
			return err
		}
		var deeper []kbucket.Prefix
		for i, r := range batch {
			switch {
			case theirs[i] == ours[i] || theirs[i].Count == 0:
			case theirs[i].Count <= listBelow || ours[i].Count == 0 && r.Len() >= len(p.mine.buckets) || r.Len() >= maxSplit:
				if err := p.list(ctx, r); err != nil {
					return err
				}
			default:
				deeper = append(deeper, slices.DeleteFunc(r.Split(splitBits), func(part kbucket.Prefix) bool { return !p.mine.overlaps(part) })...)
			}
		}
		if err := p.compare(ctx, deeper); err != nil {
			return err
		}
	}
	return nil
}

func (p *puller) list(ctx context.Context, r kbucket.Prefix) error {
	for call := (protocol.List{Range: r}); ; {
		reply, err := p.call(ctx, p.from, call)
		if err != nil {
			return err
		}
		wanted, err := p.lacking(reply.Stamps)
		if err == nil {
			err = p.fetch(ctx, wanted)
		}
		if err != nil || reply.Next <= call.After {
			return err
		}
		call.After = reply.Next
	}
}

// lacking returns the addresses in our region whose stamp is newer than ours.
func (p *puller) lacking(stamps []protocol.Stamp) ([]protocol.Address, error) {
	stamps = slices.DeleteFunc(stamps, func(s protocol.Stamp) bool { return !p.mine.holds(s.Address.Position()) })
	addresses := make([]protocol.Address, len(stamps))
	for i, s := range stamps {
		addresses[i] = s.Address
	}
	held, err := p.Store.Versions(addresses...)
	wanted := addresses[:0]
	for i, s := range stamps {
		if s.Version.Compare(held[i]) > 0 {
			wanted = append(wanted, s.Address)
		}
	}
	return wanted, err
}

func (p *puller) fetch(ctx context.Context, wanted []protocol.Address) error {
	for len(wanted) > 0 {
		n, size := 0, 0
		for ; n < len(wanted) && size+len(wanted[n]) <= protocol.MaxFetchBytes; n++ {
			size += len(wanted[n])
		}
		reply, err := p.call(ctx, p.from, protocol.Fetch{Addresses: wanted[:n]})
		if err != nil {
			return err
		}
		for _, e := range reply.Entries {
			if !e.Whole() || !p.mine.holds(e.Address().Position()) || e.Verify(p.Swarm) != nil {
				return protocol.ErrForged
			}
		}
		// One publisher's quota, or one entry's end, is no reason to miss the rest.
		if err := p.Store.PutEntries(reply.Entries...); err != nil && !errors.Is(err, storage.ErrQuota) && !errors.Is(err, storage.ErrExpired) {
			return err
		}
		if len(reply.Entries) > 0 {
			p.stall.Reset(stallLimit)
		}
		wanted = wanted[min(max(reply.Covered, 1), n):]
	}
	return nil
}
