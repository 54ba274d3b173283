package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/kad"
	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/internal/replica"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// A window holds windowOps operations on entries, or windowBytes of them.
	windowOps, windowBytes = 4096, 8 << 20
	// maxID is the longest ID of an Add, in bytes.
	maxID = 256
)

// Verb says what an Op does.
type Verb string

// The verbs, and the calls that they stand for.
const (
	Put     Verb = "put"     // Publish
	Get     Verb = "get"     // Lookup
	Del     Verb = "del"     // Delete
	Add     Verb = "add"     // Node.Add
	Provide Verb = "provide" // Announce
)

// Op is one operation of a Batch. A field that its verb does not use must be zero.
type Op struct {
	Verb        Verb
	Key, Subkey string
	Value       []byte // the caller must not change it until its Result has come
	N           int64
	TTL         time.Duration
	ID          string
	By          peer.ID
	Reference   bool
	CID         cid.Cid
}

// Result is how an Op went.
type Result struct {
	// Entry is what a Get found, and Entries has each publisher's part in that.
	Entry   Entry
	Entries []Entry
	// Receipt is that of a write. A Provide has only Copies.
	Receipt Receipt
	Err     error
}

// Batch carries out operations, and yields a Result for each, in their order. The
// results are those of making the calls one by one, but thousands at a time share
// their lookups and messages. The only option is As.
//
// One that fails does not stop the rest. If ctx ends, the operations under way
// yield their errors and Batch takes no more. Ops runs on another goroutine, and up
// to two windows ahead of the results.
func (n *Node) Batch(ctx context.Context, ops iter.Seq[Op], opts ...Option) iter.Seq[Result] {
	return func(yield func(Result) bool) {
		o, step := apply(opts), windowOps
		unusable := o.only("Batch", "As")
		for window := range task.Windows(ctx, ops, windowBytes, Op.weight) {
			for len(window) > 0 {
				done := n.perform(ctx, window, step, o, unusable)
				// Large values end a window early, and what it read of the rest is wasted.
				if step = min(2*step, windowOps); len(done) < len(window) {
					step = min(2*len(done), windowOps)
				}
				for i, r := range done {
					if !yield(resultOf(window[i].Verb, r)) {
						return
					}
				}
				window = window[len(done):]
			}
		}
	}
}

func (op Op) weight() int {
	switch {
	case op.Verb == Provide:
		return windowBytes / kad.AnnouncementsAtOnce
	case op.ID != "":
		return windowBytes / replica.MaxIDs
	}
	return max(windowBytes/windowOps, len(op.Key)+len(op.Subkey)+len(op.Value))
}

// Do is a Batch of one.
func (n *Node) Do(ctx context.Context, op Op, opts ...Option) Result {
	o := apply(opts)
	return resultOf(op.Verb, n.perform(ctx, []Op{op}, 1, o, o.only("Do", "As"))[0])
}

// one is Do for a call whose options say the rest of op.
func (n *Node) one(ctx context.Context, op Op, o options) Result {
	op.Subkey, op.By, op.ID, op.Reference = o.subkey, o.by, o.id, o.reference
	var unusable error
	if o.ttl != nil {
		if op.TTL = *o.ttl; op.TTL == 0 {
			unusable = invalid(badTTL(0))
		}
	}
	if op.Verb == Get {
		unusable = cmp.Or(unusable, o.only("a read", "Subkey", "By"))
	}
	return resultOf(op.Verb, n.perform(ctx, []Op{op}, 1, o, unusable)[0])
}

