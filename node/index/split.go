package index

import "strings"

// stock is what is known of a branch's items.
type stock struct {
	count int64
	// stem is the prefix that their digits share, if any have been seen.
	stem *string
}

func (s *stock) add(key string) {
	item := digits(key)
	if s.count++; s.stem != nil {
		item = item[:shared(item, *s.stem)]
	}
	s.stem = &item
}

func shared(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// place gives new keys, which are in order, a home in b or in new branches below it.
// It does no I/O: mark is told what to add to which counter.
//
// A link goes one digit past where its keys part from the stem, so a long prefix
// that all keys share costs no depth.
func (t *tree) place(b *branch, s stock, keys []string, mark func(label, subkey string, n int64)) {
	// An item that is the whole label has nowhere else to go.
	for ; len(keys) > 0 && (!b.split && s.count < int64(t.config.BranchItems) || digits(keys[0]) == b.label); keys = keys[1:] {
		s.add(keys[0])
		t.homes[keys[0]] = []string{b.label}
	}
	if s.count != b.count {
		mark(b.label, countSubkey, s.count-b.count)
	}
	if b.count = s.count; len(keys) > 0 && !b.split {
		if b.split = true; s.stem != nil {
			b.stem = *s.stem
		}
		mark(b.label, splitSubkey, 0)
		mark(b.label, stemSpace+b.stem, 0)
	}
	for len(keys) > 0 {
		item, n := digits(keys[0]), 1
		label := item[:min(max(shared(item, b.stem), len(b.label))+1, len(item))]
		for n < len(keys) && strings.HasPrefix(digits(keys[n]), label) && label != item {
			n++
		}
		if t.branches[label] == nil {
			t.branches[label] = &branch{label: label, links: map[string]bool{}}
		}
		b.links[label] = true
		mark(b.label, linkSpace+label, 0)
		t.place(t.branches[label], stock{count: t.branches[label].count}, keys[:n], mark)
		keys = keys[n:]
	}
}
