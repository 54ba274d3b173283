package transport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	p2p "github.com/libp2p/go-libp2p/core/protocol"
	"github.com/multiformats/go-multistream"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// replyTimeout is how long a reply may take to start, on top of the time
	// that its request needs at slowestLink bytes a second.
	replyTimeout = 10 * time.Second
	slowestLink  = 4 << 10
	// transferTimeout is how long a frame may take to finish once it has started.
	transferTimeout = time.Minute

	// An idle stream is closed after streamIdle and within reapEvery more:
	// under the 60 s at which servers reset it, so we never write into a dead one.
	streamIdle = 30 * time.Second
	reapEvery  = 15 * time.Second

	// readBuffer fits a typical frame, and is held by every idle stream.
	readBuffer = 1536
)

// route is where a stream leads.
type route struct {
	conn     network.Conn
	protocol p2p.ID
}

// stream is an outbound stream. It carries one exchange at a time.
type stream struct {
	raw       network.Stream
	writer    io.Writer
	reader    *bufio.Reader
	idleSince time.Time
}

func (n *Network) overStream(ctx context.Context, c *kbucket.Contact, service Service, request Message) ([]byte, protocol.Scope, error) {
	id, limit := n.protocols[service], protocol.MaxReply
	if service == Kad {
		limit = protocol.MaxKadReply
	}
	for retry := false; ; retry = true {
		conn, _, err := n.connect(ctx, c)
		if err != nil {
			return nil, 0, err
		}
		r, scope := route{conn, id}, n.granted(ScopeOf(conn))
		var s *stream
		if !retry {
			s = n.takeIdle(r)
		}
		reused := s != nil
		if !reused {
			s, err = open(ctx, r)
		}
		var reply []byte
		if err == nil {
			reply, err = s.exchange(ctx, request.Frame(scope), limit)
		}
		switch {
		case err == nil:
			n.keepIdle(r, s)
			return reply, scope, nil
		case ctx.Err() != nil:
			return nil, 0, context.Cause(ctx)
		case errors.Is(err, multistream.ErrNotSupported[p2p.ID]{}) || isReset(err, network.StreamProtocolNegotiationFailed):
			return nil, 0, ErrUnsupported
		case isReset(err, network.StreamRateLimited) || isReset(err, network.StreamResourceLimitExceeded):
			return nil, 0, ErrBusy
		case errors.Is(err, network.ErrResourceLimitExceeded):
			return nil, 0, fmt.Errorf("%w: %w", ErrLocal, err)
		case errors.Is(err, os.ErrDeadlineExceeded):
			n.abandon(conn)
			return nil, 0, errors.New("no reply in time")
		case !reused && errors.As(err, new(*network.StreamError)):
			return nil, 0, ErrRefused
		case retry:
			return nil, 0, err
		}
		// The peer may have dropped the idle stream, or restarted under the connection.
	}
}

func isReset(err error, code network.StreamErrorCode) bool {
	reset, ok := errors.AsType[*network.StreamError](err)
	return ok && reset.ErrorCode == code
}

// open negotiates lazily: the request rides with the protocol's name.
func open(ctx context.Context, r route) (*stream, error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	raw, err := r.conn.NewStream(ctx)
	if err != nil {
		return nil, err
	}
	if err := raw.SetProtocol(r.protocol); err != nil {
		_ = raw.Reset()
		return nil, err
	}
	lazy := multistream.NewMSSelect(raw, r.protocol)
	return &stream{raw: raw, writer: lazy, reader: bufio.NewReaderSize(lazy, readBuffer)}, nil
}

// sendingTime is what an asker allows for its request to arrive.
func sendingTime(bytes int) time.Duration { return time.Duration(bytes) * time.Second / slowestLink }

// exchange resets the stream if it fails.
func (s *stream) exchange(ctx context.Context, request []byte, limit int) (reply []byte, err error) {
	stop := context.AfterFunc(ctx, func() { _ = s.raw.Reset() })
	defer func() {
		if !stop() {
			err = context.Cause(ctx)
		} else if err != nil {
			_ = s.raw.Reset()
		}
	}()
	_ = s.raw.SetDeadline(time.Now().Add(replyTimeout + sendingTime(len(request))))
	if _, err := s.writer.Write(request); err != nil {
		return nil, err
	}
	size, err := startFrame(s.raw, s.reader, limit)
	if err != nil {
		return nil, err
	}
	return protocol.ReadBody(s.reader, size)
}

// startFrame returns the size of the next frame, and gives it more time than the
// stream's deadline.
func startFrame(s network.Stream, r *bufio.Reader, limit int) (int, error) {
	if _, err := r.Peek(1); err != nil {
		return 0, err
	}
	_ = s.SetDeadline(time.Now().Add(transferTimeout))
	return protocol.ReadSize(r, limit)
}

func (n *Network) takeIdle(r route) *stream {
	n.mu.Lock()
	defer n.mu.Unlock()
	streams := n.idle[r]
	if len(streams) == 0 {
		return nil
	}
	n.idle[r] = streams[:len(streams)-1]
	return streams[len(streams)-1]
}

// keepIdle needs no bound of its own: a route never has more streams than it
// had requests at once.
func (n *Network) keepIdle(r route, s *stream) {
	s.idleSince = time.Now()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.idle[r] = append(n.idle[r], s)
}

// abandon closes a connection that has gone silent, so that the next request
// dials afresh, unless something else is using it.
func (n *Network) abandon(conn network.Conn) {
	n.closeIdle(func(s *stream) bool { return s.raw.Conn() == conn })
	if conn.Stat().NumStreams == 0 {
		_ = conn.Close()
	}
}

func (n *Network) reap(ctx context.Context) {
	for task.Sleep(ctx, reapEvery) {
		n.meter.mark(time.Now())
		n.closeIdle(func(s *stream) bool { return time.Since(s.idleSince) >= streamIdle })
		n.mu.Lock()
		n.dialed = slices.DeleteFunc(n.dialed, network.Conn.IsClosed)
		n.mu.Unlock()
	}
}

func (n *Network) closeIdle(match func(*stream) bool) {
	var closing []*stream
	n.mu.Lock()
	for r, streams := range n.idle {
		n.idle[r] = slices.DeleteFunc(streams, func(s *stream) bool {
			if !match(s) {
				return false
			}
			closing = append(closing, s)
			return true
		})
		if len(n.idle[r]) == 0 {
			delete(n.idle, r)
		}
	}
	n.mu.Unlock()
	for _, s := range closing {
		_ = s.raw.Close()
	}
}
