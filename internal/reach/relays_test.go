package reach_test

import (
	"context"
	"testing"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/internal/reach"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/testnet"
)

func TestARelayHas64Places(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		sim := testnet.NewSimnet(testnet.Link{})
		t.Cleanup(sim.Close)
		start := func() host.Host {
			h, err := libp2p.New(sim.Socket().HostOption(), libp2p.DisableMetrics())
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = h.Close() })
			return h
		}
		server := start()
		relays, err := reach.StartRelays(server, func(context.Context) []*kbucket.Contact { return nil })
		if err != nil || relays.Offer(true) != nil {
			t.Fatal("the relay did not start", err)
		}
		defer relays.Close()
		for i := range 65 {
			if _, err := client.Reserve(t.Context(), start(), *host.InfoFromHost(server)); (err == nil) != (i < 64) {
				t.Fatalf("peer %d: %v", i, err)
			}
		}
	})
}
