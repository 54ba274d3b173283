// Package datagram carries small requests and replies in encrypted UDP packets
// on the QUIC port, in one round trip even between strangers. A session starts
// with a Noise IK handshake whose first packet holds a request.
// docs/datagrams.md has the format and the threat model.
package datagram

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/connmgr"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// An initiator stops using a session after sessionIdle without a reply, about
	// when a home router forgets its path, and after sessionLife in any case.
	sessionIdle = 2 * time.Minute
	sessionLife = time.Hour
	// A responder keeps it for so much longer, so that it is never first to forget.
	sessionGrace = time.Minute
	// handshakeLife outlasts a round trip on any network that works at all.
	handshakeLife = 15 * time.Second

	expireEvery = 15 * time.Second
)

// Service names what a request is for. The endpoint only passes it on.
type Service uint8

// Greeting is the service of the request that follows each handshake. Its reply
// is the responder's greeting, which the initiator's application is given in turn.
const Greeting Service = 0

// ErrUnsupported means that the peer does not serve what was asked for.
var ErrUnsupported = errors.New("the peer is a client, or is in another swarm")

// ErrRefused means that the peer's handler returned any other error.
var ErrRefused = errors.New("the peer refused the request")

// ErrBusy means that the peer has shed the request, which may be sent again later.
var ErrBusy = fmt.Errorf("the peer is overloaded: %w", task.ErrBusy)

// Sender is where a request came from.
type Sender struct {
	ID   peer.ID
	Addr netip.AddrPort
	// Replayable says that the request was in a first packet. Its sender made it,
	// but perhaps long ago, and Addr may be anybody's. It must change nothing.
	Replayable bool
	// Quick says that the socket's reader waits for the answer, since the sender
	// claimed that it needs nothing but memory. One that needs more must be refused.
	Quick bool
}

// Application is the layer above an endpoint. It must be safe for concurrent use.
type Application interface {
	// Answer handles a request, which it may keep. It may be given one twice.
	Answer(from Sender, service Service, request []byte) (reply []byte, err error)
	// Greet returns what to tell a peer once a session to it is up.
	Greet(to netip.AddrPort) []byte
}

// Config describes an endpoint.
type Config struct {
	Key   crypto.PrivKey
	Swarm protocol.Swarm
	// Gater, if set, is obeyed as it is for connections.
	Gater connmgr.ConnectionGater
	// Deny has the ranges to which nothing is sent. What comes from them is dropped,
	// even if it is for QUIC.
	Deny protocol.Ranges
}

// Endpoint sends and answers datagrams on the sockets that it shares. It is safe
// for concurrent use.
type Endpoint struct {
	identity    *identity
	gate        gate
	tasks       *task.Group
	workers     *task.Pool // for the application
	sockets     atomic.Pointer[[]*socket]
	application atomic.Pointer[Application] // nil until Start
	buffers     sync.Pool                   // of *[maxPacket]byte

	initiator initiator
	responder responder
}

// New returns an endpoint with no sockets, or ErrKeyType. It drops every packet
// until Start.
func New(config Config) (*Endpoint, error) {
	self, err := newIdentity(config.Key, config.Swarm)
	if err != nil {
		return nil, err
	}
	secret, err := hkdf.Key(sha256.New, self.static.Bytes(), nil, "ringkad datagram tokens", sha256.Size)
	if err != nil {
		return nil, err
	}
	e := &Endpoint{identity: self, gate: gate{config.Gater, config.Deny}, tasks: task.NewGroup()}
	e.workers = task.NewPool(e.tasks, maxAnswering)
	e.sockets.Store(new([]*socket))
	e.buffers.New = func() any { return new([maxPacket]byte) }
	e.initiator.init(e)
	e.responder.init(e, secrets{secret})
	return e, nil
}

// Start has the endpoint work for an application until Close.
func (e *Endpoint) Start(application Application) {
	e.application.Store(&application)
	e.tasks.Go(func(ctx context.Context) {
		for task.Sleep(ctx, expireEvery) {
			e.initiator.expire(time.Now())
			e.responder.expire(time.Now())
		}
	})
}

// Close waits for the requests that are being answered. The sockets stay open.
func (e *Endpoint) Close() {
	e.application.Store(nil)
	e.tasks.Close()
}

// receive runs on the socket's reader, so it never waits for a disk or a gater.
// It keeps nothing of b.
func (e *Endpoint) receive(b []byte, from path) {
	p, err := parsePacket(b)
	application := e.application.Load()
	if err != nil || application == nil || !from.remote.IsValid() {
		return
	}
	switch p.kind {
	case kindOpen:
		e.responder.open(*application, p, len(b), from)
	case kindRequest:
		e.responder.request(*application, p, from)
	case kindAccept:
		e.initiator.accepted(*application, p, from)
	case kindReply:
		e.initiator.replied(*application, p, from)
	case kindCookie:
		e.initiator.cookie(p, from)
	case kindReset:
		e.initiator.reset(p)
	}
}

// channel is the sending half of a session. It is safe for concurrent use.
type channel struct {
	keys
	kind    kind
	session sessionID
	path    path
	sent    atomic.Uint64
}

func (c *channel) send(m message) { c.sendTo(c.path, m) }

func (c *channel) sendTo(to path, m message) {
	buffers := &to.socket.endpoint.buffers
	b := buffers.Get().(*[maxPacket]byte) //nolint:forcetypeassert // the pool holds nothing else
	to.send(c.seal(b[:0], packet{kind: c.kind, session: c.session, counter: c.sent.Add(1) - 1}, m))
	buffers.Put(b)
}
