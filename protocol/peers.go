package protocol

import (
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol/pb"
)

const (
	// maxCloser is how much of a list of closer peers counts.
	maxCloser = 2 * kbucket.K
	maxAddrs  = 32
	// maxPeerID fits an inlined Ed25519 or secp256k1 key.
	maxPeerID = 64
)

// Scope is how far an address carries. An address is neither sent to nor
// believed from a peer outside its scope: a stranger cannot make us dial our
// own loopback or LAN, and does not learn of them.
type Scope uint8

// The scopes, widest first. The zero value is the strictest filter.
const (
	Public Scope = iota
	LAN
	Loopback
)

// ScopeOf returns the scope of an address.
func ScopeOf(addr ma.Multiaddr) Scope {
	switch {
	case manet.IsIPLoopback(addr) || manet.IsIPUnspecified(addr):
		return Loopback
	case manet.IsPrivateAddr(addr):
		return LAN
	default:
		return Public
	}
}

// Contact returns a contact with those of the addresses that carry to s.
func (s Scope) Contact(id peer.ID, addrs []ma.Multiaddr) *kbucket.Contact {
	return kbucket.NewContact(id, ma.FilterAddrs(addrs, func(addr ma.Multiaddr) bool { return ScopeOf(addr) <= s }))
}

func (s Scope) encodeAddrs(c *kbucket.Contact) [][]byte {
	addrs := slices.Collect(c.RawAddrs())
	if s == Loopback {
		return addrs
	}
	return slices.DeleteFunc(addrs, func(raw []byte) bool { return ScopeOf(ma.Cast(raw)) > s })
}

func (s Scope) encodePeer(c *kbucket.Contact) *pb.Peer {
	return &pb.Peer{Id: []byte(c.ID()), Addrs: s.encodeAddrs(c)}
}

func (s Scope) encodePeers(contacts []*kbucket.Contact) []*pb.Peer {
	return encodeEach(contacts, s.encodePeer)
}

// decodeContact skips addresses that do not parse: they may be of a transport
// that is newer than we are.
func (s Scope) decodeContact(id peer.ID, raw [][]byte) *kbucket.Contact {
	addrs := make([]ma.Multiaddr, 0, min(len(raw), maxAddrs))
	for _, b := range raw[:cap(addrs)] {
		if addr, err := ma.NewMultiaddrBytes(b); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return s.Contact(id, addrs)
}

func decodePeerID(b []byte) (peer.ID, error) {
	id, err := peer.IDFromBytes(b)
	if err != nil || len(id) > maxPeerID {
		return "", malformed("a peer id is not valid")
	}
	return id, nil
}

func (s Scope) decodePeer(p *pb.Peer) (*kbucket.Contact, error) {
	id, err := decodePeerID(p.GetId())
	if err != nil {
		return nil, err
	}
	return s.decodeContact(id, p.GetAddrs()), nil
}

// decodePeers skips those that do not parse.
func (s Scope) decodePeers(peers []*pb.Peer, limit int) []*kbucket.Contact {
	var contacts []*kbucket.Contact
	for _, p := range peers[:min(len(peers), limit)] {
		if c, err := s.decodePeer(p); err == nil {
			contacts = append(contacts, c)
		}
	}
	return contacts
}

// MarshalContact encodes a contact for keeping.
func MarshalContact(c *kbucket.Contact) []byte { return marshal(Loopback.encodePeer(c)) }

// UnmarshalContact undoes MarshalContact.
func UnmarshalContact(b []byte) (*kbucket.Contact, error) {
	var p pb.Peer
	if err := unmarshal(b, &p); err != nil {
		return nil, err
	}
	return Loopback.decodePeer(&p)
}
