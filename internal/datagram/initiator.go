package datagram

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/libp2p/go-libp2p/core/peer"
)

const (
	// maxLinks bounds the peers that we have sessions with, at about 900 bytes each.
	maxLinks = 4096
	// maxCookies bounds what forged cookies can make us send.
	maxCookies = 2
)

// initiator opens sessions to other peers, and takes their replies.
type initiator struct {
	endpoint *Endpoint

	mu       sync.Mutex // guards the rest, and every link, outbound and Call
	links    *simplelru.LRU[peer.ID, *link]
	sessions map[sessionID]*outbound // those of the links
	calls    uint32                  // the last one's number
	timing   timing                  // over all peers, for those that are new
	// fallbacks counts the calls in a row that only a stream answered.
	fallbacks int
}

func (n *initiator) init(e *Endpoint) {
	n.endpoint, n.sessions = e, map[sessionID]*outbound{}
	n.links, _ = simplelru.NewLRU(maxLinks, func(_ peer.ID, l *link) { // fails only for a size below 1
		n.drop(l, func(*outbound) bool { return true })
	})
}

func (n *initiator) drop(l *link, match func(*outbound) bool) {
	l.sessions = slices.DeleteFunc(l.sessions, func(s *outbound) bool {
		if match(s) {
			delete(n.sessions, s.id)
			return true
		}
		return false
	})
}

// link returns a peer's link, which is new if it had none.
func (n *initiator) link(id peer.ID) *link {
	l, ok := n.links.Get(id)
	if !ok {
		l = &link{peer: id}
		n.links.Add(id, l)
	}
	return l
}

func (n *initiator) timeout(l *link) time.Duration {
	return cmp.Or(l.timing.timeout(), n.timing.timeout(), unknownTimeout)
}

// find returns a session or nil, and its channel if it is up.
func (n *initiator) find(id sessionID) (*outbound, *channel) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := n.sessions[id]; s != nil {
		return s, s.channel
	}
	return nil, nil
}

// pathFrom returns which of a first packet's paths another packet came back on.
func (s *outbound) pathFrom(from path) (path, bool) {
	from.local = netip.Addr{}
	return from, slices.Contains(s.paths, from)
}

func (n *initiator) accepted(application Application, p packet, from path) {
	s, _ := n.find(p.session)
	if s == nil {
		return
	}
	way, expected := s.pathFrom(from)
	s.shaking.Lock()
	if !expected || s.handshake.state == nil {
		s.shaking.Unlock()
		return
	}
	keys, reset, reply, err := s.handshake.readAccept(p)
	if keys.sending != nil {
		s.handshake, s.first = handshake{}, packet{}
	}
	s.shaking.Unlock()
	if err != nil {
		return
	}
	// The greeting goes first, so that the responder knows us by our next request.
	up := &channel{keys: keys, kind: kindRequest, session: s.id, path: way}
	greet(application, up)
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	s.channel, s.reset = up, reset
	n.measure(s.link, now.Sub(s.opened))
	n.deliver(s, reply, false, now)
	for _, c := range s.link.calls {
		if c.parked {
			c.again()
		}
	}
}

func greet(application Application, on *channel) {
	if greeting := application.Greet(on.path.remote); len(greeting) <= MaxRequest {
		on.send(message{service: Greeting, body: greeting})
	}
}

// GreetAgain sends the greeting once more on the sessions that we are using.
func (e *Endpoint) GreetAgain() {
	var sessions []*outbound
	e.initiator.mu.Lock()
	for _, l := range e.initiator.links.Values() {
		if s, _ := l.best(nil, time.Now()); s != nil {
			sessions = append(sessions, s)
		}
	}
	e.initiator.mu.Unlock()
	for _, s := range sessions {
		if application := e.application.Load(); application != nil && e.gate.mayCall(s.link.peer, s.channel.path) {
			greet(*application, s.channel)
		}
	}
}

func (n *initiator) replied(application Application, p packet, from path) {
	s, up := n.find(p.session)
	if up == nil || from.remote != up.path.remote {
		return
	}
	reply, err := up.unseal(p)
	if err != nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !s.window.admit(p.counter) {
		return
	}
	n.deliver(s, reply, true, time.Now())
	if reply.call == 0 && reply.status == statusAnswered && reply.parts == 1 && !s.greeted {
		s.greeted = true
		n.endpoint.workers.Go(func(context.Context) {
			_, _ = application.Answer(Sender{ID: s.link.peer, Addr: up.path.remote}, Greeting, reply.body) // it needs no answer
		})
	}
}

func (n *initiator) measure(l *link, rtt time.Duration) {
	l.timing.add(rtt)
	n.timing.add(rtt)
}

// deliver takes an authentic, fresh reply. Even a late one shows that the path works.
func (n *initiator) deliver(s *outbound, reply message, sealed bool, now time.Time) {
	l := s.link
	s.used, l.heard, l.avoidUntil, l.avoidFor, n.fallbacks = now, now, time.Time{}, 0, 0
	if reply.status == statusMoved {
		s.retire()
		return
	}
	for _, c := range l.calls {
		if c.request.call != reply.call {
			continue
		}
		if sealed && reply.try == c.request.try && reply.part == 0 && s == c.sentOn {
			n.measure(l, now.Sub(c.sentAt))
		}
		c.take(reply, s.channel.path)
	}
}

// retire has the calls that went on s go again, on a new session.
func (s *outbound) retire() {
	s.retired = true
	for _, c := range s.link.calls {
		if c.sentOn == s {
			c.again()
		}
	}
}

func (n *initiator) reset(p packet) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := n.sessions[p.session]; s != nil && s.channel != nil && s.reset.equal(p.token) {
		s.retire()
	}
}

// cookie sends the same first packet again, so that a forged cookie spoils nothing.
func (n *initiator) cookie(p packet, from path) {
	s, _ := n.find(p.session)
	if s == nil {
		return
	}
	way, expected := s.pathFrom(from)
	s.shaking.Lock()
	first := s.first
	if expected = expected && first.body != nil && s.cookies < maxCookies*len(s.paths); expected {
		s.cookies++
	}
	s.shaking.Unlock()
	if first.token = p.token; expected {
		way.send(first.append(nil))
	}
}

// expire forgets keys, and the peers of which nothing else is worth knowing.
func (n *initiator) expire(now time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.links.Values() {
		n.drop(l, func(s *outbound) bool { return s.expired(now) })
		if len(l.sessions)+len(l.calls) == 0 && now.Sub(l.avoidUntil) >= maxAvoid {
			n.links.Remove(l.peer)
		}
	}
}
