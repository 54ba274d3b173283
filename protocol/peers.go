package protocol

import (
	"crypto/ed25519"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ringkad/ringkad/kbucket"
)

const (
	// maxCloser is how much of a list of closer peers counts.
	maxCloser = 2 * kbucket.K
	maxAddrs  = 32
	// maxPeerID fits an inlined Ed25519 or secp256k1 key.
	maxPeerID = 64

	// The fields of pb.Peer. Peers are most of what travels, so they are coded
	// here, without a generated struct between a contact and its bytes.
	peerID, peerAddrs, peerDatagrams protowire.Number = 1, 2, 100

	// ed25519ID is how the id of an Ed25519 key starts; the key is the rest.
	ed25519ID = "\x00\x24\x08\x01\x12\x20"
)

// KeyOf returns the Ed25519 key that is inside a peer's id, if there is one.
func KeyOf(id peer.ID) (key string, ok bool) {
	key, ok = strings.CutPrefix(string(id), ed25519ID)
	return key, ok && len(key) == ed25519.PublicKeySize
}

// IDOf undoes KeyOf.
func IDOf(key []byte) peer.ID { return peer.ID(ed25519ID + string(key)) }

// encodeAddrs appends those of c's addresses that carry to s.
func (s Scope) encodeAddrs(addrs [][]byte, c *kbucket.Contact) [][]byte {
	for raw := range c.RawAddrs() {
		if s.carries(raw) {
			addrs = append(addrs, raw)
		}
	}
	return addrs
}

func (s Scope) appendPeer(b []byte, c *kbucket.Contact) []byte {
	b = protowire.AppendString(protowire.AppendTag(b, peerID, protowire.BytesType), string(c.ID()))
	for raw := range c.RawAddrs() {
		if s.carries(raw) {
			b = protowire.AppendBytes(protowire.AppendTag(b, peerAddrs, protowire.BytesType), raw)
		}
	}
	if c.Datagrams() {
		b = append(protowire.AppendTag(b, peerDatagrams, protowire.VarintType), 1)
	}
	return b
}

func (s Scope) encodePeer(c *kbucket.Contact) []byte { return s.appendPeer(nil, c) }

func (s Scope) encodePeers(contacts []*kbucket.Contact) [][]byte {
	if len(contacts) == 0 {
		return nil
	}
	const usualBytes = 64
	peers, b := make([][]byte, len(contacts)), make([]byte, 0, usualBytes*len(contacts))
	for i, c := range contacts {
		start := len(b)
		b = s.appendPeer(b, c)
		peers[i] = b[start:]
	}
	return peers
}

// decodeContact skips addresses that do not parse: they may be of a transport
// that is newer than we are. It reorders raw.
func (s Scope) decodeContact(id peer.ID, raw [][]byte, datagrams bool) *kbucket.Contact {
	return kbucket.NewRawContact(id, slices.DeleteFunc(raw[:min(len(raw), maxAddrs)], func(b []byte) bool {
		if _, plain := kbucket.EndpointOf(b); !plain {
			if _, err := ma.NewMultiaddrBytes(b); err != nil {
				return true
			}
		}
		return !s.carries(b)
	}), datagrams)
}

func decodePeerID(b []byte) (peer.ID, error) {
	id := peer.ID(b)
	if _, ok := KeyOf(id); !ok {
		if _, err := peer.IDFromBytes(b); err != nil || len(id) > maxPeerID {
			return "", malformed("a peer id is not valid")
		}
	}
	return id, nil
}

func (s Scope) decodePeer(b []byte) (*kbucket.Contact, error) {
	var id []byte
	addrs, datagrams := make([][]byte, 0, 8), false
	for len(b) > 0 {
		number, kind, n := protowire.ConsumeField(b)
		if n < 0 {
			return nil, malformed("%v", protowire.ParseError(n))
		}
		_, tag := binary.Uvarint(b)
		switch value := b[tag:n]; {
		case number == peerID && kind == protowire.BytesType:
			id, _ = protowire.ConsumeBytes(value)
		case number == peerAddrs && kind == protowire.BytesType && len(addrs) < maxAddrs:
			addr, _ := protowire.ConsumeBytes(value)
			addrs = append(addrs, addr)
		case number == peerDatagrams && kind == protowire.VarintType:
			datagrams = value[0] != 0
		}
		b = b[n:]
	}
	valid, err := decodePeerID(id)
	if err != nil {
		return nil, err
	}
	return s.decodeContact(valid, addrs, datagrams), nil
}

// decodePeers skips those that do not parse.
func (s Scope) decodePeers(peers [][]byte, limit int) []*kbucket.Contact {
	contacts := slices.Grow([]*kbucket.Contact(nil), min(len(peers), limit))
	for _, p := range peers[:min(len(peers), limit)] {
		if c, err := s.decodePeer(p); err == nil {
			contacts = append(contacts, c)
		}
	}
	return contacts
}

// MarshalContact encodes a contact for keeping.
func MarshalContact(c *kbucket.Contact) []byte { return Loopback.encodePeer(c) }

// UnmarshalContact undoes MarshalContact. The contact shares no memory with b.
func UnmarshalContact(b []byte) (*kbucket.Contact, error) { return Loopback.decodePeer(b) }
