package reach

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/discovery/mdns"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// maxSightings bounds those that wait. Any more are dropped.
	maxSightings = 64
	callsAtOnce  = 4
	// mDNS names each peer once, so it starts afresh for those that a call missed.
	browseAgain = 10 * time.Minute
)

// Neighbours announces a host on its LAN by mDNS, and connects it to the peers
// there. Identify then tells which are of its swarm. It is safe for concurrent use.
type Neighbours struct {
	host  host.Host
	tasks *task.Group
	moved task.Signal
	seen  sightings
}

type sightings chan peer.AddrInfo

func (s sightings) HandlePeerFound(info peer.AddrInfo) {
	select {
	case s <- peer.AddrInfo{ID: info.ID, Addrs: protocol.LAN.Filter(info.Addrs)}:
	default:
	}
}

// FindNeighbours goes on until Close.
func FindNeighbours(h host.Host, log *slog.Logger) (*Neighbours, error) {
	n := &Neighbours{host: h, tasks: task.NewGroup(), moved: task.NewSignal(), seen: make(sightings, maxSightings)}
	service, err := n.browse()
	if err != nil {
		return nil, err
	}
	n.tasks.Go(func(ctx context.Context) {
		defer func() { _ = service.Close() }()
		for n.moved.Wait(ctx, browseAgain) {
			_ = service.Close()
			var err error
			if service, err = n.browse(); err != nil {
				log.Warn("cannot look for neighbours, and will try again", "error", err)
			}
		}
	})
	for range callsAtOnce {
		n.tasks.Go(n.call)
	}
	return n, nil
}

// browse returns a service that can be closed even if it failed.
func (n *Neighbours) browse() (mdns.Service, error) {
	service := mdns.NewMdnsService(n.host, mdns.ServiceName, n.seen)
	if err := service.Start(); err != nil {
		return service, fmt.Errorf("mDNS needs a network interface with multicast: %w", err)
	}
	return service, nil
}

func (n *Neighbours) call(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case info := <-n.seen:
			_, _ = dial(ctx, n.host, info) // it may have gone, or share no transport with us
		}
	}
}

// Moved announces the host again, at its present addresses.
func (n *Neighbours) Moved() { n.moved.Raise() }

// Close withdraws the announcement.
func (n *Neighbours) Close() { n.tasks.Close() }
