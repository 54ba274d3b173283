package ring

import (
	"maps"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// tenure is a coordinator's own lease: it leads until it steps down.
const tenure = 100 * 365 * 24 * time.Hour

func (m *Machine) lead(r protocol.Result, now time.Time) {
	m.result, m.leaseEnd, m.beatAt = r, now.Add(tenure), now
	m.followers, m.listed = map[peer.ID]uint64{}, false
	for _, c := range m.roster.members {
		m.followers[c.ID()] = 0
	}
}

func (m *Machine) hurry(now time.Time) {
	if soon := now.Add(beatSoon); soon.Before(m.beatAt) {
		m.beatAt = soon
	}
}

// coordinate beats every server that we know in the region, and lists as members
// those that answer. So joins and leaves need no election.
func (m *Machine) coordinate(now time.Time) (sends []Send) {
	if m.wanted != m.view.Prefix {
		m.doubt(now)
	}
	region := m.within(m.view.Prefix)
	if !m.listed {
		m.list(region, now)
	}
	hash := m.roster.hash
	if now.Before(m.beatAt) {
		return nil
	}
	m.beatAt = now.Add(BeatEvery)
	for _, c := range region {
		beat := protocol.Beat{View: m.view, Result: protocol.Result{Phases: m.result.Phases, Messages: m.result.Messages}, RosterHash: hash}
		if m.followers[c.ID()] != hash {
			beat.Roster = m.roster.members
		}
		if c != m.self {
			sends = append(sends, Send{c, beat})
		}
	}
	return sends
}

// list brings the roster in line with the region's servers that follow us.
func (m *Machine) list(region []*kbucket.Contact, now time.Time) {
	maps.DeleteFunc(m.followers, func(id peer.ID, _ uint64) bool {
		return !slices.ContainsFunc(region, func(c *kbucket.Contact) bool { return c.ID() == id })
	})
	before := m.roster.hash
	m.roster.set(slices.DeleteFunc(slices.Clone(region), func(c *kbucket.Contact) bool {
		_, follows := m.followers[c.ID()]
		return !follows && c != m.self
	}))
	if m.listed = true; m.roster.hash != before {
		m.hurry(now)
	}
}

// Asked takes note of a survey. A coordinator beats the asker soon, as it has
// just joined or has missed its beats.
func (m *Machine) Asked(from *kbucket.Contact, now time.Time) {
	if m.leads(now) && m.view.Prefix.Contains(from.Position()) {
		m.hurry(now)
	}
}

// Beat takes a heartbeat.
func (m *Machine) Beat(from *kbucket.Contact, b protocol.Beat, now time.Time) {
	present := m.live(now) && b.View == m.view
	switch {
	case present && m.result.Coordinator != "" && m.result.Coordinator != from.ID():
		return // a view has one coordinator
	case present && b.Resign:
		m.leaseEnd, m.resigned = now, m.view
		return
	case b.Resign || !present && !m.accepts(b.View, from, now):
		return
	}
	m.adopt(b.View, now.Add(m.lease()))
	m.result, m.result.Coordinator = b.Result, from.ID()
	if b.Roster != nil {
		m.roster.set(b.Roster)
	}
}

// Resign ends our view if we lead it, and spares the members the wait for its lease.
func (m *Machine) Resign(now time.Time) (sends []Send) {
	if !m.leads(now) {
		return nil
	}
	m.leaseEnd, m.resigned = now, m.view
	for _, c := range m.within(m.view.Prefix) {
		if c != m.self {
			sends = append(sends, Send{c, protocol.Beat{View: m.view, Resign: true}})
		}
	}
	return sends
}
