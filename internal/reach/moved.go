package reach

import (
	"context"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/p2p/transport/quicreuse"
	"github.com/quic-go/quic-go"

	"github.com/ringkad/ringkad/internal/task"
)

// movedEvery is how often QUIC's keep-alives would show a move.
const movedEvery = 15 * time.Second

// DropMoved closes the connections whose far end has changed its address, as when a
// home router gets a new one, until ctx ends. QUIC follows such a move and libp2p does
// not, so the peer would be told its old address, and dialed back there, for good.
func DropMoved(ctx context.Context, n network.Network) {
	for task.Sleep(ctx, movedEvery) {
		for _, conn := range n.Conns() {
			if moved(conn) {
				_ = conn.Close()
			}
		}
	}
}

func moved(conn network.Conn) bool {
	var session *quic.Conn
	if !conn.As(&session) {
		return false
	}
	now, err := quicreuse.ToQuicMultiaddr(session.RemoteAddr(), quic.Version1)
	return err == nil && !now.Equal(conn.RemoteMultiaddr())
}
