//go:build speed

package compare

import (
	"time"

	"github.com/libp2p/go-libp2p"
	stock "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p-kad-dht/fullrt"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/node"
)

// joiner returns a client that has joined a swarm.
type joiner func(*swarm) *participant

func plainStock(s *swarm) *participant { return s.stockPeer(stock.ModeClient, s.anyLive().info()) }

func impatientStock(s *swarm) *participant {
	options := []libp2p.Option{libp2p.WithDialTimeout(500 * time.Millisecond)}
	p := s.participant(s.net.AverageSocket(), options, func(h host.Host) (router, error) { return stock.New(h, stock.Mode(stock.ModeClient)) })
	s.joinStock(p, s.anyLive().info())
	return p
}

// crawlingStock is stock's fullrt client, which needs the resource limits lifted.
func crawlingStock(s *swarm) *participant {
	return s.participant(s.net.AverageSocket(), []libp2p.Option{libp2p.ResourceManager(&network.NullResourceManager{})}, func(h host.Host) (router, error) {
		client, err := fullrt.NewFullRT(h, stock.DefaultPrefix, fullrt.DHTOption(stock.BootstrapPeers(s.anyLive().info()), stock.BucketSize(20)))
		for err == nil && !client.Ready() {
			time.Sleep(10 * time.Millisecond)
		}
		return client, err
	})
}

// guest is ringkad on a host with libp2p's defaults, like stock.
func guest(s *swarm) *participant { return s.ourPeer(node.Client, s.anyLive().info()) }

// ownHost is ringkad on its own host, which has datagrams.
func ownHost(wholeSwarm bool) joiner {
	return func(s *swarm) *participant {
		socket := s.net.AverageSocket()
		n, err := node.New(s.t.Context(), node.Config{
			Swarm: "ipfs", Mode: node.Client, Identity: s.key(), Listen: socket.Listen(), ListenUDP: socket.ListenUDP,
			Bootstrap: []peer.AddrInfo{s.anyLive().info()}, WholeSwarm: wholeSwarm,
		})
		s.ok(err)
		s.t.Cleanup(func() { _ = n.Close() })
		s.ok(n.Ready(s.t.Context()))
		return &participant{router: n, host: n.Host(), socket: socket}
	}
}
