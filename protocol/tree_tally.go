package protocol

import (
	"errors"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/protocol/pb"
)

// maxAmount is where a reported number is cut off, so that no sum of a tree's
// branches overflows. A larger one is not refused: the relay that passed it on
// may be honest.
const maxAmount = 1 << 53

// Tally is what came of an errand in a region. The zero value is that of a
// region without servers.
type Tally struct {
	// Servers counts those that carried the errand out.
	Servers int64
	// Missed is the share of the whole keyspace that has not been heard from.
	Missed float64
	// Messages counts the requests that carried the errand, Throttled those of
	// them that were refused for their rate, and Polls the requests for a tally.
	Messages, Throttled, Polls int64

	// Only a Census has these. Requests is per second.
	Entries         int64
	Bytes, Requests Load
	// Only a Search has Hits.
	Hits []Hit
}

// Load is an amount over several servers.
type Load struct {
	Total, Most float64
	Peer        peer.ID // who has the Most
}

// Hit is a name that a peer offers.
type Hit struct {
	Peer         peer.ID
	Name, Detail string
}

// Plus returns the tally of two disjoint regions, with at most limit hits.
func (t Tally) Plus(u Tally, limit int) Tally {
	hits := slices.Concat(t.Hits, u.Hits)
	return Tally{
		Servers: t.Servers + u.Servers, Missed: t.Missed + u.Missed,
		Messages: t.Messages + u.Messages, Throttled: t.Throttled + u.Throttled, Polls: t.Polls + u.Polls,
		Entries: t.Entries + u.Entries, Bytes: t.Bytes.plus(u.Bytes), Requests: t.Requests.plus(u.Requests),
		Hits: hits[:min(len(hits), limit)],
	}
}

func (l Load) plus(m Load) Load {
	if l.Peer == "" || m.Most > l.Most {
		l.Most, l.Peer = m.Most, m.Peer
	}
	l.Total += m.Total
	return l
}

func (t Tally) wire() *pb.TreeTally {
	return &pb.TreeTally{
		Servers: uint64(t.Servers), Missed: t.Missed, Messages: uint64(t.Messages), Throttled: uint64(t.Throttled), Polls: uint64(t.Polls),
		Entries: uint64(t.Entries), Bytes: t.Bytes.wire(), Requests: t.Requests.wire(),
		Hits: encodeEach(t.Hits, func(h Hit) *pb.TreeHit {
			return &pb.TreeHit{Peer: []byte(h.Peer), Name: []byte(h.Name), Detail: []byte(h.Detail)}
		}),
	}
}

func (l Load) wire() *pb.TreeLoad {
	if l.Peer == "" {
		return nil
	}
	return &pb.TreeLoad{Total: l.Total, Most: l.Most, Peer: []byte(l.Peer)}
}

func decodeTally(wire *pb.TreeTally) (Tally, error) {
	if len(wire.GetHits()) > MaxHits {
		return Tally{}, malformed("%d hits", len(wire.GetHits()))
	}
	hits, hitsErr := decodeEach(wire.GetHits(), decodeHit)
	stored, storedErr := decodeLoad(wire.GetBytes())
	requests, requestsErr := decodeLoad(wire.GetRequests())
	count := func(n uint64) int64 { return int64(min(n, maxAmount)) }
	return Tally{
		Servers: count(wire.GetServers()), Missed: clampAmount(wire.GetMissed(), 1),
		Messages: count(wire.GetMessages()), Throttled: count(wire.GetThrottled()), Polls: count(wire.GetPolls()),
		Entries: count(wire.GetEntries()), Bytes: stored, Requests: requests, Hits: hits,
	}, errors.Join(hitsErr, storedErr, requestsErr)
}

func decodeLoad(wire *pb.TreeLoad) (Load, error) {
	if wire == nil {
		return Load{}, nil
	}
	id, err := decodePeerID(wire.GetPeer())
	return Load{clampAmount(wire.GetTotal(), maxAmount), clampAmount(wire.GetMost(), maxAmount), id}, err
}

func decodeHit(wire *pb.TreeHit) (Hit, error) {
	id, err := decodePeerID(wire.GetPeer())
	hit := Hit{id, string(wire.GetName()), string(wire.GetDetail())}
	if err := CheckName(hit.Name, hit.Detail); err != nil {
		return Hit{}, malformed("%v", err)
	}
	return hit, err
}

// clampAmount takes what is not a number for the most.
func clampAmount(amount, most float64) float64 {
	if amount <= most {
		return max(amount, 0)
	}
	return most
}
