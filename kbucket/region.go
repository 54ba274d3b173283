package kbucket

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
)

// ParsePrefix undoes Prefix.String.
func ParsePrefix(text string) (Prefix, error) {
	if len(text) > MaxPrefixBits || strings.Trim(text, "01") != "" {
		return Prefix{}, fmt.Errorf("prefix %.80q is not a string of at most %d 0s and 1s", text, MaxPrefixBits)
	}
	r := Prefix{length: uint8(len(text))}
	for i := range len(text) {
		r.bits |= uint64(text[i]-'0') << (MaxPrefixBits - 1 - i)
	}
	return r, nil
}

// Share returns how much of the keyspace r is.
func (r Prefix) Share() float64 { return math.Ldexp(1, -r.Len()) }

// Overlap returns the region that r and other have in common, if there is one.
func (r Prefix) Overlap(other Prefix) (Prefix, bool) {
	if r.length > other.length {
		r, other = other, r
	}
	first := other.First()
	return other, r.Contains(&first)
}

// Nearest returns the position in r that is nearest to p.
func (r Prefix) Nearest(p *Position) Position {
	nearest := *p
	binary.BigEndian.PutUint64(nearest[:], r.bits|p.word(0)&(^uint64(0)>>r.length))
	return nearest
}
