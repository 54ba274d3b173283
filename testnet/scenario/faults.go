package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/testnet"
)

// lanes returns runs of faults, each of which waits for the one before it. So a peer
// that is slow to start holds up neither the healing of its network nor any churn.
func lanes(faults []Fault) [][]Fault {
	lanes := make([][]Fault, 2)
	for _, f := range faults {
		switch {
		case f.Action == Churn:
			lanes = append(lanes, []Fault{f})
		case f.onNetwork():
			lanes[0] = append(lanes[0], f)
		default:
			lanes[1] = append(lanes[1], f)
		}
	}
	return lanes
}

func (r *run) injectAll(ctx context.Context, lane []Fault) {
	for _, f := range lane {
		if !r.until(ctx, f.At) {
			return
		} else if err := r.inject(ctx, f); err != nil {
			r.journal.incident(fmt.Errorf("the %s at %v failed: %w", f.Action, f.At, err))
		}
	}
}

func (r *run) inject(ctx context.Context, f Fault) (err error) {
	switch f.Action {
	case Kill:
		if f.Peers == nil {
			f.Peers = r.coordinators(ctx)
		}
		if !slices.ContainsFunc(r.roster.Live(), func(i int) bool { return slices.Contains(f.Peers, i) }) {
			return errors.New("no such peer is running")
		}
		return r.roster.Kill(ctx, f.Peers...)
	case Start:
		if f.Peers == nil {
			f.Peers = numbers(r.roster.in(stopped))
		}
		return r.roster.Start(ctx, f.Peers...)
	case Add:
		_, err = r.roster.Add(ctx, f.Count)
		return err
	case Churn:
		f.Churn.Seed = r.Seed + uint64(f.At)
		return f.Churn.Run(ctx, r.roster, nil)
	case Sybil:
		return r.startLiars(ctx, f)
	default:
		return r.changeNetwork(ctx, f)
	}
}

func (r *run) coordinators(ctx context.Context) testnet.Peers {
	members := r.roster.in(running)
	rings := r.rings(ctx, members)
	return numbers(slices.DeleteFunc(members, func(m member) bool { return rings[m.info.ID].Coordinator != m.info.ID }))
}

func (r *run) changeNetwork(ctx context.Context, f Fault) error {
	faults, err := r.roster.Faults()
	if err != nil {
		return err
	}
	switch f.Action {
	case Partition:
		faults = faults.Partition(f.Sides...)
	case Link:
		faults = faults.Impair(f.Link)
	default:
		faults = testnet.Faults{}
	}
	from := r.journal.now()
	if err := r.roster.SetFaults(ctx, faults); err != nil {
		return err
	}
	// A side that loses everything is parted too, though the peers may not be sure of it.
	parted := len(faults.Sides) > 0 || slices.ContainsFunc(faults.Links, func(l testnet.Impairment) bool { return l.Loss == 1 })
	r.journal.network(from, Event{Action: f.Action, Detail: strings.ReplaceAll(faults.String(), "\n", "; ")}, parted, isolated(faults, r.Peers))
	return nil
}

// isolated returns the peers that the rule for being cut off must catch, in a swarm
// that began with so many. Newcomers join the unlisted side, so that one never counts.
func isolated(faults testnet.Faults, peers int) (cutOff testnet.Peers) {
	for _, side := range faults.Sides {
		if 2*len(side) < min(peers, placement.R) {
			cutOff = append(cutOff, slices.DeleteFunc(slices.Clone(side), func(i int) bool { return i >= peers })...)
		}
	}
	return cutOff
}
