package node

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/protocol"
)

// The limits on an entry, in bytes.
const (
	MaxKey   = protocol.MaxKey // of a key, and of a subkey
	MaxValue = protocol.MaxValue
)

// Entry is one publisher's value under a key and subkey.
type Entry struct {
	Key, Subkey string
	Value       []byte
	Publisher   peer.ID
	// Sequence rises with each of the publisher's writes to this key and subkey.
	Sequence uint64
	Expires  time.Time
	// Reference says that Value is the CID, as text, of shared content.
	Reference bool
	// Counter says that Value is Count, in decimal. A total of several publishers'
	// counts has no Publisher, and it Expires with the first of its shares.
	Counter bool
	Count   int64
	// Stale says that the node is cut off, so there may be a newer version.
	Stale bool
}

// Receipt says how a write stood when it returned. The node keeps sending to
// the holders that had not confirmed by then.
type Receipt struct {
	Publisher peer.ID
	Copies    int // holders that have it on disk
	Holders   int // servers that are to hold it: 8, or all of a smaller swarm
	Sequence  uint64
	Expires   time.Time
	// Count is what an Add has brought this publisher's count to.
	Count int64
}

// Publish stores value under key, replacing this publisher's earlier entry
// there. It returns once a majority of the key's holders has it on disk.
func (n *Node) Publish(ctx context.Context, key string, value []byte, opts ...Option) (Receipt, error) {
	r := n.one(ctx, Op{Verb: Put, Key: key, Value: value}, apply(opts))
	return r.Receipt, r.Err
}

// Delete removes this publisher's value or count under key; those of others stay.
// It returns ErrNotFound if the publisher has none there.
func (n *Node) Delete(ctx context.Context, key string, opts ...Option) (Receipt, error) {
	r := n.one(ctx, Op{Verb: Del, Key: key}, apply(opts))
	return r.Receipt, r.Err
}

// Add adds amount, which may be negative, to the counter under key. Each node adds
// to a share of its own, so none loses another's count, and Lookup returns their sum.
// A failure that is worth a retry is an *AddError.
func (n *Node) Add(ctx context.Context, key string, amount int64, opts ...Option) (Receipt, error) {
	r := n.one(ctx, Op{Verb: Add, Key: key, N: amount}, apply(opts))
	return r.Receipt, r.Err
}

// Lookup returns the entry under key, or the total of its counter. It returns
// ErrNotFound if there is none, and a *ConflictError if publishers have different
// values there: anyone can write to any key, so name the publisher that you trust with By.
func (n *Node) Lookup(ctx context.Context, key string, opts ...Option) (Entry, error) {
	r := n.one(ctx, Op{Verb: Get, Key: key}, apply(opts))
	return r.Entry, r.Err
}

// LookupAll returns every publisher's value or count under key, or ErrNotFound.
func (n *Node) LookupAll(ctx context.Context, key string, opts ...Option) ([]Entry, error) {
	r := n.one(ctx, Op{Verb: Get, Key: key}, apply(opts))
	if len(r.Entries) > 0 {
		return r.Entries, nil
	}
	return nil, r.Err
}

// Publisher returns the id under which the node writes, given the same As, if any.
func (n *Node) Publisher(opts ...Option) (peer.ID, error) {
	if key := cmp.Or(apply(opts).signer, n.publisher); key != nil {
		return peer.IDFromPrivateKey(key)
	}
	return n.ID(), nil
}

// Agree returns what Lookup makes of the entries of one subkey, of which there must
// be at least one.
func Agree(entries []Entry) (Entry, error) {
	first := entries[0]
	if slices.ContainsFunc(entries, func(e Entry) bool {
		return e.Counter != first.Counter || !e.Counter && (e.Reference != first.Reference || !bytes.Equal(e.Value, first.Value))
	}) {
		return Entry{}, &ConflictError{entries}
	}
	if !first.Counter {
		return first, nil
	}
	counts := make(ledger.Records, len(entries))
	for i, e := range entries {
		counts[i] = ledger.Record{Publisher: e.Publisher, Header: protocol.Header{
			Kind: protocol.Counter, Key: e.Key, Subkey: e.Subkey, Count: e.Count, Sequence: e.Sequence, Expires: e.Expires,
		}}
	}
	sum, err := ledger.Sum(counts)
	if err != nil {
		return Entry{}, err
	}
	return entryOf(sum, first.Stale), nil
}

func entriesOf(records ledger.Records, stale bool) []Entry {
	entries := make([]Entry, len(records))
	for i, r := range records {
		entries[i] = entryOf(r, stale)
	}
	return entries
}

func entryOf(r ledger.Record, stale bool) Entry {
	e := Entry{
		Key: r.Key, Subkey: r.Subkey, Value: append([]byte{}, r.Value...), Publisher: r.Publisher, Sequence: r.Sequence,
		Expires: r.Expires, Reference: r.Kind == protocol.Reference, Counter: r.Kind == protocol.Counter, Count: r.Count, Stale: stale,
	}
	if e.Counter {
		e.Value = strconv.AppendInt(nil, e.Count, 10)
	}
	return e
}
