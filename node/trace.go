package node

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// Trace is the course of one lookup.
type Trace struct {
	// Position is the hash of the key, in hexadecimal.
	Position string `json:"position"`
	// Visits has every peer that was asked, in the order of asking.
	Visits []Visit `json:"visits"`
	// Holders are those that hold a live entry, nearest first.
	Holders []peer.ID `json:"holders"`
}

// Visit is one request of a lookup.
type Visit struct {
	Peer peer.ID `json:"peer"`
	// Hop is 1 for a peer that the node knew, and one more than Via's otherwise.
	Hop int     `json:"hop"`
	Via peer.ID `json:"via,omitempty"`
	// Rank is the peer's place by distance from the key, from 1, among those asked.
	Rank int `json:"rank"`
	// SharedBits is how many leading bits its position shares with the key's.
	SharedBits int `json:"shared_bits"`
	// Sent counts from the start of the lookup. Took is zero without an outcome.
	Sent time.Duration `json:"sent_ns"`
	Took time.Duration `json:"took_ns"`
	// Outcome is "answered", "failed", "silent", or, for a peer that was not
	// needed in the end, "asked" or "slow".
	Outcome string `json:"outcome"`
	// Behind says that the peer has not caught up with its neighbours.
	Behind bool `json:"behind,omitempty"`
	// Versions has what it holds under the key and subkey.
	Versions []Version `json:"versions,omitempty"`
}

// Version is one entry that a peer holds.
type Version struct {
	Publisher peer.ID   `json:"publisher"`
	Sequence  uint64    `json:"sequence"`
	Expires   time.Time `json:"expires"`
	// State is "live", "deleted" or "expired".
	State string `json:"state"`
}

// Trace looks key up among the ringkad servers, and reports every request and
// who holds what. It changes nothing. With ErrCutOff it still returns the trace.
func (n *Node) Trace(ctx context.Context, key string, opts ...Option) (Trace, error) {
	o := apply(opts)
	call := protocol.Read{Key: key, Subkey: o.subkey, Publisher: o.by}
	if err := cmp.Or(o.only("Trace", "Subkey", "By"), invalid(call.Check())); err != nil {
		return Trace{}, err
	} else if err := n.member.Settled(ctx); err != nil {
		return Trace{}, err
	}
	start, now, target := time.Now(), n.store.Now(), kbucket.PositionOf(key)
	visits, err := n.entries.Trace(ctx, call)
	trace := Trace{Position: target.String(), Visits: []Visit{}, Holders: []peer.ID{}}
	for i, v := range visits {
		visit := Visit{
			Peer: v.Contact.ID(), Hop: v.Hop, Rank: i + 1, SharedBits: target.CommonBits(v.Contact.Position()),
			Sent: v.AskedAt.Sub(start), Took: v.Took, Outcome: v.State.String(), Behind: v.Behind,
		}
		if v.Via != nil {
			visit.Via = v.Via.Contact.ID()
		}
		for _, e := range v.Entries {
			visit.Versions = append(visit.Versions, Version{e.Publisher, e.Sequence, e.Expires, stateOf(e, now)})
		}
		if slices.ContainsFunc(v.Entries, func(e *protocol.Entry) bool { return e.Live(now) }) {
			trace.Holders = append(trace.Holders, visit.Peer)
		}
		trace.Visits = append(trace.Visits, visit)
	}
	slices.SortStableFunc(trace.Visits, func(a, b Visit) int { return cmp.Compare(a.Sent, b.Sent) })
	return trace, err
}

func stateOf(e *protocol.Entry, now time.Time) string {
	switch {
	case e.Live(now):
		return "live"
	case e.Kind == protocol.Tombstone:
		return "deleted"
	default:
		return "expired"
	}
}
