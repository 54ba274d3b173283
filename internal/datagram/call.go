package datagram

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// So many reads to a stranger each get a handshake: two lookups, which may send
	// pairs. More wait for one of those.
	maxOpening = 4

	// A time-out is two strikes if the peer has been silent, and one if it has
	// only missed this call. At lateStrikes, but not before minLate, a call is late.
	lateStrikes = 4
	minLate     = 250 * time.Millisecond
	// maxTries ends the sending. A stream has long taken over by then.
	maxTries = 10
	// maxFirsts bounds what goes to an address that a liar has named.
	maxFirsts = 4
	// After blockedAfter fallbacks in a row our own network is the likely cause,
	// and every call is late at once, until one is answered.
	blockedAfter = 3
)

var (
	// ErrLate means that the peer is dead, or that the path drops datagrams.
	ErrLate = errors.New("no reply to datagrams")
	// ErrTooLarge means that the reply needs a stream.
	ErrTooLarge = errors.New("the reply is too large for datagrams")
)

// Request is something to ask a peer. The peer may get it more than once.
type Request struct {
	Service Service
	// Body returns the request for a peer in the given scope.
	Body func(protocol.Scope) []byte
	// ReadOnly lets it ride in a first packet.
	ReadOnly bool
	// Quick says that the answer comes from the peer's memory.
	Quick bool
	// Expect is the likely size of the reply. A first packet is padded for it,
	// and a longer reply costs another round trip.
	Expect int
}

// Call is a request on its way. One goroutine may use it, and must end it with Close.
type Call struct {
	endpoint *Endpoint
	paths    []path
	frame    func(protocol.Scope) []byte
	// The scopes of the paths. The request's body is for the narrowest, and so the longest.
	widest, narrowest protocol.Scope
	expect            int  // zero if it cannot ride in a first packet
	late              bool // Wait has said so
	started           time.Time
	wake              task.Signal

	// The initiator's mutex guards the rest.
	link    *link
	request message
	sentAt  time.Time
	sentOn  *outbound // nil unless the last try went in a session
	due     time.Time // of the next try; zero is at once
	parked  bool      // it waits for a handshake
	strikes int
	waits   int
	firsts  int // packets

	parts    [maxParts][]byte
	partsTry uint8
	done     bool
	reply    message
	from     netip.AddrPort
}

