// Package index keeps an ordered collection that is too large for the holders of
// one key, as a prefix hash tree of ordinary entries.
//
// Each branch of the tree is a key, named by a prefix that its items share. A full
// branch keeps what it has, and sends later items on to branches with longer
// prefixes. No item ever moves, so writers need no locks and a split can lose
// nothing: a link is stored before any item behind it.
package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
)

const (
	// MaxKey is the longest name of an index, and the longest key of an item, in bytes.
	MaxKey = 256

	defaultBranchItems = 1024
	// A window holds windowOps operations, or windowBytes of them.
	windowOps, windowBytes = 1 << 15, 16 << 20
)

// Config names an index, and says as whom to use it.
type Config struct {
	Name string
	// As writes under a key that several nodes may share. Nil is the node's publisher.
	As crypto.PrivKey
	// By reads only this publisher's items. Anyone can write to any index.
	By peer.ID
	// BranchItems is how many items a branch takes before it splits. Zero means
	// 1,024. Writers need not agree on it.
	BranchItems int
}

// Index is a handle on an index, and holds nothing of it. It is safe for concurrent use.
type Index struct {
	config    Config
	node      *node.Node
	publisher peer.ID
}

// Open returns a handle, without the network. An index exists from its first item on.
func Open(n *node.Node, config Config) (*Index, error) {
	if err := checkKey("name of the index", config.Name); err != nil {
		return nil, err
	} else if config.BranchItems < 0 {
		return nil, fmt.Errorf("%w: BranchItems is negative", node.ErrInvalid)
	}
	config.BranchItems = cmp.Or(config.BranchItems, defaultBranchItems)
	publisher, err := n.Publisher(node.As(config.As))
	return &Index{config, n, publisher}, err
}

func checkKey(what, key string) error {
	if key == "" || len(key) > MaxKey {
		return fmt.Errorf("%w: the %s has %d bytes, and must have 1 to %d", node.ErrInvalid, what, len(key), MaxKey)
	}
	return nil
}

// Put stores an item, as Node.Publish does an entry. A ttl of zero has it renewed.
func (x *Index) Put(ctx context.Context, key string, value []byte, ttl time.Duration) (node.Receipt, error) {
	r := x.Do(ctx, node.Op{Verb: node.Put, Key: key, Value: value, TTL: ttl})
	return r.Receipt, r.Err
}

// Get returns an item, as Node.Lookup does an entry.
func (x *Index) Get(ctx context.Context, key string) (node.Entry, error) {
	r := x.Do(ctx, node.Op{Verb: node.Get, Key: key})
	return r.Entry, r.Err
}

// Delete removes this publisher's item, or returns node.ErrNotFound.
func (x *Index) Delete(ctx context.Context, key string) (node.Receipt, error) {
	r := x.Do(ctx, node.Op{Verb: node.Del, Key: key})
	return r.Receipt, r.Err
}

// Do is a Batch of one.
func (x *Index) Do(ctx context.Context, op node.Op) (result node.Result) {
	x.perform(ctx, []node.Op{op}, func(r node.Result) bool {
		result = r
		return true
	})
	return result
}

// Batch is Node.Batch for the puts, gets and deletions of items, which have no subkeys.
func (x *Index) Batch(ctx context.Context, ops iter.Seq[node.Op]) iter.Seq[node.Result] {
	return func(yield func(node.Result) bool) {
		for window := range task.Windows(ctx, ops, windowBytes, func(op node.Op) int { return max(windowBytes/windowOps, len(op.Value)) }) {
			if !x.perform(ctx, window, yield) {
				return
			}
		}
	}
}

func check(op node.Op) error {
	if err := op.Check(); err != nil {
		return err
	} else if op.Verb == node.Add || op.Verb == node.Provide || op.Subkey != "" {
		return fmt.Errorf("%w: an index takes put, get and del, with no subkey", node.ErrInvalid)
	}
	return checkKey("key of the item", op.Key)
}

