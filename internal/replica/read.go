package replica

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/routing"

	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/protocol"
)

// ErrRegressed means that the holders have only older versions than one which
// this node has already written or returned.
var ErrRegressed = errors.New("the holders that answered lack a newer version, which this peer has seen; its holders may be down")

// Read returns the live entries under a key and subkey, by publisher, or
// routing.ErrNotFound. Stale is set if the node is cut off.
func (r *Replicas) Read(ctx context.Context, call protocol.Read) (entries []*protocol.Entry, stale bool, err error) {
	err = r.operate(ctx, func() (tail func(context.Context), err error) {
		floor := r.memory.recall(call, r.Store.Now())
		rd, err := r.gather(ctx, call, func(rd *reading) bool {
			live, err := above(floor, rd.newest, r.Store.Now())
			return err == nil && len(live) > 0
		})
		if stale = errors.Is(err, overlay.ErrCutOff); err != nil && !stale {
			return nil, err
		}
		cutOff := err
		if entries, err = rd.result(ctx, floor); err != nil {
			err = cmp.Or(cutOff, err)
		}
		if rd.Holding() && rd.agreed() {
			return nil, err // the others are left to the ring's rounds
		}
		return rd.repair, err
	})
	return entries, stale, err
}

func (rd *reading) result(ctx context.Context, floor []mark) ([]*protocol.Entry, error) {
	live, err := above(floor, rd.newest, rd.replicas.Store.Now())
	for i := 0; err == nil && i < len(live); i++ {
		err = rd.complete(ctx, live[i].Publisher)
	}
	if err != nil {
		return nil, err
	}
	// A fetch may have brought a newer version still.
	now := rd.replicas.Store.Now()
	rd.replicas.memory.remember(now, slices.Collect(maps.Values(rd.newest))...)
	if live, err = above(floor, rd.newest, now); err == nil && len(live) == 0 {
		err = routing.ErrNotFound
	}
	return live, err
}

// above returns the live entries that are no older than their marks, by
// publisher. An older one is dropped if its mark is a deletion.
func above(floor []mark, newest map[peer.ID]*protocol.Entry, now time.Time) ([]*protocol.Entry, error) {
	superseded := map[peer.ID]bool{}
	for _, m := range floor {
		found := newest[m.publisher].Version()
		if found.Compare(m.version) < 0 {
			if m.header().Live(now) {
				return nil, ErrRegressed
			}
			superseded[m.publisher] = true
		}
	}
	var live []*protocol.Entry
	for _, publisher := range slices.Sorted(maps.Keys(newest)) {
		if e := newest[publisher]; e.Live(now) && !superseded[publisher] {
			live = append(live, e)
		}
	}
	return live, nil
}

// operate runs one operation within the bound on them. The tail that it
// returns, if any, goes on in the background and keeps its place until it ends.
func (r *Replicas) operate(ctx context.Context, operation func() (tail func(context.Context), err error)) error {
	if err := r.operations.Acquire(ctx, 1); err != nil {
		return err
	}
	tail, err := operation()
	if tail == nil || !r.tasks.Go(func(ctx context.Context) {
		defer r.operations.Release(1)
		tail(ctx)
	}) {
		r.operations.Release(1)
	}
	return err
}
