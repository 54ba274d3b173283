package swap

import (
	"context"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"golang.org/x/time/rate"

	"github.com/ringkad/ringkad/internal/task"
)

const (
	// MinRate is the lowest cap, in bytes a second. Under it a block would take so
	// long that its receiver gave up.
	MinRate = 32 << 10
	// Under a cap bytes move in slices, of which there are at least so many a second.
	slicesPerSecond, maxSlice = 16, 256 << 10
	// sliceTimeout stands in for boxo's deadlines, which know nothing of a cap.
	sliceTimeout = 30 * time.Second
)

// meteredHost counts and caps the bytes of the streams that Bitswap has on a host,
// and ends them when it closes.
type meteredHost struct {
	host.Host
	up, down  *rate.Limiter // nil is no cap
	count     func(from peer.ID, bytes int)
	tasks     *task.Group
	protocols []protocol.ID
}

func newMeteredHost(config Config, count func(peer.ID, int)) *meteredHost {
	return &meteredHost{Host: config.Host, up: newLimiter(config.Upload), down: newLimiter(config.Download), count: count, tasks: task.NewGroup()}
}

// newLimiter returns nil for no cap.
func newLimiter(bytes int64) *rate.Limiter {
	if bytes == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(bytes), int(min(bytes/slicesPerSecond, maxSlice)))
}

func (h *meteredHost) close() {
	for _, id := range h.protocols {
		h.RemoveStreamHandler(id)
	}
	h.tasks.Close()
}

func (h *meteredHost) SetStreamHandler(id protocol.ID, handle network.StreamHandler) {
	h.protocols = append(h.protocols, id)
	h.Host.SetStreamHandler(id, func(s network.Stream) {
		if !h.tasks.Enter() {
			_ = s.Reset()
			return
		}
		defer h.tasks.Leave()
		defer context.AfterFunc(h.tasks.Context(), func() { _ = s.Reset() })()
		handle(meteredStream{s, h})
	})
}

// Connect is how boxo redials. A new relayed connection would go round the limit.
func (h *meteredHost) Connect(ctx context.Context, info peer.AddrInfo) error {
	if h.Network().Connectedness(info.ID) == network.Limited {
		return nil
	}
	return h.Host.Connect(network.WithForceDirectDial(ctx, "bitswap"), info)
}

// NewStream takes the best connection that there is, even a limited one.
func (h *meteredHost) NewStream(ctx context.Context, id peer.ID, protocols ...protocol.ID) (network.Stream, error) {
	s, err := h.Host.NewStream(network.WithNoDial(network.WithAllowLimitedConn(ctx, "bitswap"), "bitswap"), id, protocols...)
	if err != nil {
		return nil, err
	}
	return meteredStream{s, h}, nil
}

type meteredStream struct {
	network.Stream
	host *meteredHost
}

func (s meteredStream) Read(b []byte) (int, error) {
	limit := s.host.down
	if limit != nil {
		b = b[:min(len(b), limit.Burst())]
	}
	n, err := s.Stream.Read(b)
	s.host.count(s.Conn().RemotePeer(), n)
	if limit != nil && err == nil {
		err = limit.WaitN(s.host.tasks.Context(), n)
	}
	return n, err
}

func (s meteredStream) Write(b []byte) (written int, err error) {
	closed, limit := s.host.tasks.Context(), s.host.up
	defer context.AfterFunc(closed, func() { _ = s.Reset() })()
	if limit == nil {
		return s.Stream.Write(b)
	}
	for n := 0; written < len(b) && err == nil; written += n {
		slice := b[written:min(len(b), written+limit.Burst())]
		if n, err = 0, limit.WaitN(closed, len(slice)); err == nil {
			_ = s.SetWriteDeadline(time.Now().Add(sliceTimeout))
			n, err = s.Stream.Write(slice)
		}
	}
	return written, err
}
