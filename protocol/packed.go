package protocol

import (
	"crypto/ed25519"
	"encoding/binary"
	"net/netip"

	"github.com/ringkad/ringkad/kbucket"
)

// A packed peer takes datagrams, and is its Ed25519 key, a byte, and its QUIC
// endpoints. The byte holds their number in its low three bits, and above them
// a bit for each that is IPv6. With one IPv4 endpoint that is 39 bytes, not 58.
const (
	maxPackedAddrs = 5
	packedHead     = ed25519.PublicKeySize + 1
)

// encodeCloser packs the contacts that allow it, if the receiver can unpack them.
func (s Scope) encodeCloser(contacts []*kbucket.Contact, pack bool) (peers [][]byte, packed []byte) {
	if !pack || len(contacts) == 0 {
		return s.encodePeers(contacts), nil
	}
	var rest []*kbucket.Contact
	packed = make([]byte, 0, len(contacts)*(packedHead+6))
	for _, c := range contacts {
		if longer, ok := s.appendPacked(packed, c); ok {
			packed = longer
		} else {
			rest = append(rest, c)
		}
	}
	return s.encodePeers(rest), packed
}

func (s Scope) appendPacked(b []byte, c *kbucket.Contact) ([]byte, bool) {
	key, ok := KeyOf(c.ID())
	if !ok || !c.Datagrams() {
		return nil, false
	}
	b = append(append(b, key...), 0)
	shape, count := len(b)-1, 0
	for raw := range c.RawAddrs() {
		if !s.carries(raw) {
			continue
		}
		endpoint, ok := kbucket.EndpointOf(raw)
		if !ok || count == maxPackedAddrs {
			return nil, false
		}
		if endpoint.Addr().Is6() {
			b[shape] |= 8 << count
		}
		b, _ = endpoint.Addr().AppendBinary(b) // never fails
		b, count = binary.BigEndian.AppendUint16(b, endpoint.Port()), count+1
	}
	b[shape] |= byte(count)
	return b, true
}

// decodeCloser stops at a packed peer that does not parse.
func (s Scope) decodeCloser(peers [][]byte, packed []byte) []*kbucket.Contact {
	contacts := s.decodePeers(peers, maxCloser)
	if len(packed) > 0 {
		contacts = append(make([]*kbucket.Contact, 0, kbucket.K+1), contacts...)
	}
	for len(packed) >= packedHead && len(contacts) < maxCloser {
		var c *kbucket.Contact
		if c, packed = s.unpack(packed); c != nil {
			contacts = append(contacts, c)
		}
	}
	return contacts
}

func (s Scope) unpack(b []byte) (c *kbucket.Contact, rest []byte) {
	var room [maxPackedAddrs][24]byte
	var addrs [maxPackedAddrs][]byte
	shape, rest := b[packedHead-1], b[packedHead:]
	count := int(shape & 7)
	if count > maxPackedAddrs {
		return nil, nil
	}
	for i := range count {
		size := 4
		if shape&(8<<i) != 0 {
			size = 16
		}
		if len(rest) < size+2 {
			return nil, nil
		}
		ip, _ := netip.AddrFromSlice(rest[:size])
		if ScopeOfIP(ip) <= s {
			addrs[i] = kbucket.AppendEndpoint(room[i][:0], netip.AddrPortFrom(ip, binary.BigEndian.Uint16(rest[size:])))
		}
		rest = rest[size+2:]
	}
	return kbucket.NewRawContact(IDOf(b[:packedHead-1]), addrs[:count], true), rest
}
