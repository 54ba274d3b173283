package ring

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/election"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// vote is our part in one view's election.
type vote struct {
	view        protocol.View
	predecessor peer.ID
	successor   *kbucket.Contact
	node        election.Node
	sent        int       // tokens
	resendAt    time.Time // zero once there is no need
	announced   bool
}

// order shuffles the members for each view, so that one broken link cannot
// block every election. Ids decide only who passes tokens to whom.
func order(v protocol.View) []*kbucket.Contact {
	hash := v.ID().Hash
	places := make(map[*kbucket.Contact][]byte, len(v.Members))
	for _, c := range v.Members {
		sum := sha256.Sum256(append(binary.BigEndian.AppendUint64(nil, hash), c.ID()...))
		places[c] = sum[:]
	}
	return slices.SortedFunc(slices.Values(v.Members), func(a, b *kbucket.Contact) int { return bytes.Compare(places[a], places[b]) })
}

// lap is how long a token may take to go round.
func (m *Machine) lap(members int) time.Duration { return time.Second + time.Duration(members)*m.step }

// begin adopts a view and sends our first token. The election has until the
// lease ends.
func (m *Machine) begin(v protocol.View, now time.Time) []Send {
	m.adopt(v.ID(), now.Add(4*m.lap(len(v.Members))))
	return m.join(v, now)
}

func (m *Machine) join(v protocol.View, now time.Time) []Send {
	if m.vote != nil {
		return nil
	}
	ring := order(v)
	i := slices.IndexFunc(ring, func(c *kbucket.Contact) bool { return c.ID() == m.self.ID() })
	if i < 0 {
		return nil
	}
	m.roster.set(v.Members)
	m.vote = &vote{
		view: v, predecessor: ring[(i+len(ring)-1)%len(ring)].ID(), successor: ring[(i+1)%len(ring)],
		node: election.Start(m.view.Hash, len(ring), m.draw), resendAt: now,
	}
	return m.resend(now)
}

func (m *Machine) resend(now time.Time) []Send {
	v := m.vote
	if v == nil || v.resendAt.IsZero() || now.Before(v.resendAt) {
		return nil
	}
	token, active := v.node.Token()
	if !active || m.result.Coordinator != "" {
		v.resendAt = time.Time{}
		return nil
	}
	v.resendAt = now.Add(m.lap(len(v.view.Members)))
	return v.pass(token)
}

func (v *vote) pass(t election.Token) []Send {
	v.sent++
	return []Send{{v.successor, protocol.Elect{View: v.view, Token: &t}}}
}

// Elect takes a proposal, a token or a result. Each carries its view, so a lost
// proposal costs nothing.
func (m *Machine) Elect(from *kbucket.Contact, e protocol.Elect, now time.Time) (sends []Send) {
	id := e.View.ID()
	switch {
	case id != m.view && m.accepts(id, from, now):
		sends = m.begin(e.View, now)
	case id != m.view || !m.live(now):
		return nil
	case m.result.Coordinator == "":
		sends = m.join(e.View, now) // we may have had only the view's name
	}
	switch v := m.vote; {
	case v == nil || from.ID() != v.predecessor:
	case e.Token != nil:
		sends = append(sends, m.token(*e.Token, now)...)
	case e.Result.Coordinator != "":
		sends = append(sends, m.announcement(e.Result, now)...)
	}
	return sends
}

func (m *Machine) token(t election.Token, now time.Time) []Send {
	v, before := m.vote, m.vote.node.Role()
	node, out, send := v.node.Receive(t, m.draw)
	if v.node = node; send {
		return v.pass(out)
	}
	if node.Role() != election.Leader || before == election.Leader {
		return nil
	}
	m.lead(protocol.Result{Coordinator: m.self.ID(), Phases: node.Phase(), Messages: v.sent}, now)
	return []Send{{v.successor, protocol.Elect{View: v.view, Result: m.result}}}
}

// announcement passes the result on, adding up the tokens that each has sent.
func (m *Machine) announcement(r protocol.Result, now time.Time) []Send {
	v := m.vote
	if v.announced {
		return nil
	}
	if v.announced = true; r.Coordinator == m.self.ID() {
		if m.leads(now) {
			m.result.Messages = r.Messages
			m.hurry(now)
		}
		return nil
	}
	r.Messages += v.sent
	if m.result.Coordinator == "" {
		m.result, m.leaseEnd = r, now.Add(m.lease())
	}
	return []Send{{v.successor, protocol.Elect{View: v.view, Result: r}}}
}
