// Package swap moves blocks by Bitswap. The wire and the server are boxo's. The
// client is our own, since boxo's cannot say which provider was slow, dead or
// lying, and tells every connected peer what it wants.
package swap

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/ipfs/boxo/bitswap/message"
	bsnetwork "github.com/ipfs/boxo/bitswap/network"
	"github.com/ipfs/boxo/bitswap/network/bsnet"
	blocks "github.com/ipfs/go-block-format"
	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
)

// lateBlocks is how many blocks may still come after they are no longer wanted,
// without passing for lies.
const lateBlocks = 8 * maxOwed

// Config wires an exchange to its node.
type Config struct {
	Host     host.Host
	Blocks   Blocks
	FindPeer func(context.Context, peer.ID) (peer.AddrInfo, error)
	// Upload and Download cap the bytes a second, over all peers. Zero is no cap.
	Upload, Download int64
}

// Exchange serves blocks, and fetches them for its sessions. It is safe for
// concurrent use.
type Exchange struct {
	config  Config
	host    *meteredHost
	network bsnetwork.BitSwapNetwork
	server  lazyServer
	watcher network.NotifyBundle

	mu      sync.Mutex
	wanted  map[cid.Cid][]*Session
	late    *simplelru.LRU[cid.Cid, struct{}]
	sources map[peer.ID]*users
}

// users are the sessions that fetch from one peer.
type users struct {
	sessions []*Session
	received atomic.Int64
}

// Start has the host speak Bitswap until Close.
func Start(config Config) *Exchange {
	x := &Exchange{config: config, wanted: map[cid.Cid][]*Session{}, sources: map[peer.ID]*users{}}
	x.late, _ = simplelru.NewLRU[cid.Cid, struct{}](lateBlocks, nil) // fails only for a size below 1
	x.host = newMeteredHost(config, x.count)
	x.network = bsnet.NewFromIpfsHost(x.host)
	x.server.network, x.server.config = x.network, config
	x.network.Start(receiver{x})
	x.watcher.DisconnectedF = x.forgetRelayed
	x.host.Network().Notify(&x.watcher)
	return x
}

// Close ends all transfers. Every session must be closed first.
func (x *Exchange) Close() {
	x.host.Network().StopNotify(&x.watcher)
	x.host.close()
	x.server.close()
	x.network.Stop()
}

func without(sessions []*Session, s *Session) []*Session {
	if i := slices.Index(sessions, s); i >= 0 {
		return slices.Delete(sessions, i, i+1)
	}
	return sessions
}

func (x *Exchange) want(s *Session, c cid.Cid) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.wanted[c] = append(without(x.wanted[c], s), s)
}

func (x *Exchange) unwant(s *Session, c cid.Cid) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.wanted[c] = without(x.wanted[c], s); len(x.wanted[c]) == 0 {
		delete(x.wanted, c)
		x.late.Add(c, struct{}{})
	}
}

// join has a peer's messages reach s, and its connection kept, until leave.
func (x *Exchange) join(s *Session, id peer.ID) (received *atomic.Int64, leave func()) {
	const tag = "ringkad/fetch"
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.sources[id] == nil {
		x.sources[id] = &users{}
		x.host.ConnManager().Protect(id, tag)
	}
	u := x.sources[id]
	u.sessions = append(u.sessions, s)
	return &u.received, func() {
		var unused []network.Conn
		x.mu.Lock()
		if u.sessions = without(u.sessions, s); len(u.sessions) == 0 {
			delete(x.sources, id)
			x.host.ConnManager().Unprotect(id, tag)
			unused = x.host.Network().ConnsToPeer(id)
		}
		x.mu.Unlock()
		hangUp(unused)
	}
}

func (x *Exchange) count(from peer.ID, bytes int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if u := x.sources[from]; u != nil {
		u.received.Add(int64(bytes))
	}
}

// receiver is the exchange as boxo's network sees it.
type receiver struct{ *Exchange }

func (receiver) ReceiveError(error)            {}
func (receiver) PeerConnected(peer.ID)         {}
func (r receiver) PeerDisconnected(id peer.ID) { r.server.disconnected(id) }

// ReceiveMessage gets blocks whose CIDs boxo has worked out from their bytes. So
// one that was tampered with has a CID that nobody wants.
func (r receiver) ReceiveMessage(ctx context.Context, from peer.ID, m message.BitSwapMessage) {
	r.server.receive(ctx, from, m)
	good, wrong := map[*Session][]blocks.Block{}, false
	var sessions []*Session
	r.mu.Lock()
	if u := r.sources[from]; u != nil {
		sessions = slices.Clone(u.sessions)
	}
	for _, block := range m.Blocks() {
		wanting := r.wanted[block.Cid()]
		wrong = wrong || len(wanting) == 0 && !r.late.Contains(block.Cid())
		for _, s := range wanting {
			good[s] = append(good[s], block)
		}
	}
	r.mu.Unlock()
	lacking := m.DontHaves()
	for _, s := range sessions {
		if len(good[s])+len(lacking) > 0 || wrong {
			s.received(from, good[s], lacking, wrong)
		}
	}
}
