package ring

import (
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// SurveyWidth covers a ring and its sibling, which decide a split or a merge.
	SurveyWidth = 32
	// SurveyAllowance is added to a survey's patience.
	SurveyAllowance = time.Second / 2
)

// Survey collects the replies to a lookup of a server's own position. The zero
// value has none.
type Survey struct {
	answers []Answer
	arrived []time.Time
}

// Add takes one reply.
func (s *Survey) Add(from *kbucket.Contact, reply *protocol.Reply, now time.Time) {
	// One that refuses is still joining, or is leaving, and would swallow tokens.
	if reply.Refusal == "" {
		s.answers, s.arrived = append(s.answers, Answer{from, reply.Standing}), append(s.arrived, now)
	}
}

// Conclude hands m the outcome, once the lookup with these candidates has ended.
func (s *Survey) Conclude(m *Machine, candidates []*lookup.Candidate, now time.Time) []Send {
	for i := range s.answers {
		s.answers[i].Standing.Lease -= now.Sub(s.arrived[i])
	}
	var silent []peer.ID
	for _, c := range candidates {
		if c.GivenUp() {
			silent = append(silent, c.Contact.ID())
		}
	}
	return m.Surveyed(s.answers, silent, now)
}
