package index

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
)

// The subkeys of a branch. All but the items are counters, which never expire and
// which writers cannot overwrite.
const (
	itemSpace   = "i" // + the item's key
	stemSpace   = "k" // + the prefix that its items shared when it split
	linkSpace   = "l" // + the label of a branch below
	countSubkey = "n" // about how many items it has
	splitSubkey = "s" // exists if it has links

	branchesAtOnce = 32
)

// digits spells a key in hexadecimal. A branch's label is a prefix of that, so it
// has at most 16 links for each place at which keys part.
func digits(key string) string { return hex.EncodeToString([]byte(key)) }

func (x *Index) keyOf(label string) string { return "ringkad/index/" + x.config.Name + "/" + label }

// tree is the branches that some items lead through, as one publisher or all have linked them.
type tree struct {
	*Index
	by       peer.ID
	branches map[string]*branch
	homes    map[string][]string // where each item that is put lies, or is to
}

type branch struct {
	label string
	count int64
	split bool
	stem  string
	links map[string]bool
}

func (x *Index) newTree(by peer.ID) *tree {
	return &tree{x, by, map[string]*branch{}, map[string][]string{}}
}

// below returns the links that an item could lie behind, the longest last.
func (b *branch) below(item string) (labels []string) {
	for n := len(b.label) + 1; n <= len(item) && len(b.links) > 0; n++ {
		if b.links[item[:n]] {
			labels = append(labels, item[:n])
		}
	}
	return labels
}

// path returns the labels of all the branches in which an item could lie. Writers
// that split a branch at once may have linked it in different ways.
func (t *tree) path(key string) []string {
	item, labels := digits(key), []string{""}
	for i := 0; i < len(labels); i++ {
		if b := t.branches[labels[i]]; b != nil {
			labels = append(labels, slices.DeleteFunc(b.below(item), func(l string) bool { return slices.Contains(labels, l) })...)
		}
	}
	return labels
}

// load reads the branches on the paths of some keys, a level at a time, and then
// finds out where those lie that are to be put.
func (t *tree) load(ctx context.Context, keys, put []string) error {
	for {
		var level []*branch
		for _, key := range keys {
			for _, label := range t.path(key) {
				if t.branches[label] == nil {
					t.branches[label] = &branch{label: label, links: map[string]bool{}}
					level = append(level, t.branches[label])
				}
			}
		}
		if len(level) == 0 {
			return t.probe(ctx, put)
		} else if err := t.read(ctx, level); err != nil {
			return err
		}
	}
}

func (t *tree) get(label, subkey string) node.Op {
	return node.Op{Verb: node.Get, Key: t.keyOf(label), Subkey: subkey, By: t.by}
}

// each shows visit the entries of those operations that find some, and returns the first failure.
func (t *tree) each(ctx context.Context, ops []node.Op, visit func(i int, found node.Entry)) error {
	i := 0
	for r := range t.node.Batch(ctx, slices.Values(ops), node.As(t.config.As)) {
		if len(r.Entries) > 0 {
			visit(i, r.Entries[0])
		} else if r.Err != nil && !errors.Is(r.Err, node.ErrNotFound) {
			return r.Err
		}
		i++
	}
	return ctx.Err()
}

func (t *tree) read(ctx context.Context, level []*branch) error {
	var ops []node.Op
	for _, b := range level {
		ops = append(ops, t.get(b.label, countSubkey), t.get(b.label, splitSubkey))
	}
	if err := t.each(ctx, ops, func(i int, found node.Entry) {
		if b := level[i/2]; found.Subkey == splitSubkey {
			b.split = true
		} else {
			b.count = found.Count
		}
	}); err != nil {
		return err
	}
	split := slices.DeleteFunc(level, func(b *branch) bool { return !b.split })
	return cmp.Or(task.Map(split, branchesAtOnce, func(b *branch) error { return t.readLinks(ctx, b, t.by) })...)
}

// readLinks ignores any that do not lead down, so that no tree has a cycle.
func (x *Index) readLinks(ctx context.Context, b *branch, by peer.ID) error {
	for e, err := range x.node.Range(ctx, x.keyOf(b.label), node.Span{From: stemSpace, To: countSubkey}, node.By(by)) {
		if err != nil {
			return err
		}
		label := e.Subkey[1:]
		switch {
		case !strings.HasPrefix(label, b.label) || len(label) > 2*MaxKey:
		case e.Subkey[:1] == stemSpace:
			b.stem = label
		case e.Subkey[:1] == linkSpace && label != b.label:
			b.links[label] = true
		}
	}
	return nil
}

func (t *tree) probe(ctx context.Context, keys []string) error {
	var ops []node.Op
	var labels []string
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		for _, label := range t.path(key) {
			ops, labels = append(ops, t.get(label, itemSpace+key)), append(labels, label)
		}
	}
	return t.each(ctx, ops, func(i int, found node.Entry) {
		key := found.Subkey[len(itemSpace):]
		t.homes[key] = append(t.homes[key], labels[i])
	})
}

// grow finds a home for each key that has none, and stores the links that lead there.
func (t *tree) grow(ctx context.Context, keys []string) error {
	arrivals := map[*branch][]string{}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		if len(t.homes[key]) == 0 {
			deepest := t.branches[slices.MaxFunc(t.path(key), func(a, b string) int { return len(a) - len(b) })]
			arrivals[deepest] = append(arrivals[deepest], key)
		}
	}
	reached := slices.Collect(maps.Keys(arrivals))
	failures := make([]error, len(reached))
	stocks := task.Map(reached, branchesAtOnce, func(b *branch) (s stock) {
		if s.count = b.count; !b.split && b.count+int64(len(arrivals[b])) > int64(t.config.BranchItems) {
			s, failures[slices.Index(reached, b)] = t.recount(ctx, b)
		}
		return s
	})
	if err := cmp.Or(failures...); err != nil {
		return err
	}
	var marks []node.Op
	for i, b := range reached {
		t.place(b, stocks[i], arrivals[b], func(label, subkey string, n int64) {
			marks = append(marks, node.Op{Verb: node.Add, Key: t.keyOf(label), Subkey: subkey, N: n})
		})
	}
	return t.each(ctx, marks, nil)
}

// recount looks at a branch that seems full. Its count knows nothing of the items
// that have been deleted, or have expired.
func (t *tree) recount(ctx context.Context, b *branch) (s stock, _ error) {
	for e, err := range t.node.Range(ctx, t.keyOf(b.label), node.Span{Prefix: itemSpace}, node.By(t.by)) {
		if err != nil {
			return s, err
		}
		s.add(e.Subkey[len(itemSpace):])
	}
	// Half full is enough to split, or nearly every put would count again.
	if 2*s.count > int64(t.config.BranchItems) {
		s.count = max(s.count, b.count)
	}
	return s, nil
}
