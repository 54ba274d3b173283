package swap

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
)

// ErrRelayLimit means that only a relay led to a provider, and that the relay ended
// the connection. A session does not go round the limit by dialing again.
var ErrRelayLimit = errors.New("hole punching failed, and the fetch is past its relay's limit")

func limitOf(conn network.Conn) error {
	extra := conn.Stat().Extra
	bytes, _ := extra[client.StatLimitData].(uint64) // zero if the relay named none
	duration, _ := extra[client.StatLimitDuration].(time.Duration)
	return fmt.Errorf("%w of %s or %v; forward a port to either peer, or share it from a public one", ErrRelayLimit, humanize.IBytes(bytes), duration)
}

// whileRelayed returns a context that ends with a limited connection, unless a
// direct one has come by then.
func (x *Exchange) whileRelayed(ctx context.Context, limited network.Conn) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	closed := func(n network.Network, conn network.Conn) {
		if conn == limited && n.Connectedness(conn.RemotePeer()) != network.Connected {
			cancel(limitOf(conn))
		}
	}
	n, watcher := x.host.Network(), &network.NotifyBundle{DisconnectedF: closed}
	if n.Notify(watcher); limited.IsClosed() {
		closed(n, limited)
	}
	return ctx, func() {
		n.StopNotify(watcher)
		cancel(nil)
	}
}

// forgetRelayed drops the wants of a peer that only a relay led to. boxo reports no
// end of a limited connection.
func (x *Exchange) forgetRelayed(n network.Network, conn network.Conn) {
	if conn.Stat().Limited && n.Connectedness(conn.RemotePeer()) == network.NotConnected {
		x.server.disconnected(conn.RemotePeer())
	}
}

// hangUp closes the limited connections that we dialed to a peer, so that the next
// fetch has a relay's whole allowance, and another try at a hole.
func hangUp(conns []network.Conn) {
	for _, conn := range conns {
		if stat := conn.Stat(); stat.Limited && stat.Direction == network.DirOutbound {
			_ = conn.Close()
		}
	}
}
