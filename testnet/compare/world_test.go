package compare

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ipfs/boxo/ipns"
	"github.com/ipfs/boxo/path"
	"github.com/ipfs/go-cid"
	"github.com/ipfs/go-datastore"
	dssync "github.com/ipfs/go-datastore/sync"
	"github.com/libp2p/go-libp2p"
	stock "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p-kad-dht/records"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/core/routing"
	"github.com/multiformats/go-multihash"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/storage"
	"github.com/ringkad/ringkad/testnet"
)

// router is what both implementations offer.
type router interface {
	routing.Routing
	GetClosestPeers(ctx context.Context, key string) ([]peer.ID, error)
	Close() error
}

// participant is a peer of either implementation.
type participant struct {
	router
	host     host.Host
	socket   *testnet.Socket
	position kbucket.Position
	dead     bool
	values   *records.ValueStore // a way into a stock server's own
	store    *storage.Store      // and into a ringkad server's
}

func (p *participant) info() peer.AddrInfo {
	return peer.AddrInfo{ID: p.host.ID(), Addrs: p.host.Addrs()}
}

func (p *participant) stock() *stock.IpfsDHT { return p.router.(*stock.IpfsDHT) } //nolint:forcetypeassert // a test

func (p *participant) hangUp() {
	for _, conn := range p.host.Network().Conns() {
		_ = conn.Close()
	}
}

// world is a simulated network inside a synctest bubble. Cleanup closes it.
type world struct {
	t      *testing.T
	net    *testnet.Simnet
	random *rand.Rand
	bytes  *rand.ChaCha8
}

func newWorld(t *testing.T, link testnet.Link) *world {
	var seed [32]byte
	copy(seed[:], fmt.Sprint(link.Seed))
	w := &world{t, testnet.NewSimnet(link), rand.New(rand.NewPCG(link.Seed, 1)), rand.NewChaCha8(seed)}
	t.Cleanup(w.net.Close)
	return w
}

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) key() crypto.PrivKey {
	key, _, err := crypto.GenerateEd25519Key(w.bytes)
	w.ok(err)
	return key
}

// participant builds a host with libp2p's defaults, but for its socket.
func (w *world) participant(socket *testnet.Socket, options []libp2p.Option, start func(host.Host) (router, error)) *participant {
	h, err := libp2p.New(append(options, socket.HostOption(), libp2p.Identity(w.key()), libp2p.DisableMetrics())...)
	w.ok(err)
	w.t.Cleanup(func() { _ = h.Close() })
	r, err := start(h)
	w.ok(err)
	w.t.Cleanup(func() { _ = r.Close() })
	return &participant{router: r, host: h, socket: socket, position: kbucket.PositionOf(string(h.ID()))}
}

func (w *world) stockPeer(mode stock.ModeOpt, through ...peer.AddrInfo) *participant {
	p := w.participant(w.net.AverageSocket(), nil, func(h host.Host) (router, error) { return stock.New(h, stock.Mode(mode)) })
	for _, info := range through {
		w.joinStock(p, info)
	}
	return p
}

func (w *world) joinStock(p *participant, through peer.AddrInfo) {
	w.ok(p.host.Connect(w.t.Context(), through))
	for p.stock().RoutingTable().Size() == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	if err := <-p.stock().ForceRefresh(); err != nil {
		w.t.Log("stock joined, but its refresh was incomplete:", err)
	}
}

func (w *world) ourPeer(mode node.Mode, through ...peer.AddrInfo) *participant {
	return w.participant(w.net.AverageSocket(), nil, func(h host.Host) (router, error) {
		n, err := node.New(w.t.Context(), node.Config{Host: h, Swarm: "ipfs", Mode: mode, Bootstrap: through})
		if err != nil {
			return nil, err
		}
		return n, n.Ready(w.t.Context())
	})
}

// openStock returns a stock server that has not joined, with a way into its values.
func (w *world) openStock(options ...stock.Option) *participant {
	data := dssync.MutexWrap(datastore.NewMapDatastore())
	p := w.participant(w.net.Socket(), []libp2p.Option{libp2p.ResourceManager(&network.NullResourceManager{})}, func(h host.Host) (router, error) {
		return stock.New(h, append(options, stock.Mode(stock.ModeServer), stock.Datastore(data))...)
	})
	p.values = records.NewValueStore(data, p.stock().Validator, 48*time.Hour)
	return p
}

// convergedStock returns n stock servers whose tables were filled directly.
// That gives the latencies of real joins in a fraction of the time.
func (w *world) convergedStock(n int, options ...stock.Option) []*participant {
	servers := make([]*participant, n)
	for i := range servers {
		servers[i] = w.openStock(append(options, stock.DisableAutoRefresh())...)
	}
	infos := make([]peer.AddrInfo, n)
	for i, s := range servers {
		infos[i] = s.info()
	}
	for _, s := range servers {
		for _, i := range w.random.Perm(n) {
			if servers[i] == s {
				continue
			}
			if added, _ := s.stock().RoutingTable().TryAddPeer(infos[i].ID, true, false); added {
				s.host.Peerstore().AddAddrs(infos[i].ID, infos[i].Addrs, peerstore.PermanentAddrTTL)
			}
		}
	}
	return servers
}

// closestLive returns the 20 live servers nearest to key.
func closestLive(servers []*participant, key string) []*participant {
	target := kbucket.PositionOf(key)
	live := slices.DeleteFunc(slices.Clone(servers), func(p *participant) bool { return p.dead })
	slices.SortFunc(live, func(a, b *participant) int { return target.Compare(&a.position, &b.position) })
	return live[:min(len(live), kbucket.K)]
}

func (w *world) content() cid.Cid {
	sum, err := multihash.Sum(fmt.Append(nil, w.random.Uint64()), multihash.SHA2_256, -1)
	w.ok(err)
	return cid.NewCidV1(cid.Raw, sum)
}

// ipnsRecord returns the routing key and the signed record of a name.
func (w *world) ipnsRecord(key crypto.PrivKey, sequence uint64) (string, []byte) {
	id, err := peer.IDFromPrivateKey(key)
	w.ok(err)
	record, err := ipns.NewRecord(key, path.FromCid(w.content()), sequence, time.Now().Add(48*time.Hour), time.Minute)
	w.ok(err)
	value, err := ipns.MarshalRecord(record)
	w.ok(err)
	return string(ipns.NameFromPeer(id).RoutingKey()), value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
