package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// The transport is modelled, after docs/datagrams.md and QUIC's defaults.
const (
	// sessionIdle is how long a session lasts without a reply.
	sessionIdle = 2 * time.Minute
	// A request is sent again after one and a half round trips and resendSlack, and
	// from then on at doubling intervals.
	resendSlack, maxResend = 30 * time.Millisecond, 3 * time.Second
	// After two tries a stream is dialed, and the request fails with that dial.
	dialTimeout = 5 * time.Second
	never       = time.Duration(1 << 60)
)

// request is what one peer asks of another.
type request struct {
	// call decides only how the request travels.
	call protocol.Call
	// count is where it is counted.
	count *int64
	// serve runs at the receiver, and fills in the reply.
	serve func(x *exchange)
	// held says that serve calls respond itself, within placement.OrderWait.
	held bool
}

// reply is the product's, with keys in place of entries.
type reply struct {
	protocol.Reply
	keys []key
}

// exchange is a request on its way.
type exchange struct {
	request
	from, to *peer
	reply    reply

	sent, returns, fails time.Duration // by the clock
	overdue              time.Duration // when a check gives up; zero for a call
	measured             bool          // its time is a sample of one step
	beside               bool          // it goes with another request, which alone tells the table
	ended                bool
	then                 func(*reply) // nil once it has been called
}

// session is when requests to a peer need no handshake.
type session struct {
	with        int32
	from, until time.Duration
}

// sessions are in order of peer. Most peers have a dozen, for which a map is large.
type sessions []session

// with returns the session with a peer, which is over if it is new.
func (s *sessions) with(p *peer) *session {
	i, found := slices.BinarySearchFunc(*s, p.number, func(s session, number int32) int { return cmp.Compare(s.with, number) })
	if !found {
		*s = slices.Insert(*s, i, session{with: p.number})
	}
	return &(*s)[i]
}

// call sends a request, and tells the table how it went. Then gets the reply, or nil.
func (p *peer) call(to *kbucket.Contact, r request, then func(*reply)) *exchange {
	s := p.swarm
	x := &exchange{request: r, from: p, to: s.peerOf(to), sent: s.elapsed, then: then}
	if x.to == p {
		x.returns = x.sent
		p.after(0, x.arrive)
		return x
	}
	*r.count++
	rtt, open := s.roundTrip(p, x.to), p.sessions.with(x.to)
	x.measured = open.from <= x.sent && x.sent < open.until && !r.held
	x.fails = x.sent + 2*firstResend(rtt) + dialTimeout
	start, readOnly := x.sent, protocol.Request{Call: r.call}.Class().ReadOnly()
	if !readOnly && x.sent >= open.until {
		_, open.from = s.fly(start, rtt, x.fails)
	}
	if !readOnly {
		start = max(start, open.from)
	}
	var arrives time.Duration
	if arrives, x.returns = s.fly(start, rtt, x.fails); x.returns == never {
		p.at(x.fails, x.fail)
	} else if x.to.alive() {
		if readOnly && x.sent >= open.until {
			open.from = x.returns
		}
		open.until = x.returns + sessionIdle
	}
	if arrives != never {
		s.after(arrives-s.elapsed, nil, x.arrive)
	}
	return x
}

// check is call for a request that is quick to answer. It gives up as soon as a
// thorough lookup would.
func (p *peer) check(to *kbucket.Contact, r request, then func(*reply)) {
	x, timeout := p.call(to, r, then), p.patience(to, lookup.Thorough).Timeout
	// A timer for every heartbeat would double the events, so one is set only if the
	// reply is late, or turns out not to come.
	x.overdue = x.sent + timeout
	if x.returns > x.overdue {
		p.at(x.overdue, x.giveUp)
	}
}

func firstResend(rtt time.Duration) time.Duration { return min(3*rtt/2+resendSlack, maxResend) }

// fly draws the fate of a request that is sent again until deadline. It returns when
// the first copy arrives, and when the first reply is back.
func (s *swarm) fly(start, rtt, deadline time.Duration) (arrives, returns time.Duration) {
	lost := func() bool { return s.config.Loss > 0 && s.losses.Float64() < s.config.Loss }
	arrives = never
	for try, at := 0, start; at < deadline; try++ {
		if !lost() {
			if arrives = min(arrives, at+rtt/2); !lost() {
				return arrives, at + rtt
			}
		}
		at += min(firstResend(rtt)<<max(try-1, 0), maxResend)
	}
	return arrives, never
}

func (x *exchange) arrive() {
	if !x.to.alive() {
		if x.overdue > 0 {
			x.from.at(x.overdue, x.giveUp)
		}
		x.from.at(x.fails, x.fail)
		return
	}
	if x.to != x.from {
		x.to.served++
		x.to.see(x.from.contact, 0)
	}
	x.reply.Behind = !x.to.caughtUp
	if x.serve(x); x.held {
		x.from.at(max(x.fails, x.returns)+placement.OrderWait, x.fail) // in case the receiver crashes meanwhile
	} else {
		x.respond()
	}
}

func (x *exchange) respond() {
	if x.returns == never {
		return
	}
	s := x.from.swarm
	x.from.at(max(x.returns, s.elapsed+s.roundTrip(x.to, x.from)/2), func() {
		if x.ended {
			return
		}
		if x.ended = true; x.to != x.from && !x.beside {
			x.from.answered(x.to.contact, s.elapsed-x.sent, x.measured)
		}
		x.tell(&x.reply)
	})
}

func (x *exchange) fail() {
	if !x.ended && x.to != x.from {
		if x.ended = true; !x.beside {
			x.from.failed(x.to.contact)
		}
		x.tell(nil)
	}
}

// giveUp leaves the request running: a late reply still teaches the table.
func (x *exchange) giveUp() {
	if x.then != nil {
		x.from.failed(x.to.contact)
		x.tell(nil)
	}
}

func (x *exchange) tell(r *reply) {
	if then := x.then; then != nil {
		x.then = nil
		then(r)
	}
}
