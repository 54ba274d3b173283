package transport

import (
	"net/netip"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/ringkad/ringkad/internal/datagram"
	"github.com/ringkad/ringkad/protocol"
)

// application is the network as its datagram endpoint sees it.
type application struct {
	*Network
	greeted func(protocol.Greeting, Remote)
}

// StartDatagrams has the network send and answer datagrams, if it has an endpoint.
// Greeted is told what each peer says of itself. It must not block.
func (n *Network) StartDatagrams(greeted func(protocol.Greeting, Remote)) {
	if n.datagrams != nil {
		// The id is only there for identify to list.
		n.host.SetStreamHandler(n.swarm.Datagram(), func(s network.Stream) { _ = s.Reset() })
		n.datagrams.Start(application{n, greeted})
	}
}

// Greet tells the peers that we have sessions to of a change in our addresses or role.
func (n *Network) Greet() {
	if n.datagrams != nil {
		n.datagrams.GreetAgain()
	}
}

func (a application) Greet(to netip.AddrPort) []byte {
	return protocol.Greeting{Self: a.LastSelf(), Serving: a.handlers[Kad].Load() != nil}.Marshal(a.granted(protocol.ScopeOfIP(to.Addr())))
}

// Answer takes frames as a stream would, and returns the reply to the last.
func (a application) Answer(sender datagram.Sender, s Service, frames []byte) ([]byte, error) {
	ip := sender.Addr.Addr()
	from := Remote{ID: sender.ID, IP: ip, Scope: a.granted(protocol.ScopeOfIP(ip)), Datagram: true, Replayable: sender.Replayable, quick: sender.Quick}
	if s == datagram.Greeting && !from.Replayable {
		greeting, err := protocol.DecodeGreeting(frames, from.ID, from.Scope)
		if err != nil {
			return nil, err
		}
		a.greeted(greeting, from)
		return a.Greet(sender.Addr), nil
	}
	var handle *Handler
	if s < services {
		handle = a.handlers[s].Load()
	}
	if handle == nil {
		return nil, ErrUnsupported
	}
	var reply Message
	for count := 0; len(frames) > 0; count++ {
		body, rest, err := protocol.CutFrame(frames)
		if err != nil || reply != nil || count == maxFrames {
			return nil, protocol.ErrMalformed
		}
		if reply, err = (*handle)(from, body); err != nil {
			return nil, err
		}
		frames = rest
	}
	if reply == nil {
		return nil, nil
	}
	return reply.Frame(from.Scope), nil
}

// maxFrames is an announcement, and the request that confirms it.
const maxFrames = 2
