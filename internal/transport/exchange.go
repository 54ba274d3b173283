package transport

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/ringkad/ringkad/internal/datagram"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// A request that was shed goes again after busyPause and then at doubling intervals,
// until busyPatience has passed. One that has waited for its turn is past that.
const busyPause, busyPatience = 50 * time.Millisecond, 300 * time.Millisecond

// Message is a request or reply that can be framed for a peer.
type Message interface {
	Frame(to protocol.Scope) []byte
}

// Request is a message that gets one frame in reply. It must be safe to repeat.
type Request interface {
	Message
	Class() protocol.Class
}

// Exchange sends a request to c and returns the body of the frame that answers
// it, with the peer's scope. It uses datagrams where it can, and a stream otherwise.
func (n *Network) Exchange(ctx context.Context, c *kbucket.Contact, s Service, request Request) ([]byte, protocol.Scope, error) {
	start := time.Now()
	for pause := busyPause; ; pause *= 2 {
		body, scope, err := n.exchange(ctx, c, s, request)
		if !errors.Is(err, ErrBusy) || time.Since(start) >= busyPatience || !task.Sleep(ctx, pause+rand.N(pause)) {
			return body, scope, err
		}
	}
}

func (n *Network) exchange(ctx context.Context, c *kbucket.Contact, s Service, request Request) ([]byte, protocol.Scope, error) {
	class := request.Class()
	if n.datagrams == nil || class == protocol.Bulk {
		return n.overStream(ctx, c, s, request)
	}
	usual := &n.replySizes[s][class]
	call := n.datagrams.Call(c, datagram.Request{
		Service: s, Body: request.Frame, ReadOnly: class.ReadOnly(), Quick: class == protocol.Routing, Expect: usual.expect(class),
	})
	if call == nil {
		return n.overStream(ctx, c, s, request)
	}
	frame, from, err := call.Wait(ctx)
	var streamed *streamReply
	if errors.Is(err, datagram.ErrLate) {
		frame, from, streamed, err = n.race(ctx, call, c, s, request)
	}
	call.Close(streamed != nil && (streamed.err == nil || errors.Is(streamed.err, ErrUnsupported) || errors.Is(streamed.err, ErrRefused)))
	switch {
	case streamed != nil:
		return streamed.body, streamed.scope, streamed.err
	case errors.Is(err, datagram.ErrTooLarge):
		return n.overStream(ctx, c, s, request)
	case err != nil:
		return nil, 0, err
	}
	usual.add(len(frame))
	body, _, err := protocol.CutFrame(frame)
	return body, n.granted(protocol.ScopeOfIP(from.Addr())), err
}

type streamReply struct {
	body  []byte
	scope protocol.Scope
	err   error
}

// race tries a stream while a late call goes on, and returns whichever ends first.
func (n *Network) race(ctx context.Context, call *datagram.Call, c *kbucket.Contact, s Service, request Request) ([]byte, netip.AddrPort, *streamReply, error) {
	both, stop := context.WithCancel(ctx)
	defer stop()
	streamed := make(chan *streamReply, 1)
	go func() {
		defer stop()
		body, scope, err := n.overStream(both, c, s, request)
		streamed <- &streamReply{body, scope, err}
	}()
	frame, from, err := call.Wait(both)
	if err != nil && (both.Err() != nil || errors.Is(err, datagram.ErrTooLarge)) {
		return nil, from, <-streamed, nil
	}
	stop()
	<-streamed
	return frame, from, nil, err
}

// replySize follows the larger replies to one class of request, so that a first
// packet is padded enough and no more. The zero value has seen none.
type replySize struct{ bytes atomic.Int32 }

func (r *replySize) last() int32 {
	const unknown = 1024
	return cmp.Or(r.bytes.Load(), unknown)
}

func (r *replySize) expect(class protocol.Class) int {
	// Most replies to a search have no data, but those that matter do: K peers and
	// an IPNS record, or a dozen providers.
	const margin, withData = 48, 1800
	if class == protocol.Searching {
		return max(int(r.last())+margin, withData)
	}
	return int(r.last()) + margin
}

// add may lose a sample to another, which costs nothing.
func (r *replySize) add(size int) {
	const fading = 64
	r.bytes.Store(max(int32(size), r.last()-r.last()/fading))
}
