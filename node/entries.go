package node

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/replica"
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
}

// Option adjusts Publish, Lookup, Delete and their kin. One that makes no sense
// for a call is an error.
type Option func(*options)

type options struct {
	subkey    string
	ttl       *time.Duration
	by        peer.ID
	signer    crypto.PrivKey
	reference bool
}

// Subkey addresses one of many entries under a key. They share its holders.
func Subkey(subkey string) Option { return func(o *options) { o.subkey = subkey } }

// TTL makes a published entry expire after d. Without it the node renews the
// entry while it runs, and the entry lives 7 days beyond.
func TTL(d time.Duration) Option { return func(o *options) { o.ttl = &d } }

// By reads only the given publisher's entry.
func By(publisher peer.ID) Option { return func(o *options) { o.by = publisher } }

// As writes under a key that several nodes may share. To renew the entry, the
// node keeps the key in its data folder.
func As(key crypto.PrivKey) Option { return func(o *options) { o.signer = key } }

// Reference marks a published value as the CID, in text, of shared content.
func Reference() Option { return func(o *options) { o.reference = true } }

func apply(opts []Option) (o options) {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// Publish stores value under key, replacing this publisher's earlier entry
// there. It returns once a majority of the key's holders has it on disk.
func (n *Node) Publish(ctx context.Context, key string, value []byte, opts ...Option) (Receipt, error) {
	o := apply(opts)
	change := replica.Change{Kind: protocol.Value, Key: key, Value: value}
	if o.reference {
		change.Kind = protocol.Reference
	}
	if o.ttl != nil {
		if change.TTL = *o.ttl; change.TTL <= 0 || change.TTL > protocol.MaxTTL {
			return Receipt{}, invalid(fmt.Errorf("a ttl must be above zero and at most 10 years, not %v", change.TTL))
		}
	}
	return n.write(ctx, change, o)
}

// Delete removes this publisher's entry under key; those of others stay. It
// returns ErrNotFound if the publisher has none there.
func (n *Node) Delete(ctx context.Context, key string, opts ...Option) (Receipt, error) {
	o := apply(opts)
	if o.ttl != nil || o.reference {
		return Receipt{}, invalid(errors.New("the options TTL and Reference are for Publish"))
	}
	return n.write(ctx, replica.Change{Kind: protocol.Tombstone, Key: key}, o)
}

func (n *Node) write(ctx context.Context, change replica.Change, o options) (Receipt, error) {
	change.Subkey, change.Signer = o.subkey, cmp.Or(o.signer, n.publisher)
	if o.by != "" {
		return Receipt{}, invalid(errors.New("the option By is for reads; a write names its publisher with As"))
	}
	if err := cmp.Or(protocol.CheckKey(change.Key, change.Subkey), change.Kind.CheckValue(change.Value)); err != nil {
		return Receipt{}, invalid(err)
	}
	if err := n.member.Settled(ctx); err != nil {
		return Receipt{}, err
	}
	r, err := n.entries.Write(ctx, change)
	if r.Entry == nil {
		return Receipt{}, err
	}
	return Receipt{r.Entry.Publisher, r.Copies, r.Holders, r.Entry.Sequence, r.Entry.Expires}, err
}

// Lookup returns the entry under key. It returns ErrNotFound if there is none,
// and a *ConflictError if publishers have different values there: anyone can
// write to any key, so name the publisher that you trust with By.
func (n *Node) Lookup(ctx context.Context, key string, opts ...Option) (Entry, error) {
	entries, err := n.LookupAll(ctx, key, opts...)
	if err != nil {
		return Entry{}, err
	}
	first := entries[0]
	if slices.ContainsFunc(entries, func(e Entry) bool { return e.Reference != first.Reference || !bytes.Equal(e.Value, first.Value) }) {
		return Entry{}, &ConflictError{entries}
	}
	return first, nil
}

// LookupAll returns every publisher's entry under key, or ErrNotFound.
func (n *Node) LookupAll(ctx context.Context, key string, opts ...Option) ([]Entry, error) {
	call, err := n.prepareRead(ctx, key, opts)
	if err != nil {
		return nil, err
	}
	found, stale, err := n.entries.Read(ctx, call)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(found))
	for i, e := range found {
		entries[i] = Entry{
			Key: e.Key, Subkey: e.Subkey, Value: append([]byte{}, e.Value()...), Publisher: e.Publisher,
			Sequence: e.Sequence, Expires: e.Expires, Reference: e.Kind == protocol.Reference, Stale: stale,
		}
	}
	return entries, nil
}

func (n *Node) prepareRead(ctx context.Context, key string, opts []Option) (protocol.Read, error) {
	o := apply(opts)
	call := protocol.Read{Key: key, Subkey: o.subkey, Publisher: o.by}
	if o.ttl != nil || o.signer != nil || o.reference {
		return call, invalid(errors.New("the options TTL, As and Reference are for writes"))
	}
	if err := call.Check(); err != nil {
		return call, invalid(err)
	}
	return call, n.member.Settled(ctx)
}
