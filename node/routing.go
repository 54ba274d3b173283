package node

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/core/routing"

	"github.com/ringkad/ringkad/internal/kad"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

var _ routing.Routing = (*Node)(nil)

// Bootstrap asks the node to refresh its tables, and does not wait. A node
// joins and refreshes by itself, so calling it is never necessary.
func (n *Node) Bootstrap(context.Context) error {
	n.member.Rejoin()
	return nil
}

// Table returns the members of the routing table, nearest to the node first.
func (n *Node) Table() []peer.ID {
	members := []peer.ID{}
	for _, c := range n.dht.Peers.Members() {
		members = append(members, c.ID())
	}
	return members
}

// GetClosestPeers returns the 20 live peers closest to key, other than this
// one, nearest first. The host can then dial them by id.
func (n *Node) GetClosestPeers(ctx context.Context, key string) ([]peer.ID, error) {
	if key == "" || len(key) > MaxKey {
		return nil, invalid(protocol.CheckKey(key, ""))
	}
	contacts, err := n.dht.Closest(ctx, key)
	var ids []peer.ID
	for _, c := range contacts {
		ids = append(ids, n.introduce(c).ID)
	}
	return ids, err
}

// introduce lets the host dial c by its id for a while.
func (n *Node) introduce(c *kbucket.Contact) peer.AddrInfo {
	info := c.AddrInfo()
	if info.ID != n.ID() {
		n.host.Peerstore().AddAddrs(info.ID, info.Addrs, peerstore.TempAddrTTL)
	}
	return info
}

// FindPeer returns the addresses of a peer, client or server, or ErrNotFound.
func (n *Node) FindPeer(ctx context.Context, id peer.ID) (peer.AddrInfo, error) {
	if err := id.Validate(); err != nil {
		return peer.AddrInfo{}, invalid(err)
	}
	c, err := n.dht.FindPeer(ctx, id)
	if err != nil {
		return peer.AddrInfo{}, err
	}
	return n.introduce(c), nil
}

func providerKey(c cid.Cid) (string, error) {
	if !c.Defined() {
		return "", invalid(errors.New("the CID is undefined"))
	}
	if size := len(c.Hash()); size > protocol.MaxProviderKey {
		return "", invalid(fmt.Errorf("the CID's multihash is %d bytes, over the limit of %d", size, protocol.MaxProviderKey))
	}
	return string(c.Hash()), nil
}

// Provide is Announce without its count. If announce is false, the node only
// names itself to those who happen to ask it, for 48 hours.
func (n *Node) Provide(ctx context.Context, c cid.Cid, announce bool) error {
	if announce {
		_, err := n.Announce(ctx, c)
		return err
	}
	key, err := providerKey(c)
	if err != nil {
		return err
	}
	return n.dht.ProvideLocally(key)
}

// Announce tells the 20 servers closest to c that this node provides it, and
// returns how many confirmed; none is ErrNotStored. The node repeats that,
// across restarts, until Unprovide. Behind a NAT it first waits up to 30 seconds
// for a relay.
func (n *Node) Announce(ctx context.Context, c cid.Cid) (copies int, err error) {
	key, err := providerKey(c)
	if err != nil {
		return 0, err
	}
	a := n.provide(ctx, key)[0]
	return a.Copies, a.Err
}

func (n *Node) provide(ctx context.Context, keys ...string) []kad.Announced {
	if err := n.member.Addressed(ctx); err != nil {
		return slices.Repeat([]kad.Announced{{Err: err}}, len(keys))
	}
	return n.dht.Provide(ctx, keys...)
}

// Unprovide stops announcing c, or returns ErrNotFound if it was not. Others
// keep the last announcement for up to 48 hours.
func (n *Node) Unprovide(ctx context.Context, c cid.Cid) error {
	key, err := providerKey(c)
	if err != nil {
		return err
	}
	was, err := n.dht.Unprovide(ctx, key)
	if err == nil && !was {
		return ErrNotFound
	}
	return err
}

// FindProviders calls found with providers of c as they turn up, until it
// returns false. Unlike FindProvidersAsync, it tells ErrNotFound from a failure.
// A provider that came without addresses comes again if they turn up.
func (n *Node) FindProviders(ctx context.Context, c cid.Cid, found func(peer.AddrInfo) bool) error {
	key, err := providerKey(c)
	if err != nil {
		return err
	}
	return n.dht.FindProviders(ctx, key, func(c *kbucket.Contact) bool { return found(n.introduce(c)) })
}

// FindProvidersAsync streams up to count providers of c, or all for a count of zero.
func (n *Node) FindProvidersAsync(ctx context.Context, c cid.Cid, count int) <-chan peer.AddrInfo {
	return stream(ctx, n, func(ctx context.Context, send func(peer.AddrInfo)) {
		sent := map[peer.ID]bool{}
		// The interface has no place for an error.
		_ = n.FindProviders(ctx, c, func(info peer.AddrInfo) bool {
			send(info)
			sent[info.ID] = true
			return count <= 0 || len(sent) < count
		})
	})
}

// PutValue stores a record of a known namespace, such as /ipns/ or /pk/, on the
// 20 closest servers. It returns ErrNotStored if none confirmed.
func (n *Node) PutValue(ctx context.Context, key string, value []byte, opts ...routing.Option) error {
	var o routing.Options
	r := protocol.Record{Key: key, Value: value}
	if err := errors.Join(o.Apply(opts...), n.dht.CheckRecord(r)); err != nil {
		return invalid(err)
	}
	return n.dht.PutValue(ctx, r, o.Offline)
}

// GetValue returns the best valid record under key, or ErrNotFound.
func (n *Node) GetValue(ctx context.Context, key string, opts ...routing.Option) (best []byte, err error) {
	offline, err := n.checkSearch(key, opts)
	if err == nil {
		err = n.dht.SearchValue(ctx, key, offline, func(value []byte) { best = value })
	}
	return best, err
}

// SearchValue streams ever better valid records under key.
func (n *Node) SearchValue(ctx context.Context, key string, opts ...routing.Option) (<-chan []byte, error) {
	offline, err := n.checkSearch(key, opts)
	if err != nil {
		return nil, err
	}
	return stream(ctx, n, func(ctx context.Context, send func([]byte)) {
		_ = n.dht.SearchValue(ctx, key, offline, send) // a miss closes the channel empty
	}), nil
}

func (n *Node) checkSearch(key string, opts []routing.Option) (offline bool, err error) {
	var o routing.Options
	err = errors.Join(o.Apply(opts...), n.dht.CheckRecordKey(key))
	return o.Offline, invalid(err)
}

// stream runs a search into a channel, which closes when the search, ctx or
// the node ends.
func stream[T any](ctx context.Context, n *Node, search func(ctx context.Context, send func(T))) <-chan T {
	results := make(chan T)
	if !n.searches.Go(func(context.Context) {
		defer close(results)
		ctx, cancel := n.searches.Within(ctx)
		defer cancel()
		search(ctx, func(result T) {
			select {
			case results <- result:
			case <-ctx.Done():
			}
		})
	}) {
		close(results)
	}
	return results
}
