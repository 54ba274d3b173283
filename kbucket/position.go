// Package kbucket is the geometry and the routing table of Kademlia:
// positions, XOR distance, contacts and buckets. It does no I/O, reads no
// clock and starts no goroutine.
package kbucket

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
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

// Distance returns the share of the keyspace that is closer to p than q is.
func (p *Position) Distance(q *Position) float64 {
	return math.Ldexp(float64(p.word(0)^q.word(0)), -64)
}
