package transport

import (
	"bufio"
	"context"
	"errors"
	"io"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	p2p "github.com/libp2p/go-libp2p/core/protocol"

	"github.com/ringkad/ringkad/protocol"
)

// inboundIdle is how long the specification lets a client leave a stream idle.
const inboundIdle = time.Minute

// Handler answers the body of one frame, from a stream or a datagram. A nil reply
// sends nothing, and an error reaches the sender as ErrRefused.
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
		if err := serveStream(s, n.RemoteOf(s.Conn()), handle); errors.Is(err, io.EOF) {
			_ = s.Close()
		} else {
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

func serveStream(s network.Stream, from Remote, handle Handler) error {
	reader := bufio.NewReaderSize(s, readBuffer)
	for {
		_ = s.SetReadDeadline(time.Now().Add(inboundIdle))
		body, err := readFrame(s, reader, protocol.MaxRequest)
		if err != nil {
			return err
		}
		reply, err := handle(from, body)
		if err == nil && reply != nil {
			_, err = s.Write(reply.Frame(from.Scope))
		}
		if err != nil {
			return err
		}
	}
}
