package datagram

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ringkad/ringkad/internal/fair"
)

const (
	// A session takes about 600 bytes. Those that may be replays have a table of
	// their own, so they push out none that is in use.
	maxUnconfirmed, maxConfirmed = 1024, 8192

	// Past its share of these a request is shed. Silence would bring it again on a stream.
	maxAnswering = 1024
)

// responder answers other peers' sessions.
type responder struct {
	endpoint *Endpoint

	mu          sync.Mutex // guards the rest, and every inbound's own state
	door        door
	ration      ration
	workers     *fair.Shares
	opening     map[sessionID]bool // those that the door let in
	unconfirmed *simplelru.LRU[sessionID, *inbound]
	confirmed   *simplelru.LRU[sessionID, *inbound]
}

// inbound is a session that another peer opened. Its first request after the
// handshake confirms it: only one who got our accept could have sealed that.
type inbound struct {
	channel
	party  fair.Party
	opened time.Time

	used      time.Time // zero until it is confirmed
	window    window
	answering []uint32 // calls
}

func (r *responder) init(e *Endpoint, s secrets) {
	r.endpoint, r.workers = e, fair.NewShares(maxAnswering)
	r.door, r.opening = newDoor(s), map[sessionID]bool{}
	r.unconfirmed, _ = simplelru.NewLRU[sessionID, *inbound](maxUnconfirmed, nil) // fails only for a size below 1
	r.confirmed, _ = simplelru.NewLRU[sessionID, *inbound](maxConfirmed, nil)
}

// open takes a first packet of the given size.
func (r *responder) open(application Application, p packet, size int, from path) {
	now, verdict := time.Now(), turnAway
	r.mu.Lock()
	// One that we have already is a replay, or came to two of our addresses.
	if !r.opening[p.session] && !r.unconfirmed.Contains(p.session) && !r.confirmed.Contains(p.session) {
		if verdict = r.door.enter(from.remote, p.token, now); verdict == letIn {
			r.opening[p.session] = true
		}
	}
	r.mu.Unlock()
	switch verdict {
	case askCookie:
		r.tell(from, packet{kind: kindCookie, session: p.session, token: r.door.secrets.cookie(from.remote, now)})
	case letIn:
		p.body = slices.Clone(p.body)
		r.endpoint.tasks.Go(func(context.Context) {
			r.accept(application, p, size, from)
			r.mu.Lock()
			defer r.mu.Unlock()
			r.door.leave(from.remote)
			delete(r.opening, p.session)
		})
	case turnAway:
	}
}

// tell sends a packet that needs no session, and is shorter than what it answers.
func (r *responder) tell(to path, p packet) {
	if gate := r.endpoint.gate; gate.gater == nil {
		to.send(p.append(nil))
	} else {
		r.endpoint.workers.Go(func(context.Context) {
			if gate.mayRead(to) {
				to.send(p.append(nil))
			}
		})
	}
}

func (r *responder) accept(application Application, p packet, size int, from path) {
	gate := r.endpoint.gate
	if !gate.mayRead(from) {
		return
	}
	h, id, request, err := r.endpoint.identity.readOpen(p, rand.Reader)
	if err != nil || !gate.mayAnswer(id, from) {
		return
	}
	reply := request.answer(statusAgain, nil)
	if request.call != 0 {
		if whole := answer(application, Sender{ID: id, Addr: from.remote, Replayable: true}, request); whole.status != statusBusy && firstReplyBytes(len(whole.body)) <= amplification*size {
			reply = whole
		}
	}
	accept, keys, err := h.accept(r.door.secrets.reset(p.session), reply.cut(0))
	if err != nil {
		return
	}
	s := &inbound{channel: channel{keys: keys, kind: kindReply, session: p.session, path: from}, party: fair.PartyOf(id, from.remote.Addr()), opened: time.Now()}
	r.mu.Lock()
	r.unconfirmed.Add(p.session, s)
	r.mu.Unlock()
	from.send(accept.append(nil))
	s.sendParts(reply, 1)
}