// perform returns the results of the first operations: at least one, and at most
// limit on entries.
func (n *Node) perform(ctx context.Context, ops []Op, limit int, o options, unusable error) []replica.Result {
	results := make([]replica.Result, 0, len(ops))
	var onEntries []replica.Op
	var provided []string
	var entryAt, provideAt []int
	for i := 0; i < len(ops) && len(onEntries) < limit; i++ {
		op := ops[i]
		results = append(results, replica.Result{Outcome: ledger.Outcome{Err: cmp.Or(unusable, op.Check())}})
		switch {
		case results[i].Err != nil:
		case op.Verb == Provide:
			provided, provideAt = append(provided, string(op.CID.Hash())), append(provideAt, i)
		default:
			onEntries, entryAt = append(onEntries, op.onEntry()), append(entryAt, i)
		}
	}
	if len(entryAt)+len(provideAt) == 0 {
		return results
	} else if err := n.member.Settled(ctx); err != nil {
		for i := range results {
			results[i].Err = cmp.Or(results[i].Err, err)
		}
		return results
	}
	var providing sync.WaitGroup
	defer providing.Wait()
	if all := results; len(provided) > 0 { // one that is cut from the window is merely repeated
		providing.Go(func() {
			for i, a := range n.provide(ctx, provided...) {
				all[provideAt[i]].Copies, all[provideAt[i]].Err = a.Copies, a.Err
			}
		})
	}
	if len(onEntries) == 0 {
		return results
	}
	done := n.entries.Apply(ctx, cmp.Or(o.signer, n.publisher), onEntries)
	for i, r := range done {
		results[entryAt[i]] = r
	}
	if len(done) < len(onEntries) {
		return results[:entryAt[len(done)]]
	}
	return results
}

// Check returns why Batch would refuse op, or nil.
func (op Op) Check() error { return invalid(op.check()) }

func (op Op) check() error {
	takes := func(field string, given bool, verbs ...Verb) error {
		if given && !slices.Contains(verbs, op.Verb) {
			return fmt.Errorf("%s takes no %s", op.Verb, field)
		}
		return nil
	}
	if !slices.Contains([]Verb{Put, Get, Del, Add, Provide}, op.Verb) {
		return fmt.Errorf("the operation %.40q is not put, get, del, add or provide", op.Verb)
	} else if err := cmp.Or(
		takes("key or subkey", op.Key+op.Subkey != "", Put, Get, Del, Add), takes("value", op.Value != nil || op.Reference, Put),
		takes("amount or id", op.N != 0 || op.ID != "", Add), takes("ttl", op.TTL != 0, Put, Add),
		takes("publisher to read by", op.By != "", Get), takes("CID", op.CID.Defined(), Provide),
	); err != nil {
		return err
	}
	switch {
	case op.Verb == Provide:
		_, err := providerKey(op.CID)
		return err
	case op.TTL < 0 || op.TTL > protocol.MaxTTL:
		return badTTL(op.TTL)
	case len(op.ID) > maxID:
		return fmt.Errorf("the id is %d bytes, over the limit of %d", len(op.ID), maxID)
	}
	return cmp.Or(protocol.Read{Key: op.Key, Subkey: op.Subkey, Publisher: op.By}.Check(), op.onEntry().Kind.CheckValue(op.Value))
}

func badTTL(ttl time.Duration) error {
	return fmt.Errorf("a ttl must be above zero and at most 10 years, not %v", ttl)
}

func (op Op) onEntry() replica.Op {
	o := ledger.Op{Kind: protocol.Value, Value: op.Value, N: op.N, TTL: op.TTL, ID: op.ID, By: op.By}
	switch op.Verb {
	case Put:
		o.Verb = ledger.Put
	case Del:
		o.Verb = ledger.Delete
	case Add:
		o.Verb = ledger.Add
	default:
		o.Verb = ledger.Get
	}
	if op.Reference {
		o.Kind = protocol.Reference
	}
	return replica.Op{Key: op.Key, Subkey: op.Subkey, Op: o}
}

// resultOf copies values, so it waits until a result is wanted.
func resultOf(verb Verb, r replica.Result) Result {
	result := Result{Receipt: Receipt{Copies: r.Copies}, Err: r.Err}
	switch _, reused := errors.AsType[*ledger.ReusedError](r.Err); {
	case verb == Get && r.Err == nil:
		result.Entries = entriesOf(r.Records, r.Stale)
		result.Entry, result.Err = Agree(result.Entries)
	case verb == Get:
	case r.RetryID != "":
		result.Err = &AddError{r.RetryID, r.Err}
	case reused || errors.Is(r.Err, ErrMixed) || errors.Is(r.Err, ErrOverflow):
		result.Err = invalid(r.Err)
	}
	if verb != Get && len(r.Records) > 0 {
		wrote := r.Records[0]
		result.Receipt = Receipt{wrote.Publisher, r.Copies, r.Holders, wrote.Sequence, wrote.Expires, wrote.Count}
	}
	return result
}
