package transport

import (
	"bufio"
	"context"
	"errors"
	"io"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	p2p "github.com/libp2p/go-libp2p/core/protocol"

	"github.com/ringkad/ringkad/internal/fair"
	"github.com/ringkad/ringkad/protocol"
)

// inboundIdle is how long the specification lets a client leave a stream idle.
const inboundIdle = time.Minute

// Handler answers the body of one frame, from a stream or a datagram. A nil reply
// sends nothing, and an error reaches the sender as ErrRefused, unless it is ErrBusy.
type Handler func(from Remote, body []byte) (reply Message, err error)

// Serve answers a service until StopServing. Identify then lists its protocol,
// which is what makes this host a server to others.
func (n *Network) Serve(service Service, handle Handler) {
	ctx, cancel := context.WithCancel(n.tasks.Context())
	id := n.protocols[service]
	n.mu.Lock()
	n.serving[id] = cancel
	n.mu.Unlock()
	handle = n.meter.counted(handle)
	n.handlers[service].Store(&handle)
	n.host.SetStreamHandler(id, func(s network.Stream) {
		if !n.tasks.Enter() {
			_ = s.Reset()
			return
		}
		defer n.tasks.Leave()
		defer context.AfterFunc(ctx, func() { _ = s.Reset() })()
		switch err := n.serveStream(ctx, s, service, handle); {
		case errors.Is(err, io.EOF):
			_ = s.Close()
		case errors.Is(err, ErrBusy):
			_ = s.ResetWithError(network.StreamRateLimited)
		default:
			_ = s.Reset()
		}
	})
}

// StopServing withdraws every protocol, and resets their inbound streams.
func (n *Network) StopServing() {
	n.mu.Lock()
	serving := n.serving
	n.serving = map[p2p.ID]context.CancelFunc{}
	n.mu.Unlock()
	for i := range n.handlers {
		n.handlers[i].Store(nil)
	}
	for id, cancel := range serving {
		n.host.RemoveStreamHandler(id)
		cancel()
	}
}

func (n *Network) serveStream(ctx context.Context, s network.Stream, service Service, handle Handler) error {
	from := n.RemoteOf(s.Conn())
	party := from.Party()
	from.evicts = service == Kad
	if !n.load.streams[service].Take(party, 1) {
		return ErrBusy
	}
	defer n.load.streams[service].Return(party, 1)
	reader := bufio.NewReaderSize(s, readBuffer)
	for {
		_ = s.SetReadDeadline(time.Now().Add(inboundIdle))
		size, err := startFrame(s, reader, protocol.MaxRequest)
		if err != nil {
			return err
		}
		var frame []byte
		// The body waits in the sender's flow control until there is room for it.
		if err := holding(ctx, n.load.requests, party, size, min(sendingTime(size), lengthyWait), func() error {
			body, err := protocol.ReadBody(reader, size)
			if err != nil {
				return err
			}
			reply, err := handle(from, body)
			if err == nil && reply != nil {
				frame = reply.Frame(from.Scope)
			}
			return err
		}); err != nil {
			return err
		} else if frame == nil {
			continue
		}
		// A reply that waited for room would take it all the same.
		if err := holding(ctx, n.load.replies, party, len(frame), 0, func() error {
			_, err := s.Write(frame)
			return err
		}); err != nil {
			return err
		}
	}
}

// holding runs f while a party holds the bytes of a frame.
func holding(ctx context.Context, pool *fair.Pool, party fair.Party, size int, patience time.Duration, f func() error) error {
	if size > freeFrame {
		if !pool.Await(ctx, party, size, patience) {
			return ErrBusy
		}
		defer pool.Return(party, size)
	}
	return f()
}
