package kad

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

const (
	// RecordLife is how long the specification has a server keep a provider or
	// value record.
	RecordLife = 48 * time.Hour
	// providersPerReply bounds a reply. Each server picks its own at random.
	providersPerReply = 256

	maxClients = 4096
	// clientLife is how long libp2p keeps the addresses of a peer that has hung up.
	clientLife = 15 * time.Minute
)

// Handle answers one request. The protocol has no error replies: a refusal
// resets the stream.
func (d *DHT) Handle(from transport.Remote, body []byte) (transport.Message, error) {
	request, err := protocol.DecodeKadRequest(body, from.Scope)
	if err == nil {
		err = from.May(request.Class())
	}
	if err != nil {
		return nil, err
	}
	if request.Class() == protocol.Routing {
		return d.answer(from, request)
	}
	work := transport.Write
	if request.Class().ReadOnly() {
		work = transport.Read
	}
	var reply transport.Message
	busy := d.Network.InTurn(from, work, func() { reply, err = d.answer(from, request) })
	return reply, cmp.Or(busy, err)
}

func (d *DHT) answer(from transport.Remote, request *protocol.KadMessage) (_ transport.Message, err error) {
	store := d.Store.From(protocol.SubnetOf(from.IP))
	reply := &protocol.KadMessage{Type: request.Type, Key: request.Key, Pack: from.Datagram}
	switch request.Type {
	case protocol.Ping:
		return reply, nil
	case protocol.AddProvider:
		// Never answered: the sender would take that for the reply to its next request.
		return nil, d.addProvider(store, from.ID, request)
	case protocol.PutValue:
		reply.Record = request.Record
		return reply, d.keepRecord(store, *request.Record, from.ID)
	case protocol.GetValue:
		reply.Record, err = d.Store.Record(request.Key)
	case protocol.GetProviders:
		reply.Providers, err = d.providers(store, request.Key, from.ID)
	case protocol.FindNode:
		if reply.Key = ""; request.Key == string(from.ID) && !from.Replayable {
			d.stillThere(from.ID)
		}
	}
	reply.Closer = d.Peers.Reply(request.Key, from.ID)
	if request.Type == protocol.FindNode {
		reply.Closer = d.withSought(request.Key, reply.Closer)
	}
	reply.Closer = d.diverse(reply.Closer, request.Key)
	return reply, err
}

// withSought puts the peer whose id is key first, if we have its addresses.
// That is how clients are found, and how a server proves that it is one.
func (d *DHT) withSought(key string, closer []*kbucket.Contact) []*kbucket.Contact {
	id := peer.ID(key)
	if len(closer) > 0 && closer[0].ID() == id {
		return closer
	}
	if id == d.self {
		return slices.Insert(closer, 0, d.Network.LastSelf())
	}
	if c, ok := d.clients.Peek(id); ok && time.Since(c.greeted) < clientLife {
		return slices.Insert(closer, 0, c.Contact)
	}
	if sought := d.Network.Known(id); sought != nil {
		return slices.Insert(closer, 0, sought)
	}
	return closer
}

// client is a peer that serves nothing, and can still be found by its id.
type client struct {
	*kbucket.Contact
	greeted time.Time
}

// MetClient remembers a client's addresses if we are among those who will be
// asked for them. It calls on us at each of its refreshes.
func (d *DHT) MetClient(c *kbucket.Contact) {
	const margin = 4
	if c.Dialable() && d.Peers.Position().Distance(c.Position())*d.Peers.SwarmSize() <= margin*kbucket.K {
		d.clients.Add(c.ID(), client{c, time.Now()})
	}
}

// stillThere renews a client whose session has outlasted its greeting.
func (d *DHT) stillThere(id peer.ID) {
	if c, ok := d.clients.Peek(id); ok {
		d.clients.Add(id, client{c.Contact, time.Now()})
	}
}

func (d *DHT) addProvider(store storage.Access, sender peer.ID, request *protocol.KadMessage) error {
	i := slices.IndexFunc(request.Providers, func(c *kbucket.Contact) bool { return c.ID() == sender })
	if i < 0 || !request.Providers[i].Dialable() {
		return errors.New("a peer can announce only itself, and with an address")
	}
	return store.PutProvider(request.Providers[i], d.Store.Now().Add(RecordLife), request.Key)
}

// providers lists ourselves at our present addresses, not the recorded ones.
func (d *DHT) providers(store storage.Access, key string, asker peer.ID) ([]*kbucket.Contact, error) {
	providers, err := store.Providers(key, asker, providersPerReply)
	for i, c := range providers {
		if c.ID() == d.self {
			providers[i] = d.Network.LastSelf()
		}
	}
	return providers, err
}

func (d *DHT) keepRecord(store storage.Access, r protocol.Record, sender peer.ID) error {
	if err := d.CheckRecord(r); err != nil {
		return err
	}
	return store.PutRecord(r, sender, d.Store.Now().Add(RecordLife), func(held []byte) bool {
		return d.Validators.Validate(r.Key, held) == nil && d.beats(r.Key, held, r.Value)
	})
}

// CheckRecord returns an error if no server would take r.
func (d *DHT) CheckRecord(r protocol.Record) error {
	if err := d.CheckRecordKey(r.Key); err != nil {
		return err
	}
	if err := protocol.Value.CheckValue(r.Value); err != nil {
		return err
	}
	if err := d.Validators.Validate(r.Key, r.Value); err != nil {
		return fmt.Errorf("the record is not valid for its key: %w", err)
	}
	return nil
}

// CheckRecordKey returns an error if key is in no known namespace.
func (d *DHT) CheckRecordKey(key string) error {
	if d.Validators.ValidatorByKey(key) == nil {
		return fmt.Errorf(`record key %.60q has no known namespace: a right one is "/ipns/"+string(peerID) or "/pk/"+string(peerID); for keys of your own, use Publish`, key)
	}
	return nil
}

// beats reports whether the valid record a is strictly better than b.
func (d *DHT) beats(key string, a, b []byte) bool {
	best, err := d.Validators.Select(key, [][]byte{b, a})
	return err == nil && best == 1 && !slices.Equal(a, b)
}
