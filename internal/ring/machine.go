// Package ring groups servers into rings by the prefix of their positions, and
// has each ring elect a coordinator. Machine decides, and Ring does its I/O.
//
// A coordinator has no authority: nothing but the pace of repair depends on it.
// So a ring only has to converge, and never has to agree at an instant.
package ring

import (
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/election"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// BeatEvery is how often a coordinator renews its lease.
	BeatEvery = 3 * time.Second
	// baseLease outlasts one missed beat. A slow network adds to it.
	baseLease = 2*BeatEvery + time.Second
	// beatSoon lets changes that come together share a beat.
	beatSoon = 100 * time.Millisecond
	// rankStep staggers the members that could propose a view, so that mostly
	// only one does.
	rankStep = 250 * time.Millisecond

	// termMemory is how long an ended view's term is still passed on. Forgetting
	// it is what frees a ring from a term that cannot be raised.
	termMemory = time.Minute
	// termMargin keeps the terms that we propose acceptable to a clock that is
	// this far behind.
	termMargin = 24 * time.Hour
)

// Send is a message to deliver. The reply's Standing goes to Machine.Answered.
type Send struct {
	To   *kbucket.Contact
	Call protocol.Call
}

// Machine is one server's part in its ring. It does no I/O, and is not safe for
// concurrent use.
type Machine struct {
	self *kbucket.Contact
	draw election.Draw

	known []*kbucket.Contact // the servers that we take to be alive
	step  time.Duration      // how long one request usually takes
	// These follow from known. A coordinator needs them at every reply.
	wanted kbucket.Prefix
	region kbucket.Prefix
	inside []*kbucket.Contact // of region; nil until within is called

	// The view lasts until its lease ends; the fields stay after that.
	view     protocol.ViewID
	leaseEnd time.Time
	result   protocol.Result
	roster   roster
	vote     *vote // nil unless we take part in the view's election
	resigned protocol.ViewID
	noticed  notice

	followers map[peer.ID]uint64 // as coordinator: who answers, and with which roster
	listed    bool               // the roster agrees with followers and known
	beatAt    time.Time
	surveyAt  time.Time // zero for none
	surveying bool
	// quietUntil rations surveys while we have a view.
	quietUntil time.Time
}

// roster is a list of members, with the hash that every reply carries.
type roster struct {
	members []*kbucket.Contact
	hash    uint64
}

func (r *roster) set(members []*kbucket.Contact) {
	if r.hash == 0 || !slices.Equal(members, r.members) {
		r.members, r.hash = members, protocol.RosterHash(members)
	}
}

// notice is what Changed is about.
type notice struct {
	coordinator peer.ID
	roster      uint64
}

// NewMachine returns a machine with no view.
func NewMachine(self *kbucket.Contact, draw election.Draw) *Machine {
	return &Machine{self: self, draw: draw}
}

// Observe tells the machine which other servers are alive, and how long a
// request to one of them usually takes.
func (m *Machine) Observe(known []*kbucket.Contact, step time.Duration) {
	if m.step = step; !slices.Equal(known, m.known) {
		m.wanted, m.inside, m.listed = placement.RingPrefix(m.self.Position(), known), nil, false
	}
	m.known = known
}

func (m *Machine) lease() time.Duration    { return baseLease + 4*m.step }
func (m *Machine) live(now time.Time) bool { return now.Before(m.leaseEnd) }
func (m *Machine) leads(now time.Time) bool {
	return m.live(now) && m.result.Coordinator == m.self.ID()
}

// within returns the live servers in a region, ourselves included. The caller must
// not change them.
func (m *Machine) within(region kbucket.Prefix) []*kbucket.Contact {
	if m.inside == nil || region != m.region {
		members := placement.Inside(region, append(placement.Inside(region, m.known...), m.self)...)
		m.region, m.inside = region, slices.Clip(members[:min(len(members), protocol.MaxRing)])
	}
	return m.inside
}

// Standing returns what we tell others of our place.
func (m *Machine) Standing(now time.Time) protocol.Standing {
	switch {
	case m.live(now):
		return protocol.Standing{View: m.view, Result: m.result, Lease: min(m.leaseEnd.Sub(now), time.Hour), RosterHash: m.roster.hash}
	case now.Sub(m.leaseEnd) < termMemory:
		return protocol.Standing{View: m.view}
	default:
		return protocol.Standing{}
	}
}

// Status returns the ring as we see it. Until a coordinator has listed the
// members, they are the servers that we know.
func (m *Machine) Status(now time.Time) Status {
	if !m.live(now) {
		return Status{Prefix: m.wanted, Members: m.within(m.wanted), Term: m.view.Term}
	}
	s := Status{m.view.Prefix, m.roster.members, m.view.Term, m.result}
	if s.Members == nil {
		s.Members = m.within(s.Prefix)
	}
	return s
}

// Changed reports whether the coordinator or the list of members has changed since
// the last call.
func (m *Machine) Changed(now time.Time) bool {
	standing, before := m.Standing(now), m.noticed
	m.noticed = notice{standing.Result.Coordinator, standing.RosterHash}
	return m.noticed != before
}

// Handle takes a Survey, Elect or Beat from another server, whose reply is the
// Standing after it.
func (m *Machine) Handle(from *kbucket.Contact, call protocol.Call, now time.Time) []Send {
	switch call := call.(type) {
	case protocol.Survey:
		m.Asked(from, now)
	case protocol.Elect:
		return m.Elect(from, call, now)
	case protocol.Beat:
		m.Beat(from, call, now)
	}
	return nil
}

