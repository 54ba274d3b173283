package protocol

import (
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol/pb"
)

// Greeting follows the handshake of a datagram session, and says what identify
// says on a connection.
type Greeting struct {
	Self    *kbucket.Contact
	Serving bool
}

// Marshal encodes g for a peer in the given scope.
func (g Greeting) Marshal(to Scope) []byte {
	return marshal(&pb.Greeting{Addrs: to.encodeAddrs(nil, g.Self), Serving: g.Serving})
}

// DecodeGreeting decodes the greeting of the given peer.
func DecodeGreeting(b []byte, sender peer.ID, from Scope) (Greeting, error) {
	var wire pb.Greeting
	if err := unmarshal(b, &wire); err != nil {
		return Greeting{}, err
	}
	return Greeting{from.decodeContact(sender, wire.GetAddrs(), true), wire.GetServing()}, nil
}