// Call prepares a request, which Wait sends. It returns nil if it needs a stream.
func (e *Endpoint) Call(to *kbucket.Contact, r Request) *Call {
	paths, widest, narrowest := e.paths(to), protocol.Loopback, protocol.Public
	if len(paths) == 0 {
		return nil
	}
	for _, p := range paths {
		scope := protocol.ScopeOfIP(p.remote.Addr())
		widest, narrowest = min(widest, scope), max(narrowest, scope)
	}
	n, now := &e.initiator, time.Now()
	c := &Call{
		endpoint: e, paths: paths, frame: r.Body, widest: widest, narrowest: narrowest, started: now, wake: task.NewSignal(),
		request: message{service: r.Service, quick: r.Quick, body: r.Body(narrowest)},
	}
	if r.ReadOnly && openBytes+len(c.request.body) <= maxPacket {
		c.expect = max(r.Expect, 1)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.link = n.link(to.ID()); len(c.request.body) > MaxRequest || now.Before(c.link.avoidUntil) {
		return nil
	}
	n.calls = max(n.calls+1, 1)
	c.request.call, c.link.calls = n.calls, append(c.link.calls, c)
	return c
}

// Close ends the call. Streamed says that a stream answered instead, which is
// remembered unless the peer's datagrams turn out to arrive.
func (c *Call) Close(streamed bool) {
	n := &c.endpoint.initiator
	n.mu.Lock()
	defer n.mu.Unlock()
	c.link.calls = slices.DeleteFunc(c.link.calls, func(other *Call) bool { return other == c })
	if streamed && c.link.heard.Before(c.started) {
		c.link.avoid(time.Now())
		n.fallbacks++
	}
}

// Wait sends the request until it is answered, and returns the reply and where
// it came from. It returns ErrLate once, and can be called again after that.
func (c *Call) Wait(ctx context.Context) ([]byte, netip.AddrPort, error) {
	var timer *time.Timer
	for {
		t := c.advance(time.Now())
		if t.on != nil && c.endpoint.gate.mayCall(t.peer, t.on.path) {
			t.on.send(c.within(protocol.ScopeOfIP(t.on.path.remote.Addr()), t.request))
		}
		if t.open != nil {
			c.open(t)
		}
		if t.done {
			return c.reply.body, c.from, c.reply.status.err()
		} else if t.late && !c.late {
			c.late = true
			return nil, netip.AddrPort{}, ErrLate
		}
		if timer == nil {
			timer = time.NewTimer(t.wait)
			defer timer.Stop()
		} else {
			timer.Reset(t.wait)
		}
		select {
		case <-c.wake:
		case <-timer.C:
		case <-ctx.Done():
			return nil, netip.AddrPort{}, context.Cause(ctx)
		}
	}
}

func (s status) err() error {
	switch s {
	case statusAnswered:
		return nil
	case statusTooLarge:
		return ErrTooLarge
	case statusUnsupported:
		return ErrUnsupported
	case statusBusy:
		return ErrBusy
	default:
		return ErrRefused
	}
}

// turn is what a call does next.
type turn struct {
	done, late bool
	peer       peer.ID
	request    message
	on         *channel  // to send the request on, or nil
	open       *outbound // to send a first packet for, or nil
	wait       time.Duration
}

func (c *Call) advance(now time.Time) (t turn) {
	n := &c.endpoint.initiator
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.done {
		return turn{done: true}
	}
	if timeout := n.timeout(c.link); !now.Before(c.due) {
		if !c.due.IsZero() {
			if c.strikes++; c.link.heard.Before(c.sentAt) {
				c.strikes++
			}
			c.waits++
		}
		if c.request.try < maxTries {
			t = c.try(now, timeout)
		}
		c.sentAt, c.due = now, now.Add(min(timeout<<min(max(c.waits-1, 0), 8), maxTimeout))
	}
	t.wait = c.due.Sub(now)
	if early := minLate - now.Sub(c.started); c.strikes >= lateStrikes && early > 0 {
		t.wait = min(t.wait, early)
	} else {
		t.late = c.strikes >= lateStrikes || c.request.try == maxTries || n.fallbacks >= blockedAfter
	}
	return t
}

// try uses a session if there is one. It opens another if the peer has moved, or
// has missed two tries: it may have restarted behind a firewall that drops them.
func (c *Call) try(now time.Time, timeout time.Duration) turn {
	n := &c.endpoint.initiator
	c.link.calls = slices.DeleteFunc(c.link.calls, func(other *Call) bool { return other == c })
	c.link = n.link(c.link.peer) // the old one may have been pushed out
	c.link.calls = append(c.link.calls, c)
	c.request.try++
	t, onPath := turn{peer: c.link.peer, request: c.request}, false
	if c.sentOn, onPath = c.link.best(c.paths, now); c.sentOn != nil {
		t.on = c.sentOn.channel
	}
	room := 1
	if c.expect > 0 && t.on == nil {
		room = maxOpening
	}
	if (!onPath || c.strikes >= lateStrikes) && c.firsts < maxFirsts && c.link.opening(c.paths, now.Add(-timeout)) < room {
		c.firsts++
		var id [8]byte
		rand.Read(id[:])
		t.open = &outbound{id: sessionID(binary.BigEndian.Uint64(id[:])), link: c.link, opened: now, paths: c.paths}
		if dropped := c.link.add(t.open, now); dropped != nil {
			delete(n.sessions, dropped.id)
		}
		n.sessions[t.open.id] = t.open
	}
	c.parked = !onPath && (t.open == nil || c.expect == 0)
	return t
}

// within returns the request without the addresses that do not carry to a scope.
func (c *Call) within(scope protocol.Scope, request message) message {
	if scope < c.narrowest {
		request.body = c.frame(scope)
	}
	return request
}

// open sends a first packet, with the request if that may ride in it.
func (c *Call) open(t turn) {
	request, size := message{}, 0
	if c.expect > 0 {
		request, size = c.within(c.widest, t.request), min((firstReplyBytes(c.expect)+amplification-1)/amplification, maxPacket)
	}
	h, first, err := c.endpoint.identity.open(t.open.id, t.peer, request, size, rand.Reader)
	if err != nil {
		return // an id that is no key answers no stream either
	}
	t.open.shaking.Lock()
	t.open.handshake, t.open.first = h, first
	t.open.shaking.Unlock()
	b := first.append(nil)
	for _, p := range c.paths {
		p.send(b)
	}
}

// again has the request sent at once.
func (c *Call) again() {
	c.parked, c.sentOn, c.due = false, nil, time.Time{}
	c.wake.Raise()
}

// take never joins parts of different tries: the reply may have changed between them.
func (c *Call) take(reply message, from path) {
	switch {
	case c.done:
		return
	case reply.status == statusWorking:
		c.strikes = 0
		return
	case reply.status == statusAgain:
		c.again()
		return
	case reply.parts > 1:
		if reply.try < c.partsTry {
			return
		} else if reply.try > c.partsTry {
			c.parts, c.partsTry = [maxParts][]byte{}, reply.try
		}
		if c.parts[reply.part] = reply.body; slices.ContainsFunc(c.parts[:reply.parts], func(b []byte) bool { return b == nil }) {
			return
		}
		reply.body = bytes.Join(c.parts[:reply.parts], nil)
	}
	c.done, c.reply, c.from = true, reply, from.remote
	c.wake.Raise()
}
