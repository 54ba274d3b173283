package sim

import (
	"encoding/binary"
	"slices"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// key stands for an entry that is written once: it is the start of its position.
type key uint64

func keyAt(p *kbucket.Position) key { return key(binary.BigEndian.Uint64(p[:])) }

func (k key) position() *kbucket.Position {
	var p kbucket.Position
	binary.BigEndian.PutUint64(p[:], uint64(k))
	return &p
}

// store is a peer's keys, in order.
type store []key

func (s store) has(k key) bool {
	_, found := slices.BinarySearch(s, k)
	return found
}

// within returns the keys of a range. The caller must not keep them.
func (s store) within(r kbucket.Prefix) store {
	first := r.First()
	start, _ := slices.BinarySearch(s, keyAt(&first))
	n, found := slices.BinarySearch(s[start:], keyAt(&first)|^key(0)>>r.Len())
	if found {
		n++
	}
	return s[start : start+n]
}

// fingerprints never fails; its form is that of the real store's.
func (s store) fingerprints(ranges ...kbucket.Prefix) ([]protocol.Fingerprint, error) {
	prints := make([]protocol.Fingerprint, len(ranges))
	for i, r := range ranges {
		var sum key
		for _, k := range s.within(r) {
			prints[i].Count, sum = prints[i].Count+1, sum+k
		}
		binary.LittleEndian.PutUint64(prints[i].Sum[:], uint64(sum))
	}
	return prints, nil
}

func (p *peer) keep(k key) {
	if i, found := slices.BinarySearch(p.store, k); !found {
		p.store = slices.Insert(p.store, i, k)
		p.swarm.copies[k]++
	}
}

func (p *peer) drop(k key) {
	if i, found := slices.BinarySearch(p.store, k); found {
		p.store = slices.Delete(p.store, i, i+1)
		p.swarm.copies[k]--
	}
}
