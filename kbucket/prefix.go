package kbucket

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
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

// Sibling returns the other half of the region that is one bit shorter than r.
func (r Prefix) Sibling() Prefix {
	return Prefix{bits: r.bits ^ 1<<(MaxPrefixBits-r.length), length: r.length}
}

// Key returns a random key whose position is in r. Receivers hash keys
// themselves, so the only way to one is to try about 2^Len of them. The key has
// the shape of a peer id, which some implementations insist on.
func (r Prefix) Key(random *rand.Rand) string {
	key := [2 + sha256.Size]byte{0x12, sha256.Size}
	for {
		binary.BigEndian.PutUint64(key[2:], random.Uint64())
		if p := Position(sha256.Sum256(key[:])); r.Contains(&p) {
			return string(key[:])
		}
	}
}

// KeyInBucket returns a random key whose position shares exactly the given
// number of leading bits with p.
func KeyInBucket(p *Position, bucket int, random *rand.Rand) string {
	return p.Prefix(bucket + 1).Sibling().Key(random)
}
