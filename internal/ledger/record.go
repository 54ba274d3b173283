// Package ledger decides what operations do to the entries under one subkey: what
// a read returns, and which versions a run of writes leaves. It does no I/O.
package ledger

import (
	"errors"
	"math/big"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/protocol"
)

// The ways in which an operation fails on what is there.
var (
	ErrRegressed = errors.New("the holders that answered lack a newer version, which this peer has seen; its holders may be down")
	ErrOverflow  = errors.New("the count does not fit 64 bits")
	ErrMixed     = errors.New("a key cannot hold both values and counts")
)

// Record is a version of an address, without its proof.
type Record struct {
	protocol.Header
	Publisher peer.ID
	Digest    protocol.Digest // zero until it is signed
	Value     []byte
	// Missing says that this node has seen the version, and the holders lack it.
	Missing bool
}

// RecordOf returns what e says.
func RecordOf(e *protocol.Entry) Record {
	return Record{Header: e.Header, Publisher: e.Publisher, Digest: e.Version().Digest, Value: e.Value()}
}

// Slot returns the record's place under its key.
func (r *Record) Slot() protocol.Slot {
	return protocol.Slot{Subkey: r.Subkey, Publisher: r.Publisher, Writer: r.Writer}
}

// Version returns the record's rank among those of its slot.
func (r *Record) Version() protocol.Version {
	return protocol.Version{Sequence: r.Sequence, Expires: r.Expires.UnixNano(), Digest: r.Digest}
}

// Records holds one version for each slot, in their order.
type Records []Record

// Find returns where a slot's record is, or would be.
func (rs Records) Find(slot protocol.Slot) (int, bool) {
	// Most arrive in order.
	if n := len(rs); n == 0 || rs[n-1].Slot().Compare(slot) < 0 {
		return n, false
	}
	return slices.BinarySearchFunc(rs, slot, func(r Record, slot protocol.Slot) int { return r.Slot().Compare(slot) })
}

// Merge adds r, unless its slot has that version or a newer one, and reports which.
func (rs *Records) Merge(r Record) bool {
	i, held := rs.Find(r.Slot())
	switch {
	case !held:
		*rs = slices.Insert(*rs, i, r)
	case r.Version().Compare((*rs)[i].Version()) > 0:
		(*rs)[i] = r
	default:
		return false
	}
	return true
}

// Regressed returns ErrRegressed if the holders lack a live record.
func (rs Records) Regressed(now time.Time) error {
	if slices.ContainsFunc(rs, func(r Record) bool { return r.Missing && r.Live(now) }) {
		return ErrRegressed
	}
	return nil
}

func (rs Records) live(by peer.ID, now time.Time) (live Records) {
	for _, r := range rs {
		if r.Live(now) && (by == "" || r.Publisher == by) {
			live = append(live, r)
		}
	}
	return live
}

// Live returns what a reader of one subkey sees: each publisher's value, and the sum
// of each publisher's shares. By narrows that to one publisher.
func (rs Records) Live(by peer.ID, now time.Time) (Records, error) {
	live := rs.live(by, now)
	if err := live.Regressed(now); err != nil {
		return nil, err
	}
	merged := live[:0]
	for len(live) > 0 {
		first, n := live[0], 1
		if first.Kind == protocol.Counter {
			for n < len(live) && live[n].Publisher == first.Publisher {
				n++
			}
			var err error
			if first, err = Sum(live[:n]); err != nil {
				return nil, err
			}
		}
		merged, live = append(merged, first), live[n:]
	}
	return merged, nil
}

// Sum returns some shares as one. It has a publisher if they all have the same, and
// it expires with the first of them.
func Sum(shares Records) (Record, error) {
	sum, total := shares[0], new(big.Int) // parts may overflow where the whole does not
	for _, r := range shares {
		total.Add(total, big.NewInt(r.Count))
		if sum.Sequence = max(sum.Sequence, r.Sequence); r.Expires.Before(sum.Expires) {
			sum.Expires = r.Expires
		}
		if r.Publisher != sum.Publisher {
			sum.Publisher = ""
		}
	}
	if !total.IsInt64() {
		return Record{}, overflow(total)
	}
	sum.Count, sum.Writer = total.Int64(), ""
	return sum, nil
}

// Total returns the live values, and then all shares as one. Shares whose sum
// overflows stay apart, so that one such counter does not end a stream.
func (rs Records) Total(now time.Time) Records {
	live := rs.live("", now)
	isShare := func(r Record) bool { return r.Kind == protocol.Counter }
	if !slices.ContainsFunc(live, isShare) {
		return live
	}
	sum, err := Sum(slices.DeleteFunc(slices.Clone(live), func(r Record) bool { return !isShare(r) }))
	if err != nil {
		return live
	}
	return append(slices.DeleteFunc(live, isShare), sum)
}
