package index

import (
	"context"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/ringkad/ringkad/node"
)

const (
	// A range reads one more branch ahead for each readAhead items that it has
	// yielded, up to maxAhead, and of each about so many items.
	readAhead, maxAhead = 256, 8
	// pastDigits sorts behind every digit.
	pastDigits = "g"
)

// Range yields the items in a span, in the order of their keys. It reads the branches
// on the way to the span's start, and then only those that hold part of it. An error
// is the last thing that it yields.
func (x *Index) Range(ctx context.Context, span node.Span) iter.Seq2[node.Entry, error] {
	return func(yield func(node.Entry, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		m := &merge{Index: x, reverse: span.Reverse, seen: map[string]bool{"": true}, waiting: []*source{{}}}
		defer m.readers.Wait()
		defer cancel()
		m.from, m.to = span.Bounds()
		for err := span.Check(); ; {
			var items []node.Entry
			if err == nil {
				items, err = m.next(ctx)
			}
			if err != nil {
				yield(node.Entry{}, err)
				return
			} else if len(items) == 0 || slices.ContainsFunc(items, func(e node.Entry) bool { return !yield(e, nil) }) {
				return
			}
		}
	}
}

// merge joins the ordered items of branches, each of which it opens when its turn is near.
type merge struct {
	*Index
	from, to string
	reverse  bool
	readers  sync.WaitGroup
	seen     map[string]bool
	waiting  []*source // in order
	open     []*source // each has a head
	yielded  int
}

// source is one branch as it is being read.
type source struct {
	branch
	linked chan error // nil until it is being read
	items  chan node.Entry
	err    error // may be read once items is closed
	head   node.Entry
}

func (m *merge) order(a, b string) int {
	if m.reverse {
		return strings.Compare(b, a)
	}
	return strings.Compare(a, b)
}

// start returns digits that none of s's items comes before.
func (m *merge) start(s *source) string {
	if m.reverse {
		return s.label + pastDigits
	}
	return s.label
}

// next returns every publisher's entry for the next item, or none at the end.
func (m *merge) next(ctx context.Context) ([]node.Entry, error) {
	first := func() string {
		return slices.MinFunc(m.open, func(a, b *source) int { return m.order(a.head.Subkey, b.head.Subkey) }).head.Subkey[len(itemSpace):]
	}
	for len(m.waiting) > 0 && (len(m.open) == 0 || m.order(m.start(m.waiting[0]), digits(first())) <= 0) {
		if err := m.enter(ctx); err != nil {
			return nil, err
		}
	}
	if len(m.open) == 0 {
		return nil, nil
	}
	var entries []node.Entry
	key := first()
	for _, s := range slices.Clone(m.open) {
		for more := true; more && s.head.Subkey[len(itemSpace):] == key; {
			entries = append(entries, s.head)
			if more = m.advance(s); !more && s.err != nil {
				return nil, s.err
			}
		}
	}
	m.yielded++
	return asItems(key, entries), nil
}

// advance reports whether s has another item, and closes it if not.
func (m *merge) advance(s *source) (more bool) {
	if s.head, more = <-s.items; !more {
		m.open = slices.DeleteFunc(m.open, func(other *source) bool { return other == s })
	}
	return more
}

// enter opens the first branch that waits, and lines up those below it.
func (m *merge) enter(ctx context.Context) error {
	for _, s := range m.waiting[:min(len(m.waiting), 1+m.yielded/readAhead, maxAhead)] {
		m.read(ctx, s)
	}
	s := m.waiting[0]
	if err := <-s.linked; err != nil {
		return err
	}
	m.waiting, m.open = m.waiting[1:], append(m.open, s)
	for label := range s.links {
		if !m.seen[label] && label+pastDigits > digits(m.from) && (m.to == "" || label < digits(m.to)) {
			m.seen[label], m.waiting = true, append(m.waiting, &source{branch: branch{label: label}})
		}
	}
	slices.SortFunc(m.waiting, func(a, b *source) int { return m.order(m.start(a), m.start(b)) })
	if !m.advance(s) {
		return s.err
	}
	return nil
}

func (m *merge) read(ctx context.Context, s *source) {
	if s.linked != nil {
		return
	}
	s.links, s.linked, s.items = map[string]bool{}, make(chan error, 1), make(chan node.Entry, readAhead)
	m.readers.Go(func() { s.linked <- m.readLinks(ctx, &s.branch, m.config.By) })
	m.readers.Go(func() {
		defer close(s.items)
		span := node.Span{Prefix: itemSpace, From: itemSpace + m.from, Reverse: m.reverse}
		if m.to != "" {
			span.To = itemSpace + max(m.to, m.from)
		}
		for e, err := range m.node.Range(ctx, m.keyOf(s.label), span, node.By(m.config.By)) {
			// An item in the wrong branch would break the order.
			if s.err = err; err != nil || !strings.HasPrefix(digits(e.Subkey[len(itemSpace):]), s.label) {
				continue
			}
			select {
			case s.items <- e:
			case <-ctx.Done():
				s.err = ctx.Err()
				return
			}
		}
	})
}
