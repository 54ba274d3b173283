// Package kbucket is the geometry and the routing table of Kademlia:
// positions, XOR distance, contacts and buckets. It does no I/O, reads no
// clock and starts no goroutine.
package kbucket

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"math/rand/v2"
)

// PositionBits is the width of the keyspace.
const PositionBits = 256

// Position is a point in the keyspace: the SHA-256 of a key. Keys are strings,
// so hashing one twice does not compile.
type Position [sha256.Size]byte

// PositionOf returns the position of a key, which may hold any bytes.
func PositionOf(key string) Position {
	return sha256.Sum256([]byte(key))
}

// Compare orders a and b by their XOR distance from p, the nearer first.
func (p *Position) Compare(a, b *Position) int {
	for i := 0; i < len(p); i += 8 {
		if wa, wb := a.word(i), b.word(i); wa != wb {
			return cmp.Compare(wa^p.word(i), wb^p.word(i))
		}
	}
	return 0
}

// CommonBits returns how many leading bits p and q share. It is the index of
// the bucket in which a peer at p keeps a peer at q.
func (p *Position) CommonBits(q *Position) int {
	for i := 0; i < len(p); i += 8 {
		if diff := p.word(i) ^ q.word(i); diff != 0 {
			return i*8 + bits.LeadingZeros64(diff)
		}
	}
	return PositionBits
}

// Bit returns bit i of p, counting from the most significant.
func (p *Position) Bit(i int) byte {
	return p[i/8] >> (7 - i%8) & 1
}

// String returns p in hexadecimal.
func (p Position) String() string {
	return hex.EncodeToString(p[:])
}

func (p *Position) word(offset int) uint64 {
	return binary.BigEndian.Uint64(p[offset:])
}

// KeyInBucket returns a random key whose position shares exactly the given
// number of leading bits with p. Receivers hash keys themselves, so the only
// way to one is to try about 2^(bucket+1) of them. The key has the shape of a
// peer id, which some implementations insist on.
func KeyInBucket(p *Position, bucket int, random *rand.Rand) string {
	key := [2 + sha256.Size]byte{0x12, sha256.Size}
	for {
		binary.BigEndian.PutUint64(key[2:], random.Uint64())
		if q := Position(sha256.Sum256(key[:])); p.CommonBits(&q) == bucket {
			return string(key[:])
		}
	}
}
