package delegated

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/ipfs/boxo/ipns"
	routing "github.com/ipfs/boxo/routing/http/server"
	"github.com/ipfs/boxo/routing/http/types"
	results "github.com/ipfs/boxo/routing/http/types/iter"
	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
)

// router answers boxo's handler from a node. The handler applies limits and filters.
type router struct{ node *node.Node }

// record leaves out the addresses that would mean nothing to the client.
func record(ctx context.Context, info peer.AddrInfo) *types.PeerRecord {
	scope, _ := ctx.Value(scopeKey{}).(protocol.Scope)
	r := &types.PeerRecord{Schema: types.SchemaPeer, ID: &info.ID}
	for _, addr := range scope.Contact(info.ID, info.Addrs).AddrInfo().Addrs {
		r.Addrs = append(r.Addrs, types.Multiaddr{Multiaddr: addr})
	}
	return r
}

// FindProviders waits for the first, so that a failure is not taken for an empty list.
func (r router) FindProviders(ctx context.Context, c cid.Cid, _ int) (results.ResultIter[types.Record], error) {
	var err error
	found := &pulled{}
	found.next, found.stop = iter.Pull(func(yield func(peer.AddrInfo) bool) {
		more := true
		err = r.node.FindProviders(ctx, c, func(info peer.AddrInfo) bool {
			more = more && yield(info)
			return more
		})
	})
	found.convert = func(info peer.AddrInfo) types.Record { return record(ctx, info) }
	if found.ahead = found.Next(); !found.ahead && err != nil {
		return nil, err
	}
	return found, nil
}

// pulled is a search as one of boxo's iterators.
type pulled struct {
	next    func() (peer.AddrInfo, bool)
	stop    func()
	convert func(peer.AddrInfo) types.Record
	current peer.AddrInfo
	ahead   bool // current has not been handed out
}

func (p *pulled) Next() (ok bool) {
	if ok, p.ahead = p.ahead, false; !ok {
		p.current, ok = p.next()
	}
	return ok
}

func (p *pulled) Val() results.Result[types.Record] {
	return results.Result[types.Record]{Val: p.convert(p.current)}
}

func (p *pulled) Close() error {
	p.stop()
	return nil
}

func peerRecords(ctx context.Context, infos ...peer.AddrInfo) results.ResultIter[*types.PeerRecord] {
	return results.ToResultIter(results.Map(results.FromSlice(infos), func(info peer.AddrInfo) *types.PeerRecord { return record(ctx, info) }))
}

func (r router) FindPeers(ctx context.Context, id peer.ID, _ int) (results.ResultIter[*types.PeerRecord], error) {
	info, err := r.node.FindPeer(ctx, id)
	return peerRecords(ctx, info), err
}

func (r router) GetClosestPeers(ctx context.Context, key cid.Cid) (results.ResultIter[*types.PeerRecord], error) {
	ids, err := r.node.GetClosestPeers(ctx, string(key.Hash()))
	infos := make([]peer.AddrInfo, len(ids))
	for i, id := range ids {
		infos[i] = r.node.Host().Peerstore().PeerInfo(id)
	}
	return peerRecords(ctx, infos...), err
}

func (r router) GetIPNS(ctx context.Context, name ipns.Name) (*ipns.Record, error) {
	signed, err := r.node.GetValue(ctx, string(name.RoutingKey()))
	if err != nil {
		return nil, err
	}
	return ipns.UnmarshalRecord(signed)
}

func (r router) PutIPNS(ctx context.Context, name ipns.Name, record *ipns.Record) error {
	signed, err := ipns.MarshalRecord(record)
	if err != nil {
		return err
	}
	return r.node.PutValue(ctx, string(name.RoutingKey()), signed)
}

//nolint:staticcheck // the interface still asks for it
func (router) ProvideBitswap(context.Context, *routing.BitswapWriteProvideRequest) (time.Duration, error) {
	return 0, errors.New("in a DHT nobody can announce for another peer")
}
