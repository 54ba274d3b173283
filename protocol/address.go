package protocol

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
)

// maxAddress fits a position, a subkey of nothing but escaped bytes, a
// publisher and a writer.
const maxAddress = sha256.Size + 2*MaxKey + 2 + 1 + maxPeerID + 16

// Address names the place of an entry, or the start of a run of places. Its
// bytes sort by (position, subkey, publisher, writer), so that a range of the
// keyspace, a key and a subkey are each one scan. The position stands for the
// key, whose hash it is.
type Address string

// SubkeyAddress returns the prefix of every publisher's address under a key
// and subkey.
func SubkeyAddress(key, subkey string) Address {
	position := kbucket.PositionOf(key)
	// Zero bytes are escaped so that the terminator sorts below any longer subkey.
	return Address(string(position[:]) + strings.ReplaceAll(subkey, "\x00", "\x00\xff") + "\x00\x00")
}

// OfKey returns the prefix that a shares with every address under its key.
func (a Address) OfKey() Address { return a[:min(len(a), sha256.Size)] }

// WithoutSubkey returns the SubkeyAddress of the empty subkey under a's key.
func (a Address) WithoutSubkey() Address { return a.OfKey() + "\x00\x00" }

// HasSubkey reports whether a's subkey is not empty.
func (a Address) HasSubkey() bool { return !strings.HasPrefix(string(a[len(a.OfKey()):]), "\x00\x00") }

// By narrows a SubkeyAddress to one publisher. The empty id leaves it as it is.
func (a Address) By(publisher peer.ID) Address {
	if publisher == "" {
		return a
	}
	return a + Address([]byte{byte(len(publisher))}) + Address(publisher)
}

// Slot is an address under a known key.
type Slot struct {
	Subkey    string
	Publisher peer.ID
	Writer    string
}

// Under returns the slot's address under a key.
func (s Slot) Under(key string) Address {
	return SubkeyAddress(key, s.Subkey).By(s.Publisher) + Address(s.Writer)
}

// Compare orders slots as their addresses are.
func (s Slot) Compare(t Slot) int {
	return cmp.Or(
		strings.Compare(s.Subkey, t.Subkey), cmp.Compare(len(s.Publisher), len(t.Publisher)),
		cmp.Compare(s.Publisher, t.Publisher), strings.Compare(s.Writer, t.Writer),
	)
}

// Interval is the addresses that start with Prefix, from From up to but without
// To. An empty bound is none.
type Interval struct {
	Prefix, From, To Address
	Reverse          bool
}

// Within reports whether a starts with prefix.
func (a Address) Within(prefix Address) bool {
	return strings.HasPrefix(string(a), string(prefix))
}

// Position returns the position at which a starts.
func (a Address) Position() *kbucket.Position {
	var p kbucket.Position
	copy(p[:], a)
	return &p
}

func decodeAddress(b []byte) (Address, error) {
	if len(b) < sha256.Size || len(b) > maxAddress {
		return "", malformed("an address of %d bytes", len(b))
	}
	return Address(b), nil
}

// decodeCursor is decodeAddress for a field that is empty on the first or last page.
func decodeCursor(b []byte) (Address, error) {
	if len(b) == 0 {
		return "", nil
	}
	return decodeAddress(b)
}

// Digest is the hash of an entry's signed bytes.
type Digest [sha256.Size]byte

// Version places an entry among the others of its address. The order is
// total, so merges commute. The zero Version is older than any entry.
type Version struct {
	Sequence uint64
	Expires  int64 // Unix nanoseconds; a renewal raises only this
	Digest   Digest
}

// Compare returns a positive number if v is newer than w, a negative one if
// it is older, and zero if they are the same entry.
func (v Version) Compare(w Version) int {
	return cmp.Or(cmp.Compare(v.Sequence, w.Sequence), cmp.Compare(v.Expires, w.Expires), bytes.Compare(v.Digest[:], w.Digest[:]))
}

// Stamp names a version of an address, without proof.
type Stamp struct {
	Address Address
	Version Version
	// Origin is the subnet that wrote it, as far as its holder knows.
	Origin kbucket.Subnet
}

// Fingerprint sums up a set of entries: their number, and the sum of their
// digests modulo 2^256. It does not depend on order, so it follows a store
// entry by entry, and those of disjoint sets add up. The zero value is the
// empty set.
type Fingerprint struct {
	Count uint64
	Sum   Digest
}

// Plus returns the fingerprint of the union of two disjoint sets.
func (f Fingerprint) Plus(g Fingerprint) Fingerprint {
	return Fingerprint{f.Count + g.Count, f.Sum.combine(g.Sum, bits.Add64)}
}

// Minus returns the fingerprint of f's set without its subset g.
func (f Fingerprint) Minus(g Fingerprint) Fingerprint {
	return Fingerprint{f.Count - g.Count, f.Sum.combine(g.Sum, bits.Sub64)}
}

// Fingerprint returns that of the set which holds only this entry.
func (d Digest) Fingerprint() Fingerprint { return Fingerprint{1, d} }

func (d Digest) combine(e Digest, op func(x, y, carry uint64) (uint64, uint64)) Digest {
	var word, carry uint64
	for i := 0; i < len(d); i += 8 {
		word, carry = op(binary.LittleEndian.Uint64(d[i:]), binary.LittleEndian.Uint64(e[i:]), carry)
		binary.LittleEndian.PutUint64(d[i:], word)
	}
	return d
}
