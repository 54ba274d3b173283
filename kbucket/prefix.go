package kbucket

import (
	"encoding/binary"
	"fmt"
)

// MaxPrefixBits is the length of the longest Prefix.
const MaxPrefixBits = 64

// Prefix is a region of the keyspace: every position that starts with its
// bits. The zero value is the whole keyspace.
type Prefix struct {
	bits   uint64 // left-aligned; zero past length
	length uint8
}

// Prefix returns the region of the given length, at most MaxPrefixBits, that
// holds p.
func (p *Position) Prefix(length int) Prefix {
	return Prefix{bits: p.word(0) &^ (^uint64(0) >> length), length: uint8(length)}
}

// Len returns the number of bits in r.
func (r Prefix) Len() int { return int(r.length) }

// First returns the lowest position in r.
func (r Prefix) First() Position {
	var p Position
	binary.BigEndian.PutUint64(p[:], r.bits)
	return p
}

// Contains reports whether p lies in r.
func (r Prefix) Contains(p *Position) bool {
	return p.Prefix(r.Len()) == r
}

// Split returns, in order, the regions that are extra bits longer than r and
// together make it up.
func (r Prefix) Split(extra int) []Prefix {
	length := r.Len() + extra
	parts := make([]Prefix, 1<<extra)
	for i := range parts {
		parts[i] = Prefix{bits: r.bits | uint64(i)<<(MaxPrefixBits-length), length: uint8(length)}
	}
	return parts
}

// String returns r as 0s and 1s; the whole keyspace is the empty string.
func (r Prefix) String() string {
	return fmt.Sprintf("%064b", r.bits)[:r.length]
}
