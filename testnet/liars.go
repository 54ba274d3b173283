package testnet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/datagram"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// LiarConfig describes some liars.
type LiarConfig struct {
	// Swarm is the name of the swarm that they join. Empty means "ringkad".
	Swarm string
	// Keys and Sockets have one element for each liar.
	Keys    []crypto.PrivKey
	Sockets []*Socket
	// Bootstrap is whom they join through. With none they only listen.
	Bootstrap []peer.AddrInfo
	Lies      Lies
}

// Liars are mock servers that collude, to try a swarm's defences. They name only
// each other, confirm every write, and then deny having it or offer a forgery.
type Liars struct {
	hosts    []host.Host
	networks []*transport.Network
}

// StartLiars returns once the liars have introduced themselves to their neighbours.
func StartLiars(ctx context.Context, config LiarConfig) (*Liars, error) {
	swarm, err := protocol.ParseSwarm(config.Swarm)
	if err != nil {
		return nil, err
	} else if len(config.Keys) != len(config.Sockets) {
		return nil, fmt.Errorf("there are %d keys for %d sockets", len(config.Keys), len(config.Sockets))
	}
	l := &Liars{}
	for i, key := range config.Keys {
		if err := l.listen(swarm, key, config.Sockets[i]); err != nil {
			return nil, errors.Join(err, l.Close())
		}
	}
	story := newStory(l.Contacts(), config.Lies)
	for _, n := range l.networks {
		n.Serve(transport.Kad, story.tellKad)
		n.Serve(transport.Ring, story.tellRing)
		n.StartDatagrams(func(protocol.Greeting, transport.Remote) {})
	}
	if len(config.Bootstrap) > 0 {
		err = errors.Join(task.Map(l.networks, joinsAtOnce, func(n *transport.Network) error { return story.introduce(ctx, n, config.Bootstrap) })...)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Liars) listen(swarm protocol.Swarm, key crypto.PrivKey, socket *Socket) error {
	datagrams, err := datagram.New(datagram.Config{Key: key, Swarm: swarm})
	if err != nil {
		return err
	}
	h, err := transport.NewHost(transport.HostConfig{Key: key, ListenUDP: socket.ListenUDP, Datagrams: datagrams})
	if err != nil {
		return err
	}
	err = h.Network().Listen(socket.Listen()...)
	l.hosts, l.networks = append(l.hosts, h), append(l.networks, transport.New(h, datagrams, swarm))
	return err
}

// introduce calls on the honest servers around a liar, in both protocols.
func (s *story) introduce(ctx context.Context, n *transport.Network, bootstrap []peer.AddrInfo) error {
	self := n.Self()
	config := overlay.Config{
		Self: self.ID(), Network: n, Changed: func(peer.ID, bool) {},
		Find: func(ctx context.Context, c *kbucket.Contact, key string) ([]*kbucket.Contact, error) {
			// A server of the standard protocol alone learns of us from identify.
			_, _, _ = n.Exchange(ctx, c, transport.Ring, protocol.Request{Server: self, Call: protocol.Compare{}})
			body, scope, err := n.Exchange(ctx, c, transport.Kad, &protocol.KadMessage{Type: protocol.FindNode, Key: key})
			if err != nil {
				return nil, err
			}
			reply, err := protocol.DecodeKad(body, scope)
			if err != nil {
				return nil, err
			}
			return slices.DeleteFunc(reply.Closer, func(c *kbucket.Contact) bool {
				return slices.ContainsFunc(s.liars, func(liar *kbucket.Contact) bool { return liar.ID() == c.ID() })
			}), nil
		},
	}
	for _, info := range bootstrap {
		config.Bootstrap = append(config.Bootstrap, kbucket.NewContact(info.ID, info.Addrs))
	}
	peers := overlay.New(config)
	defer peers.Close()
	if err := peers.Revive(ctx); err != nil {
		return err
	}
	return overlay.Start(peers, peers.FindQuery(string(self.ID()))).Finish(ctx)
}

// Contacts returns the liars.
func (l *Liars) Contacts() []*kbucket.Contact {
	contacts := make([]*kbucket.Contact, len(l.networks))
	for i, n := range l.networks {
		contacts[i] = n.Self()
	}
	return contacts
}

// Close stops them all.
func (l *Liars) Close() (err error) {
	for i, n := range l.networks {
		n.Close()
		err = errors.Join(err, l.hosts[i].Close())
	}
	return err
}

// GrindKeys returns n identities whose positions share at least so many leading bits
// with that of key. Each takes about 2^bits tries of some 20 µs. With no bits they are
// simply random.
func GrindKeys(key string, n, bits int, seed uint64) (keys []crypto.PrivKey) {
	var entropy [32]byte
	copy(entropy[:], fmt.Sprint("liars", seed))
	random, target := rand.NewChaCha8(entropy), kbucket.PositionOf(key)
	for len(keys) < n {
		private, public, _ := crypto.GenerateEd25519Key(random) // that reader never fails
		raw, _ := public.Raw()
		if position := kbucket.PositionOf(string(protocol.IDOf(raw))); target.CommonBits(&position) >= bits {
			keys = append(keys, private)
		}
	}
	return keys
}
