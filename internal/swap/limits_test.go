package swap_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/internal/swap"
	"github.com/ringkad/ringkad/testnet"
)

func TestASessionUsesEightProvidersAtOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		sim := testnet.NewSimnet(testnet.Link{})
		t.Cleanup(sim.Close)
		t.Cleanup(func() { time.Sleep(time.Minute) }) // boxo closes streams in the background
		start := func() (host.Host, *swap.Exchange) {
			h, err := libp2p.New(sim.Socket().HostOption(), libp2p.DisableMetrics())
			if err != nil {
				t.Fatal(err)
			}
			x := swap.Start(swap.Config{Host: h})
			t.Cleanup(func() {
				x.Close()
				_ = h.Close()
			})
			return h, x
		}
		fetcher, exchange := start()
		var providers []peer.AddrInfo
		for range 9 {
			h, _ := start()
			providers = append(providers, *host.InfoFromHost(h))
		}
		for _, offered := range []int{8, 9} {
			session := exchange.NewSession(func(_ context.Context, found func(peer.AddrInfo) bool) error {
				for _, info := range providers[:offered] {
					found(info)
				}
				return nil
			})
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := session.Next(ctx)
			if used, dialed := session.Providers(), len(fetcher.Network().Peers()); used != 8 || dialed != 8 || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("of %d providers it uses %d, and has dialed %d: %v", offered, used, dialed, err)
			}
			cancel()
			session.Close()
		}
	})
}
