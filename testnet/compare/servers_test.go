//go:build speed

package compare

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ipfs/boxo/ipns"
	"github.com/ipfs/go-cid"
	stock "github.com/libp2p/go-libp2p-kad-dht"
	stockpb "github.com/libp2p/go-libp2p-kad-dht/pb"
	record "github.com/libp2p/go-libp2p-record"
	recpb "github.com/libp2p/go-libp2p-record/pb"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/internal/datagram"
	"github.com/ringkad/ringkad/internal/kad"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/replica"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

// swarm is servers of one kind, with converged tables that nothing refreshes. So
// the dead stay in them, for both kinds alike.
type swarm struct {
	*world
	servers  []*participant
	bare     map[*participant]*bareServer // of ringkad's servers
	requests atomic.Int64                 // counted by stock servers only
}

func (w *world) stockSwarm(n int) *swarm {
	s := &swarm{world: w}
	s.servers = w.convergedStock(n, stock.OnRequestHook(func(context.Context, network.Stream, *stockpb.Message) { s.requests.Add(1) }))
	return s
}

func (w *world) ringkadSwarm(n int) *swarm {
	s, servers := &swarm{world: w, bare: map[*participant]*bareServer{}}, make([]*bareServer, n)
	for i := range servers {
		socket := w.net.Socket()
		b := newBareServer(w.t, w.key(), socket.Listen(), socket.ListenUDP)
		servers[i], s.servers = b, append(s.servers, &participant{host: b.host, socket: socket, position: *b.self.Position(), store: b.dht.Store})
		s.bare[s.servers[i]] = b
	}
	for _, b := range servers {
		for _, i := range w.random.Perm(n) {
			b.see(servers[i].self)
		}
	}
	return s
}

// bareHost is a node's own host and transport.
type bareHost struct {
	host    host.Host
	network *transport.Network
	self    *kbucket.Contact
	close   func()
}

func newBareHost(t *testing.T, key crypto.PrivKey, listen []ma.Multiaddr, listenUDP transport.ListenUDP) bareHost {
	datagrams, err := datagram.New(datagram.Config{Key: key, Swarm: protocol.PublicIPFS})
	must(t, err)
	h, err := transport.NewHost(transport.HostConfig{Key: key, ListenUDP: listenUDP, Datagrams: datagrams})
	must(t, err)
	must(t, h.Network().Listen(listen...))
	n := transport.New(h, datagrams, protocol.PublicIPFS)
	n.StartDatagrams(func(protocol.Greeting, transport.Remote) {})
	b := bareHost{h, n, n.Self(), sync.OnceFunc(func() {
		n.Close()
		_ = h.Close()
	})}
	t.Cleanup(b.close)
	return b
}

// bareServer is a ringkad server without its upkeep.
type bareServer struct {
	bareHost
	dht     *kad.DHT
	entries *replica.Replicas
}

func newBareServer(t *testing.T, key crypto.PrivKey, listen []ma.Multiaddr, listenUDP transport.ListenUDP) *bareServer {
	store, err := storage.Open(storage.Config{})
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	b, serving, log := &bareServer{bareHost: newBareHost(t, key, listen, listenUDP)}, new(atomic.Bool), slog.New(slog.DiscardHandler)
	serving.Store(true)
	table := overlay.Config{Self: b.host.ID(), Table: kbucket.Config{SpareBytes: 1}, Changed: func(peer.ID, bool) {}}
	b.dht = kad.New(kad.Config{
		Swarm: protocol.PublicIPFS, Network: b.network, Store: store, Serving: serving, Log: log, Overlay: table,
		Validators: record.NamespacedValidator{"ipns": ipns.Validator{}},
	})
	b.entries = replica.New(replica.Config{
		Swarm: protocol.PublicIPFS, Key: key, Network: b.network, Store: store, Serving: serving, Log: log, Overlay: table,
		Uncoordinated: true, Met: b.dht.Peers.Enter,
	})
	t.Cleanup(b.dht.Close)
	t.Cleanup(b.entries.Close)
	b.network.Serve(transport.Kad, b.dht.Handle)
	b.network.Serve(transport.Ring, b.entries.Handle)
	return b
}

func (b *bareServer) see(c *kbucket.Contact) {
	b.dht.Peers.Seen(c, netip.Addr{})
	b.entries.Servers.Seen(c, netip.Addr{})
}

func (s *swarm) anyLive() *participant {
	for {
		if p := s.servers[s.random.IntN(len(s.servers))]; !p.dead {
			return p
		}
	}
}

func (s *swarm) kill(share float64) {
	for _, i := range s.random.Perm(len(s.servers))[:int(share*float64(len(s.servers)))] {
		s.servers[i].dead = true
		s.servers[i].socket.SetDown(true)
	}
}

// held returns the value record in a server's own store.
func (s *swarm) held(p *participant, key string) []byte {
	if p.store == nil {
		r, _ := p.values.Get(s.t.Context(), key)
		return r.GetValue()
	} else if r, _ := p.store.Record(key); r != nil {
		return r.Value
	}
	return nil
}

func (s *swarm) plantValue(p *participant, key string, value []byte) {
	if p.store == nil {
		s.ok(p.values.Put(s.t.Context(), key, &recpb.Record{Key: []byte(key), Value: value, TimeReceived: time.Now().UTC().Format(time.RFC3339Nano)}))
		return
	}
	s.ok(p.store.PutRecord(protocol.Record{Key: key, Value: value}, p.host.ID(), time.Now().Add(time.Hour), func([]byte) bool { return false }))
}

// lists reports whether a server's own store has a provider record.
func (s *swarm) lists(p *participant, c cid.Cid, provider peer.ID) bool {
	if p.store == nil {
		providers, _ := p.stock().ProviderStore().GetProviders(s.t.Context(), c.Hash())
		return slices.ContainsFunc(providers, func(info peer.AddrInfo) bool { return info.ID == provider })
	}
	providers, _ := p.store.Providers(string(c.Hash()), provider, 1)
	return len(providers) == 1 && providers[0].ID() == provider
}

func (s *swarm) plantProvider(p *participant, c cid.Cid, provider peer.AddrInfo) {
	if p.store == nil {
		s.ok(p.stock().ProviderStore().AddProvider(s.t.Context(), c.Hash(), provider))
		return
	}
	s.ok(p.store.PutProvider(kbucket.NewContact(provider.ID, provider.Addrs), time.Now().Add(time.Hour), string(c.Hash())))
}
