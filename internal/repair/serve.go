package repair

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/fair"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// maxOrders bounds the pulls that wait for their turn.
	maxOrders = 16
	// stampBytes is what a stamp takes on the wire beside its address.
	stampBytes = 64
)

var (
	errNotCoordinator = errors.New("the sender is not this server's coordinator, or has another roster")
	errNotInRing      = errors.New("this server takes no part in repair just now")
)

// Answer fills in the reply to a request of repair or of the ring. Server is
// the asker's contact, or nil if it is a client.
func (r *Repairer) Answer(asker fair.Party, server *kbucket.Contact, call protocol.Call, reply *protocol.Reply) (err error) {
	switch call := call.(type) {
	case protocol.Compare:
		reply.Fingerprints, err = r.Store.Fingerprints(call.Ranges...)
	case protocol.List:
		err = r.listPage(call, reply)
	case protocol.Have:
		var versions []protocol.Version
		versions, err = r.Store.Versions(call.Addresses...)
		for i, version := range versions {
			reply.Stamps = append(reply.Stamps, protocol.Stamp{Address: call.Addresses[i], Version: version})
		}
	case protocol.Report:
		reply.Fingerprints, err = r.report(asker.Peer, call.RosterHash)
	case protocol.Pull:
		reply.Pulled, err = r.obey(asker, call.Sources)
	default:
		run := r.running.Load()
		if run == nil || run.ring == nil || server == nil {
			return errNotInRing
		}
		reply.Standing = run.ring.Handle(server, call)
	}
	return err
}

func (r *Repairer) listPage(call protocol.List, reply *protocol.Reply) error {
	size := 0
	return r.Store.Stamps(call.Range, call.After, func(s protocol.Stamp) bool {
		if size >= protocol.PageBytes {
			reply.Next = reply.Stamps[len(reply.Stamps)-1].Address
			return false
		}
		reply.Stamps, size = append(reply.Stamps, s), size+len(s.Address)+stampBytes
		return true
	})
}

// cachedReport makes a round free for a store that has not changed.
type cachedReport struct {
	region             kbucket.Prefix
	roster, generation uint64
	fingerprints       []protocol.Fingerprint
}

func (r *Repairer) report(asker peer.ID, roster uint64) (_ []protocol.Fingerprint, err error) {
	status := r.Ring()
	if status.Coordinator != asker || protocol.RosterHash(status.Members) != roster {
		return nil, errNotCoordinator
	}
	r.mu.Lock()
	last := r.reported
	r.stats.LastRound = time.Now()
	r.mu.Unlock()
	now := cachedReport{status.Prefix, roster, r.Store.Generation(), nil}
	if last.region == now.region && last.roster == roster && last.generation == now.generation {
		return last.fingerprints, nil
	}
	p := placement.New(status.Prefix, status.Members...)
	if now.fingerprints, err = p.Report(p.Index(r.Self().ID()), r.Store.Fingerprints); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reported = now
	return now.fingerprints, nil
}

// obey carries out a Pull.
func (r *Repairer) obey(asker fair.Party, sources []protocol.Source) (int, error) {
	run := r.running.Load()
	sources, allowed := r.Ring().Vet(asker.Peer, sources)
	if !allowed {
		return 0, errNotCoordinator
	}
	if run == nil {
		return 0, errNotInRing
	}
	if !run.orders.Take(asker, 1) {
		return 0, errors.New("too many pulls are waiting")
	}
	done := make(chan int, 1)
	run.tasks.Go(func(ctx context.Context) {
		defer run.orders.Return(asker, 1)
		total := 0
		for _, s := range sources {
			// A sender that has failed is no news: the next round draws another.
			pulled, _ := r.pull(ctx, s, func(key *kbucket.Position) bool {
				return slices.ContainsFunc(s.Ranges, func(r kbucket.Prefix) bool { return r.Contains(key) })
			})
			total += pulled
		}
		done <- total
	})
	select {
	case total := <-done:
		return total, nil
	case <-time.After(placement.OrderWait):
	case <-run.tasks.Context().Done():
	}
	return 0, nil
}
