package sim

import (
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/ring"
	"github.com/ringkad/ringkad/protocol"
)

// notInRing is the refusal of a server that is still joining.
const notInRing = "not in a ring"

// seat drives a peer's ring machine, as ring.Ring does.
type seat struct {
	peer     *peer
	machine  *ring.Machine
	observed bool      // the machine knows of the table's last change
	wakeAt   time.Time // of the earliest timer; zero for none
	won      protocol.ViewID
}

func (p *peer) takeSeat() {
	p.seat = &seat{peer: p, machine: ring.NewMachine(p.contact, p.swarm.draws.Uint64)}
	p.seat.tableChanged()
}

func (t *seat) tableChanged() {
	t.observed = false
	t.wakeBy(t.peer.swarm.now)
}

func (t *seat) wakeBy(at time.Time) {
	if !t.wakeAt.IsZero() && !at.Before(t.wakeAt) {
		return
	}
	t.wakeAt = at
	t.peer.after(at.Sub(t.peer.swarm.now), func() {
		if t.wakeAt.Equal(at) {
			t.wakeAt, t.observed = time.Time{}, false
			t.current()
			t.carryOut(nil)
		}
	})
}

// current returns the machine, once it knows what the table does.
func (t *seat) current() *ring.Machine {
	if !t.observed {
		t.observed = true
		t.machine.Observe(t.peer.neighbourhood().alive, t.peer.pace.Typical())
	}
	return t.machine
}

// carryOut sends what an event called for, and does what is due after it.
func (t *seat) carryOut(sends []ring.Send) {
	p, now := t.peer, t.peer.swarm.now
	due, survey := t.machine.Tick(now)
	for _, s := range append(sends, due...) {
		t.send(s)
	}
	if survey {
		p.after(0, t.survey)
	}
	if t.wakeBy(t.machine.Wake(now)); !t.machine.Changed(now) {
		return
	}
	if s := t.machine.Standing(now); s.Result.Coordinator == p.contact.ID() && s.View != t.won {
		t.won = s.View
		p.swarm.elections.won++
	}
	for _, c := range t.machine.Status(now).Disputed(p.contact, p.neighbourhood().alive) {
		p.check(c, ping(&p.swarm.requests.Rings), func(*reply) {})
	}
	if p.repairer != nil {
		p.repairer.wake()
	}
}

func (t *seat) send(s ring.Send) {
	p := t.peer
	if e, ok := s.Call.(protocol.Elect); ok && e.Token != nil {
		p.swarm.elections.tokens++
	}
	p.check(s.To, request{call: s.Call, count: &p.swarm.requests.Rings, serve: handleRingCall}, func(r *reply) {
		if r != nil && s.To != p.contact {
			t.current().Answered(s.To, r.Standing, p.swarm.now)
			t.carryOut(nil)
		}
	})
}

func handleRingCall(x *exchange) {
	t, now := x.to.seat, x.to.swarm.now
	if t == nil {
		x.reply.Refusal = notInRing
		return
	}
	sends := t.current().Handle(x.from.contact, x.call, now)
	x.reply.Standing = t.machine.Standing(now)
	t.carryOut(sends)
}

func (t *seat) survey() {
	var survey ring.Survey
	p := t.peer
	p.walk(query{
		target: p.position(), width: ring.SurveyWidth, allowance: ring.SurveyAllowance,
		request: request{call: protocol.Survey{}, count: &p.swarm.requests.Rings, serve: func(x *exchange) {
			x.reply.Closer = x.to.closest(p.position(), p)
			handleRingCall(x)
		}},
		step: func(_ *walk, from *lookup.Candidate, r *reply) bool {
			if from != nil {
				survey.Add(from.Contact, &r.Reply, p.swarm.now)
			}
			return true
		},
		then: func(w *walk) {
			t.observed = false
			t.carryOut(survey.Conclude(t.current(), w.Candidates(), p.swarm.now))
		},
	})
}

// ring returns the ring as the peer sees it. Outside rings it has no coordinator.
func (p *peer) ring() ring.Status {
	if p.seat == nil {
		n := p.neighbourhood()
		return ring.Status{Prefix: n.region, Members: n.members}
	}
	return p.seat.current().Status(p.swarm.now)
}

// coordinator returns whom the peer follows, which may be itself, or nil. It changes nothing.
func (p *peer) coordinator() *peer {
	if p.seat == nil {
		return nil
	} else if id := p.seat.machine.Standing(p.swarm.now).Result.Coordinator; id != "" {
		return p.swarm.peerWith(id)
	}
	return nil
}
