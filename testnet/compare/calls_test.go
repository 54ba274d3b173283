//go:build speed

package compare

import (
	"bytes"
	"context"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
)

// call is one measured operation. Prepare sets up fresh input, and returns the
// call to time, and a check of its outcome that runs 6 s later. The check gives
// the share that was found or reached, from 0 to 1.
type call struct {
	name    string
	full    bool // it must reach all of the 20 closest
	prepare func(s *swarm, client *participant) (run func(context.Context), check func() float64)
}

func calls() []call {
	return []call{
		{"GetClosestPeers", true, prepareClosest}, {"Provide", true, prepareProvide},
		{"PutValue", true, preparePut}, {"GetValue", true, prepareGet},
		{"FirstProvider", false, prepareFirstProvider}, {"FindPeer", false, prepareFindPeer},
	}
}

func (s *swarm) share(key string, has func(*participant) bool) float64 {
	closest, n := closestLive(s.servers, key), 0
	for _, p := range closest {
		if has(p) {
			n++
		}
	}
	return float64(n) / float64(len(closest))
}

func whole(found bool) float64 {
	if found {
		return 1
	}
	return 0
}

func prepareClosest(s *swarm, client *participant) (func(context.Context), func() float64) {
	key := string(s.content().Hash())
	var found []peer.ID
	return func(ctx context.Context) { found, _ = client.GetClosestPeers(ctx, key) },
		func() float64 {
			return s.share(key, func(p *participant) bool { return slices.Contains(found, p.host.ID()) })
		}
}

func prepareProvide(s *swarm, client *participant) (func(context.Context), func() float64) {
	c := s.content()
	var err error
	return func(ctx context.Context) { err = client.Provide(ctx, c, true) },
		func() float64 {
			return whole(err == nil) * s.share(string(c.Hash()), func(p *participant) bool { return s.lists(p, c, client.host.ID()) })
		}
}

func preparePut(s *swarm, client *participant) (func(context.Context), func() float64) {
	key, value := s.ipnsRecord(s.key(), 1)
	var err error
	return func(ctx context.Context) { err = client.PutValue(ctx, key, value) },
		func() float64 {
			return whole(err == nil) * s.share(key, func(p *participant) bool { return bytes.Equal(s.held(p, key), value) })
		}
}

func prepareGet(s *swarm, client *participant) (func(context.Context), func() float64) {
	key, value := s.ipnsRecord(s.key(), 1)
	for _, p := range closestLive(s.servers, key) {
		s.plantValue(p, key, value)
	}
	var found []byte
	return func(ctx context.Context) { found, _ = client.GetValue(ctx, key) },
		func() float64 { return whole(bytes.Equal(found, value)) }
}

func prepareFirstProvider(s *swarm, client *participant) (func(context.Context), func() float64) {
	c, provider := s.content(), s.anyLive().info()
	for _, p := range closestLive(s.servers, string(c.Hash())) {
		s.plantProvider(p, c, provider)
	}
	var found peer.AddrInfo
	return func(ctx context.Context) { found = <-client.FindProvidersAsync(ctx, c, 1) },
		func() float64 { return whole(found.ID == provider.ID) }
}

func prepareFindPeer(s *swarm, client *participant) (func(context.Context), func() float64) {
	sought := s.anyLive().info()
	var found peer.AddrInfo
	return func(ctx context.Context) { found, _ = client.FindPeer(ctx, sought.ID) },
		func() float64 {
			return whole(found.ID == sought.ID && slices.ContainsFunc(found.Addrs, sought.Addrs[0].Equal))
		}
}
