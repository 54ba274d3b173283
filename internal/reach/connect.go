package reach

import (
	"context"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/protocol/holepunch"

	"github.com/ringkad/ringkad/internal/task"
)

const (
	dialTimeout = 15 * time.Second
	// punchWait spans the plain dial that libp2p tries first, 5 s, and a hole punch.
	punchWait = 10 * time.Second
	// libp2p takes up to punchingStarts to notice that it knows its public address.
	punchingStarts = 5 * time.Second
	lookEvery      = 20 * time.Millisecond
)

// Connect makes a connection to a peer, through a relay if need be, and then gives
// hole punching its time. If that fails, it returns the limited connection that is
// all there is.
func Connect(ctx context.Context, h host.Host, info peer.AddrInfo) (limited network.Conn, err error) {
	direct := func() bool { return h.Network().Connectedness(info.ID) == network.Connected }
	punching := func() bool { return slices.Contains(h.Mux().Protocols(), holepunch.Protocol) }
	wasPunching := punching()
	if limited, err = dial(ctx, h, info); limited == nil {
		return nil, err
	}
	// The other side tries only when a connection is new.
	if !wasPunching && await(ctx, punchingStarts, func() bool { return direct() || punching() }) && !direct() {
		_ = limited.Close()
		if limited, err = dial(ctx, h, info); limited == nil {
			return nil, err
		}
	}
	if await(ctx, punchWait-time.Since(limited.Stat().Opened), direct) {
		return nil, nil
	}
	return limited, ctx.Err()
}

// dial returns the connection only if it is limited.
func dial(ctx context.Context, h host.Host, info peer.AddrInfo) (network.Conn, error) {
	ctx, cancel := context.WithTimeout(network.WithAllowLimitedConn(ctx, "hole punching"), dialTimeout)
	defer cancel()
	if dialer, ok := h.Network().(*swarm.Swarm); ok {
		dialer.Backoff().Clear(info.ID) // it would hide a peer that has just restarted
	}
	if err := h.Connect(ctx, info); err != nil {
		return nil, err
	}
	conns := h.Network().ConnsToPeer(info.ID)
	if len(conns) == 0 {
		return nil, network.ErrNoConn
	} else if slices.ContainsFunc(conns, func(conn network.Conn) bool { return !conn.Stat().Limited }) {
		return nil, nil
	}
	return conns[len(conns)-1], nil
}

// await reports whether done came true in time.
func await(ctx context.Context, patience time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(patience); !done(); {
		if time.Now().After(deadline) || !task.Sleep(ctx, lookEvery) {
			return false
		}
	}
	return true
}
