package sim

import (
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// peer is one server: the product's table, pace and ring machine, with callbacks in
// place of its goroutines.
type peer struct {
	swarm      *swarm
	number     int32
	contact    *kbucket.Contact
	remoteness float64 // from 0 to 1
	*process           // nil once it has crashed
}

// process is what a crash loses.
type process struct {
	table     *kbucket.Table
	pace      lookup.Pace
	around    *neighbourhood // nil after a change
	sessions  sessions
	unfilled  unfilled
	store     store
	caughtUp  bool
	refreshed bool      // the table can tell the swarm's size
	pulls     []func()  // the first is running
	seat      *seat     // nil outside rings
	repairer  *repairer // nil until it repairs

	served  int // requests of others
	waiting int // operations of the workload that it has not ended
}

func (p *peer) alive() bool                       { return p.process != nil }
func (p *peer) position() *kbucket.Position       { return p.contact.Position() }
func (p *peer) after(d time.Duration, run func()) { p.swarm.after(d, p, run) }
func (p *peer) at(t time.Duration, run func())    { p.after(t-p.swarm.elapsed, run) }

func (p *peer) patience(c *kbucket.Contact, care lookup.Care) lookup.Patience {
	p.fillFor(c.Position())
	return p.pace.Patience(p.table.Standing(c.Position()), care)
}

// see records that c is alive. Rtt is zero if none was measured.
func (p *peer) see(c *kbucket.Contact, rtt time.Duration) {
	switch {
	case p.unfilled.has(p.position().CommonBits(c.Position())):
		p.unfilled.waiting = append(p.unfilled.waiting, sighting{c, p.swarm.elapsed})
	case p.table.Seen(c, kbucket.Sighting{At: p.swarm.now, RTT: rtt}):
		p.tableChanged()
	case p.around.lacks(c):
		p.around = nil
	}
}

func (p *peer) answered(c *kbucket.Contact, took time.Duration, measured bool) {
	if p.fillFor(c.Position()); !measured {
		p.see(c, 0)
		return
	}
	p.pace.Succeeded(took)
	p.see(c, took)
}

// failed records that a request to c went unanswered.
func (p *peer) failed(c *kbucket.Contact) {
	p.pace.Failed()
	p.vanished(c)
}

func (p *peer) vanished(c *kbucket.Contact) {
	if p.fillFor(c.Position()); p.table.Failed(c, p.swarm.now) {
		p.tableChanged()
	}
	p.around = nil
}

func (p *peer) heard(contacts []*kbucket.Contact) {
	for _, c := range contacts {
		p.table.Heard(c, p.swarm.now)
	}
}

func (p *peer) tableChanged() {
	if p.around = nil; p.seat != nil {
		p.seat.tableChanged()
	}
	if p.repairer != nil {
		p.repairer.wake()
	}
}

// find returns the request for the peers closest to target.
func find(target *kbucket.Position, count *int64) request {
	return request{call: protocol.Find{}, count: count, serve: func(x *exchange) { x.reply.Closer = x.to.closest(target, x.from) }}
}

// ping returns a request whose reply matters only for arriving.
func ping(count *int64) request {
	return request{call: protocol.Find{}, count: count, serve: func(*exchange) {}}
}
