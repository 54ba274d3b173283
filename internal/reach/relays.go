// Package reach has what a node's own host needs on a real network: relays and hole
// punching, neighbours on the LAN, and noticing sleep and changes of address.
package reach

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/host/autorelay"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"

	"github.com/ringkad/ringkad/kbucket"
)

const (
	// maxReservations is under the 96 connections to which the host trims.
	maxReservations = 64
	// libp2p would wait 3 minutes for 4 candidates, and shun one that refused for an
	// hour. A small swarm may have only one.
	candidates           = 4
	searchEvery, shunFor = 10 * time.Second, time.Minute
)

// Relays keeps places at two relays while AutoNAT finds the host unreachable, and
// can make the host a relay. One goroutine at a time may use it.
type Relays struct {
	host    host.Host
	finder  *autorelay.AutoRelay
	service *relay.Relay // nil while the host is no relay
}

// StartRelays looks for relays among the contacts that servers returns, which may
// wait until its context ends.
func StartRelays(h host.Host, servers func(context.Context) []*kbucket.Contact) (*Relays, error) {
	source := func(ctx context.Context, count int) <-chan peer.AddrInfo {
		offered, all := make(chan peer.AddrInfo, count), servers(ctx)
		defer close(offered)
		for _, i := range rand.Perm(len(all))[:min(count, len(all))] {
			offered <- all[i].AddrInfo()
		}
		return offered
	}
	finder, err := autorelay.NewAutoRelay(h, autorelay.WithPeerSource(source), autorelay.WithMaxCandidates(candidates),
		autorelay.WithMinCandidates(1), autorelay.WithBootDelay(0), autorelay.WithMinInterval(searchEvery), autorelay.WithBackoff(shunFor))
	if err != nil {
		return nil, err
	}
	finder.Start()
	return &Relays{host: h, finder: finder}, nil
}

// Offer starts or stops relaying for others. libp2p's own switch waits for AutoNAT,
// which says nothing to the only public peer of a swarm.
func (r *Relays) Offer(on bool) (err error) {
	if on && r.service == nil {
		limits := relay.DefaultResources()
		limits.MaxReservations = maxReservations
		r.service, err = relay.New(r.host, relay.WithResources(limits))
	} else if !on && r.service != nil {
		err, r.service = r.service.Close(), nil
	}
	return err
}

// Close stops both.
func (r *Relays) Close() error { return errors.Join(r.Offer(false), r.finder.Close()) }
