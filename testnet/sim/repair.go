package sim

import (
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/internal/ring"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const notCoordinator = "not this server's coordinator"

// repairer starts a peer's repairs, one at a time, as repair.Repairer does.
type repairer struct {
	peer    *peer
	cadence placement.Cadence
	busy    bool
	woken   bool // while it was busy
	rests   int  // names the present timer
	// confirmed has the surplus copies that wait to be dropped, and since when.
	confirmed map[key]time.Time
}

func (p *peer) startRepair() {
	if p.swarm.config.Repair == Off {
		return
	}
	p.repairer = &repairer{peer: p, cadence: placement.NewCadence(p.swarm.now)}
	p.repairer.wake()
}

func (r *repairer) wake() {
	if r.woken = r.busy; !r.busy {
		r.busy = true
		r.peer.after(placement.Settle, r.begin)
	}
}

func (r *repairer) begin() {
	p := r.peer
	status := p.ring()
	if !r.cadence.Begin(status.Outlook(p.neighbourhood().members), p.swarm.now) {
		r.rest()
		return
	}
	r.lead(status, func() {
		if r.cadence.BeginAlone(p.swarm.now) {
			p.repairAlone(false, r.shed)
		} else {
			r.shed()
		}
	})
}

func (r *repairer) rest() {
	r.rests++
	if r.busy = false; r.woken {
		r.wake()
		return
	}
	rest := r.rests
	r.peer.after(r.cadence.Pause(r.peer.swarm.now), func() {
		if rest == r.rests && !r.busy {
			r.wake()
		}
	})
}

// lead runs one round, if the peer is the coordinator.
func (r *repairer) lead(status ring.Status, then func()) {
	p := r.peer
	if status.Coordinator != p.contact.ID() {
		then()
		return
	}
	round, roster := placement.NewRound(status.Prefix, status.Members), protocol.RosterHash(status.Members)
	var pass func()
	pass = func() {
		if !round.Again() || protocol.RosterHash(p.ring().Members) != roster {
			then()
			return
		}
		p.passOnce(round, roster, func() {
			if round.Again() {
				p.after(placement.Settle, pass)
			} else {
				then()
			}
		})
	}
	pass()
}

func (p *peer) passOnce(round *placement.Round, roster uint64, then func()) {
	replies := make([]*protocol.Reply, len(round.Members))
	report := request{call: protocol.Report{}, count: &p.swarm.requests.Repair, serve: func(x *exchange) {
		if status := x.to.ring(); status.Coordinator != p.contact.ID() || protocol.RosterHash(status.Members) != roster {
			x.reply.Refusal = notCoordinator
			return
		}
		// With the same roster, the member would work out the same placement.
		x.reply.Fingerprints, _ = round.Report(round.Index(x.to.contact.ID()), x.to.store.fingerprints)
	}}
	each(round.Members, protocol.MaxRing, func(i int, c *kbucket.Contact, done func()) {
		p.check(c, report, func(r *reply) {
			if r != nil {
				replies[i] = &r.Reply
			}
			done()
		})
	}, func() {
		each(round.Orders(replies, p.swarm.draws.Uint64()), protocol.MaxRing, func(i int, sources []protocol.Source, done func()) {
			p.order(round.Members[i], sources, func(pulled int) {
				round.Pulled(pulled)
				done()
			})
		}, then)
	})
}

// order has a server pull from some sources, and tells how many keys that has brought.
func (p *peer) order(to *kbucket.Contact, sources []protocol.Source, then func(pulled int)) {
	if len(sources) == 0 {
		then(0)
		return
	}
	p.call(to, request{call: protocol.Pull{}, count: &p.swarm.requests.Repair, held: true, serve: func(x *exchange) { obey(x, sources) }}, func(r *reply) {
		if r == nil {
			r = &reply{}
		}
		then(r.Pulled)
	})
}

func obey(x *exchange, sources []protocol.Source) {
	p, pulled := x.to, 0
	sources, allowed := p.ring().Vet(x.from.contact.ID(), sources)
	if !allowed || p.repairer == nil {
		x.respond()
		return
	}
	p.after(placement.OrderWait, x.respond)
	each(sources, 1, func(_ int, s protocol.Source, done func()) {
		p.pull(s, func(key *kbucket.Position) bool {
			return slices.ContainsFunc(s.Ranges, func(r kbucket.Prefix) bool { return r.Contains(key) })
		}, func(n int) {
			pulled += n
			done()
		})
	}, func() {
		x.reply.Pulled = pulled
		x.respond()
	})
}

// catchUp has a newcomer fetch what it should hold, and then count in reads.
func (p *peer) catchUp(then func()) {
	ready := func() {
		p.caughtUp = true
		then()
	}
	if p.swarm.config.Repair == Off {
		ready()
	} else {
		p.repairAlone(true, ready)
	}
}

// repairAlone compares with each partner or, widely, with each former holder, and
// pulls what differs.
func (p *peer) repairAlone(widely bool, then func()) {
	placed, self := p.placement()
	sources := placed.Partners(self)
	if widely {
		sources = placed.FormerHolders(self, p.table.Closest(p.position(), kbucket.K))
	}
	each(sources, protocol.MaxRing, func(i int, s protocol.Source, done func()) {
		p.check(s.From, p.comparison(s.Ranges), func(r *reply) {
			sources[i].Ranges = p.differing(s.Ranges, r)
			done()
		})
	}, func() {
		each(sources, 1, func(_ int, s protocol.Source, done func()) {
			p.pull(s, func(key *kbucket.Position) bool { return placed.Holds(self, key) }, func(int) { done() })
		}, then)
	})
}