// perform turns each operation into some on the branches where its item may lie.
func (x *Index) perform(ctx context.Context, window []node.Op, yield func(node.Result) bool) bool {
	refusals := task.Map(window, 1, check)
	var valid []node.Op
	for i, op := range window {
		if refusals[i] == nil {
			valid = append(valid, op)
		}
	}
	own, others, planErr := x.plan(ctx, valid)
	parts := make([][]node.Op, len(window))
	for i, op := range window {
		if refusals[i] = cmp.Or(refusals[i], planErr); refusals[i] == nil {
			parts[i] = x.translate(op, own, others)
		}
	}
	next, stop := iter.Pull(x.node.Batch(ctx, slices.Values(slices.Concat(parts...)), node.As(x.config.As)))
	defer stop()
	for i, op := range window {
		results := make([]node.Result, len(parts[i]))
		for j := range results {
			var ok bool
			if results[j], ok = next(); !ok {
				results[j].Err = ctx.Err()
			}
		}
		if result := combine(op, results, refusals[i]); !yield(result) {
			return false
		}
	}
	return true
}

// plan returns the publisher's own tree, with a place for each item that is put, and
// the tree that the gets are to read.
func (x *Index) plan(ctx context.Context, ops []node.Op) (own, others *tree, err error) {
	var put, written, read []string
	for _, op := range ops {
		if op.Verb == node.Get {
			read = append(read, op.Key)
		} else if written = append(written, op.Key); op.Verb == node.Put {
			put = append(put, op.Key)
		}
	}
	own, others = x.newTree(x.publisher), x.newTree("")
	if !slices.ContainsFunc(ops, func(op node.Op) bool { return op.By != "" }) {
		others.by = x.config.By
	}
	if err = own.load(ctx, written, put); err == nil {
		err = own.grow(ctx, put)
	}
	if err == nil {
		err = others.load(ctx, read, nil)
	}
	return own, others, err
}

func (x *Index) translate(op node.Op, own, others *tree) (parts []node.Op) {
	var labels []string
	switch op.Verb {
	case node.Get:
		labels, op.By = others.path(op.Key), cmp.Or(op.By, x.config.By)
	case node.Del:
		labels = own.path(op.Key)
	default:
		labels = own.homes[op.Key]
	}
	// Writers that raced a split may have left an item in two branches. Both get each put.
	op.Subkey = itemSpace + op.Key
	for _, label := range labels {
		op.Key = x.keyOf(label)
		parts = append(parts, op)
	}
	return parts
}

// combine makes one result of those from an item's branches.
func combine(op node.Op, results []node.Result, err error) (combined node.Result) {
	combined.Err = node.ErrNotFound
	for _, r := range results {
		if combined.Entries = append(combined.Entries, r.Entries...); r.Err == nil {
			combined.Receipt, combined.Err = r.Receipt, nil
		} else if len(r.Entries) == 0 && !errors.Is(r.Err, node.ErrNotFound) {
			err = cmp.Or(err, r.Err)
		}
	}
	if err != nil {
		return node.Result{Err: err}
	} else if len(combined.Entries) > 0 {
		combined.Entries = asItems(op.Key, combined.Entries)
		combined.Entry, combined.Err = node.Agree(combined.Entries)
	}
	return combined
}

// asItems returns each publisher's newest entry for an item, under the item's key.
func asItems(key string, entries []node.Entry) []node.Entry {
	slices.SortFunc(entries, func(a, b node.Entry) int {
		return cmp.Or(cmp.Compare(a.Publisher, b.Publisher), cmp.Compare(b.Sequence, a.Sequence))
	})
	entries = slices.CompactFunc(entries, func(a, b node.Entry) bool { return a.Publisher == b.Publisher })
	for i := range entries {
		entries[i].Key, entries[i].Subkey = key, ""
	}
	return entries
}