// Tick does what is due. If survey is true, the driver must survey the servers
// around us and call Surveyed. Call it after every other method, and at Wake.
func (m *Machine) Tick(now time.Time) (sends []Send, survey bool) {
	switch {
	case m.leads(now):
		sends = m.coordinate(now)
	case m.live(now):
		sends = m.resend(now)
	case m.surveyAt.IsZero() && !m.surveying:
		rank := slices.Index(m.within(m.wanted), m.self)
		m.surveyAt = now.Add(time.Duration(max(rank, 0)) * (rankStep + m.step/2))
	}
	if !m.surveying && !m.surveyAt.IsZero() && !now.Before(m.surveyAt) {
		m.surveying, m.surveyAt = true, time.Time{}
		return sends, true
	}
	return sends, false
}

// Wake returns when Tick is next due.
func (m *Machine) Wake(now time.Time) time.Time {
	due := append(make([]time.Time, 0, 4), now.Add(time.Hour))
	if !m.surveying && !m.surveyAt.IsZero() {
		due = append(due, m.surveyAt)
	}
	switch {
	case m.leads(now):
		if len(m.known) > 0 {
			due = append(due, m.beatAt)
		}
	case m.live(now):
		if due = append(due, m.leaseEnd); m.vote != nil && !m.vote.resendAt.IsZero() {
			due = append(due, m.vote.resendAt)
		}
	}
	return slices.MinFunc(due, time.Time.Compare)
}

// doubt has the prefix checked, since we or a proposer have it wrong.
func (m *Machine) doubt(now time.Time) {
	if m.surveyAt.IsZero() && !m.surveying {
		m.surveyAt = now.Add(max(0, m.quietUntil.Sub(now)))
	}
}

// Answer is one server's reply to a survey.
type Answer struct {
	From     *kbucket.Contact
	Standing protocol.Standing
}

// Surveyed takes the answers to a survey, and the servers that did not answer.
// If a ring that covers us still has its lease, we follow it: only a bad link
// to the coordinator was at fault. Otherwise we propose a view of those who
// answered.
func (m *Machine) Surveyed(answers []Answer, silent []peer.ID, now time.Time) []Send {
	m.surveying, m.quietUntil = false, now.Add(BeatEvery)
	m.Observe(slices.DeleteFunc(slices.Clone(m.known), func(c *kbucket.Contact) bool { return slices.Contains(silent, c.ID()) }), m.step)
	proposal := protocol.View{Prefix: m.wanted}
	present, term := []*kbucket.Contact{m.self}, uint64(0)
	for _, a := range append(slices.Clip(answers), Answer{m.self, m.Standing(now)}) {
		if a.From != m.self {
			m.Answered(a.From, a.Standing, now)
			present = append(present, a.From)
		}
		if proposal.Prefix.Contains(a.From.Position()) && a.Standing.View.Term < uint64(now.Add(-termMargin).Unix()) {
			term = max(term, a.Standing.View.Term)
		}
	}
	if m.live(now) && (!m.leads(now) || m.view.Prefix == proposal.Prefix) {
		return nil
	}
	sends := m.Resign(now)
	members := placement.Inside(proposal.Prefix, present...)
	proposal.Term, proposal.Members = term+1, members[:min(len(members), protocol.MaxRing)]
	for _, c := range proposal.Members {
		if c != m.self {
			sends = append(sends, Send{c, protocol.Elect{View: proposal}})
		}
	}
	return append(sends, m.begin(proposal, now)...)
}

// Answered takes the standing in another server's reply.
func (m *Machine) Answered(from *kbucket.Contact, s protocol.Standing, now time.Time) {
	switch {
	case s.Lease <= 0:
	case m.leads(now) && s.View == m.view:
		_, followed := m.followers[from.ID()]
		m.followers[from.ID()], m.listed = s.RosterHash, m.listed && followed
	case s.Result.Coordinator == m.self.ID():
		// Only we know whether we lead, and we do not: we have restarted.
	case s.View == m.view && s.Result.Coordinator == "":
		// Our time for this election stands, or the most patient member would set everyone's.
	case m.accepts(s.View, from, now):
		// A lease that is passed on never grows, so it ends with its coordinator.
		m.adopt(s.View, now.Add(min(s.Lease, m.lease())))
		m.result = s.Result
	case m.leads(now) && s.View.Above(m.view) && s.View.Term <= uint64(now.Unix()) && m.view.Prefix.Contains(from.Position()):
		m.leaseEnd, m.resigned = now, m.view // part of our ring has gone to a greater view
	}
}

// accepts reports whether v should replace the view that we have, if any.
func (m *Machine) accepts(v protocol.ViewID, from *kbucket.Contact, now time.Time) bool {
	switch {
	case v.Term == 0 || v.Term > uint64(now.Unix()) || v == m.resigned:
		return false
	case !v.Prefix.Contains(m.self.Position()) || !v.Prefix.Contains(from.Position()):
		return false
	case m.live(now) && !v.Above(m.view):
		return false
	case v.Prefix.Len()+1 < m.wanted.Len():
		// A server back from isolation must not pull many rings into one.
		m.doubt(now)
		return false
	}
	return true
}

// adopt keeps the election of a view that comes back: a node must not start
// twice in one.
func (m *Machine) adopt(v protocol.ViewID, leaseEnd time.Time) {
	if v != m.view {
		m.vote = nil
		m.roster.set(nil)
	}
	m.view, m.leaseEnd, m.result, m.surveyAt = v, leaseEnd, protocol.Result{}, time.Time{}
}
