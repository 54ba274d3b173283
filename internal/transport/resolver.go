package transport

import (
	"context"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	ma "github.com/multiformats/go-multiaddr"
	madns "github.com/multiformats/go-multiaddr-dns"

	"github.com/ringkad/ringkad/protocol"
)

// resolver lets a name lead to a private address only if the user gave it. Anyone
// can point a name of their own at our loopback.
type resolver struct {
	dns     swarm.ResolverFromMaDNS
	trusted []ma.Multiaddr
}

// newResolver uses the system's DNS if dns is nil.
func newResolver(dns madns.BasicResolver, trusted []ma.Multiaddr) (resolver, error) {
	var options []madns.Option
	if dns != nil {
		options = append(options, madns.WithDefaultResolver(dns))
	}
	inner, err := madns.NewResolver(options...)
	return resolver{swarm.ResolverFromMaDNS{Resolver: inner}, trusted}, err
}

func (r resolver) ResolveDNSAddr(ctx context.Context, id peer.ID, addr ma.Multiaddr, depth, limit int) ([]ma.Multiaddr, error) {
	listed, err := r.dns.ResolveDNSAddr(ctx, id, addr, depth, limit)
	if !ma.Contains(r.trusted, addr) {
		return protocol.Public.Filter(listed), err
	}
	// The names in the list are resolved here, while it is known whose they are.
	var found []ma.Multiaddr
	for _, entry := range listed {
		addrs, _ := r.dns.ResolveDNSComponent(ctx, entry, limit-len(found)) // the others may do
		found = append(found, addrs...)
	}
	return found, err
}

func (r resolver) ResolveDNSComponent(ctx context.Context, addr ma.Multiaddr, limit int) ([]ma.Multiaddr, error) {
	found, err := r.dns.ResolveDNSComponent(ctx, addr, limit)
	if !ma.Contains(r.trusted, addr) {
		found = protocol.Public.Filter(found)
	}
	return found, err
}