func answer(application Application, from Sender, request message) message {
	switch body, err := application.Answer(from, request.service, request.body); {
	case errors.Is(err, ErrUnsupported):
		return request.answer(statusUnsupported, nil)
	case errors.Is(err, ErrBusy):
		return request.answer(statusBusy, nil)
	case err != nil:
		return request.answer(statusRefused, nil)
	default:
		return request.answer(statusAnswered, body)
	}
}

func (s *inbound) sendParts(reply message, first uint8) {
	for part := first; part < reply.parts; part++ {
		s.send(reply.cut(part))
	}
}

// backlogged is told when a socket's reader does not keep up.
func (r *responder) backlogged() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ration.impose(time.Now())
}

// request takes a packet of a session.
func (r *responder) request(application Application, p packet, from path) {
	now := time.Now()
	r.mu.Lock()
	s, known := r.confirmed.Peek(p.session)
	if !known {
		s, known = r.unconfirmed.Peek(p.session)
	}
	// A reset costs as much as an answer, and only saves its asker a time-out.
	lost := !known && !r.opening[p.session] && !r.ration.inForce(now)
	heeded := known && !r.ration.spent(s.party.Subnet, now)
	r.mu.Unlock()
	if lost {
		r.tell(from, packet{kind: kindReset, session: p.session, token: r.door.secrets.reset(p.session)})
	}
	if !heeded {
		return
	}
	request, err := s.unseal(p)
	if err != nil {
		return
	}
	// Waking a worker costs more than a quick answer.
	request.quick = request.quick && request.service != Greeting && r.endpoint.gate.gater == nil
	switch status, heed := r.admit(s, p.counter, request, from.remote, now); {
	case !heed:
	case status != statusAnswered:
		s.sendTo(from, request.answer(status, nil)) // no longer than the request
	case request.quick:
		r.serve(application, s, request)
	case !r.endpoint.workers.Go(func(context.Context) { r.serve(application, s, request) }):
		r.finish(s, request)
	}
}

// admit decides on an authentic packet. With statusAnswered the caller owes a finish.
func (r *responder) admit(s *inbound, counter uint64, request message, from netip.AddrPort, now time.Time) (_ status, heed bool) {
	call := request.call
	r.mu.Lock()
	defer r.mu.Unlock()
	if from != s.path.remote {
		// A copy from elsewhere must not use up the counter of the real packet.
		return statusMoved, call != 0 && s.window.fresh(counter)
	} else if !s.window.admit(counter) {
		return 0, false
	}
	if s.used.IsZero() {
		r.unconfirmed.Remove(s.session)
	}
	s.used = now
	r.ration.take(s.party.Subnet, now)
	r.confirmed.Add(s.session, s)
	if slices.Contains(s.answering, call) {
		return statusWorking, call != 0
	} else if !request.quick && !r.workers.Take(s.party, 1) {
		return statusBusy, call != 0
	}
	s.answering = append(s.answering, call)
	return statusAnswered, true
}

func (r *responder) serve(application Application, s *inbound, request message) {
	defer r.finish(s, request)
	if gate := r.endpoint.gate; gate.mayRead(s.path) && gate.mayAnswer(s.party.Peer, s.path) {
		s.sendParts(answer(application, Sender{ID: s.party.Peer, Addr: s.path.remote, Quick: request.quick}, request), 0)
	}
}

func (r *responder) finish(s *inbound, request message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.answering = slices.DeleteFunc(s.answering, func(c uint32) bool { return c == request.call })
	if !request.quick {
		r.workers.Return(s.party, 1)
	}
}

func (r *responder) expire(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, table := range []*simplelru.LRU[sessionID, *inbound]{r.unconfirmed, r.confirmed} {
		for _, s := range table.Values() {
			// An unconfirmed one may only have lost its greeting.
			if now.Sub(s.opened) >= sessionLife+sessionGrace || now.Sub(cmp.Or(s.used, s.opened)) >= sessionIdle+sessionGrace {
				table.Remove(s.session)
			}
		}
	}
}
