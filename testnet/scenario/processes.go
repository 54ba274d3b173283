package scenario

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
	"github.com/ringkad/ringkad/testnet/history"
)

// processes is real peers on loopback, reached through their APIs.
type processes struct {
	testnet.Processes
	publisher   publisher
	connections *http.Transport
}

func (p *processes) client(i int) api.Client {
	return api.Client{Dir: p.DataDir(i), Reuse: p.connections}
}

func (p *processes) up(ctx context.Context, peers int) error { return p.Up(ctx, peers) }

func (p *processes) down(ctx context.Context) (testnet.Peers, error) {
	p.connections.CloseIdleConnections()
	healed := p.SetFaults(ctx, testnet.Faults{})
	hung, err := p.Stop(ctx, p.Numbers()...)
	return hung, errors.Join(healed, err)
}

func (p *processes) socket() *testnet.Socket { return testnet.Loopback() }

func (p *processes) address(ctx context.Context, i int) (peer.AddrInfo, error) {
	status, err := p.client(i).Status(ctx)
	if err != nil {
		return peer.AddrInfo{}, err
	} else if len(status.Addrs) == 0 {
		return peer.AddrInfo{}, errors.New("it has no address")
	}
	info, err := peer.AddrInfoFromString(status.Addrs[0])
	if err != nil {
		return peer.AddrInfo{}, err
	}
	return *info, nil
}

func (p *processes) ring(ctx context.Context, i int) (node.Ring, error) {
	r, err := p.client(i).Ring(ctx)
	coordinator, _ := peer.Decode(r.Coordinator) // empty while there is none
	return node.Ring{Prefix: r.Prefix, Members: r.Members, Coordinator: coordinator, Term: r.Term}, err
}

func (p *processes) trace(ctx context.Context, i int, key string) (node.Trace, error) {
	return p.client(i).Trace(ctx, api.Params{Key: key, By: p.publisher.id})
}

func (p *processes) do(ctx context.Context, i int, r request) (a answer, err error) {
	var receipt api.Receipt
	switch write := (api.Params{Key: r.key, TTL: r.ttl, Signer: p.publisher.key}); r.verb {
	case history.Get:
		entry, err := p.client(i).Get(ctx, api.Params{Key: r.key, By: p.publisher.id})
		return answer{entry.Value(), entry.Sequence, entry.Stale}, err
	case history.Del:
		receipt, err = p.client(i).Delete(ctx, write)
	default:
		receipt, err = p.client(i).Put(ctx, write, r.value)
	}
	if err != nil && !errors.As(err, new(*api.Error)) {
		err = fmt.Errorf("%w: %w", errNoReply, err)
	}
	return answer{sequence: receipt.Sequence}, err
}

func (p *processes) usage(ctx context.Context, i int) map[Resource]int64 {
	r, _ := p.client(i).Resources(ctx) // a failure leaves zeros
	usage := map[Resource]int64{Memory: r.Resident, Goroutines: r.Goroutines, Descriptors: r.Descriptors, Disk: p.DiskUse(i)}
	maps.DeleteFunc(usage, func(_ Resource, amount int64) bool { return amount == 0 })
	return usage
}
