package kbucket

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
)

// maxAddrBytes bounds the addresses of one contact. It fits every transport
// of a dual-stack IPFS node, certificate hashes included.
const maxAddrBytes = 2048

// Contact is a peer and the addresses at which to dial it. It never changes,
// so tables and goroutines share one by pointer.
type Contact struct {
	position  Position
	id        peer.ID
	addrs     []byte // each: two bytes of length, then a binary multiaddr
	datagrams bool
	tag       uint64
}

// NewContact returns a contact with the given addresses, less duplicates and
// whatever exceeds 2 KiB.
func NewContact(id peer.ID, addrs []ma.Multiaddr) *Contact {
	c := &Contact{position: PositionOf(string(id)), id: id}
	for _, addr := range addrs {
		c.add(addr.Bytes())
	}
	return c.sealed()
}

// NewRawContact is NewContact for valid binary addresses, which it copies.
func NewRawContact(id peer.ID, addrs [][]byte, datagrams bool) *Contact {
	c := &Contact{position: PositionOf(string(id)), id: id, datagrams: datagrams}
	for _, addr := range addrs {
		c.add(addr)
	}
	return c.sealed()
}

// Datagrams reports whether the peer is said to take ringkad's datagrams on its
// QUIC ports.
func (c *Contact) Datagrams() bool { return c.datagrams }

// WithDatagrams returns the contact with that mark set or cleared.
func (c *Contact) WithDatagrams(datagrams bool) *Contact {
	if c.datagrams == datagrams {
		return c
	}
	return (&Contact{position: c.position, id: c.id, addrs: c.addrs, datagrams: datagrams}).sealed()
}

// SameAddrs reports whether two contacts of one peer reach it in the same ways.
func (c *Contact) SameAddrs(other *Contact) bool {
	return c == other || c.datagrams == other.datagrams && bytes.Equal(c.addrs, other.addrs)
}

// Tag is a short name for the peer at these addresses, the same on every node.
// Matching another peer's takes about 2^32 identities.
func (c *Contact) Tag() uint64 { return c.tag }

// sealed finishes a contact that is not shared yet.
func (c *Contact) sealed() *Contact {
	if c.tag = c.position.word(0) ^ uint64(uint32(xxhash.Sum64(c.addrs))); c.datagrams {
		c.tag ^= 1
	}
	return c
}

// ID returns the peer's id.
func (c *Contact) ID() peer.ID { return c.id }

// Position returns the position of the peer's id. The caller must not change it.
func (c *Contact) Position() *Position { return &c.position }

// RawAddrs yields each address in binary form. The caller must not change them.
func (c *Contact) RawAddrs() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := c.addrs; len(rest) > 0; {
			end := 2 + int(binary.BigEndian.Uint16(rest))
			if !yield(rest[2:end:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// AddrInfo returns the contact in libp2p's form.
func (c *Contact) AddrInfo() peer.AddrInfo {
	info := peer.AddrInfo{ID: c.id}
	for raw := range c.RawAddrs() {
		info.Addrs = append(info.Addrs, ma.Cast(raw))
	}
	return info
}

// Dialable reports whether the contact has an address.
func (c *Contact) Dialable() bool { return len(c.addrs) > 0 }

// Merge returns a contact that also has the addresses of other. It returns c
// itself when they add nothing.
func (c *Contact) Merge(other *Contact) *Contact {
	if c.SameAddrs(other) {
		return c
	}
	merged := Contact{position: c.position, id: c.id, addrs: slices.Clip(c.addrs), datagrams: c.datagrams || other.datagrams}
	for raw := range other.RawAddrs() {
		merged.add(raw)
	}
	if merged.SameAddrs(c) {
		return c
	}
	return new(merged).sealed()
}

// Without returns a contact that lacks the binary addresses for which drop is true.
// It returns c itself when there are none.
func (c *Contact) Without(drop func(raw []byte) bool) *Contact {
	rest := Contact{position: c.position, id: c.id, datagrams: c.datagrams}
	for raw := range c.RawAddrs() {
		if !drop(raw) {
			rest.add(raw)
		}
	}
	if rest.SameAddrs(c) {
		return c
	}
	return new(rest).sealed()
}

// add is for a contact that is not shared yet.
func (c *Contact) add(addr []byte) {
	if len(addr) == 0 || len(c.addrs)+2+len(addr) > maxAddrBytes {
		return
	}
	for have := range c.RawAddrs() {
		if slices.Equal(have, addr) {
			return
		}
	}
	c.addrs = slices.Grow(c.addrs, 2+len(addr))
	c.addrs = append(binary.BigEndian.AppendUint16(c.addrs, uint16(len(addr))), addr...)
}
