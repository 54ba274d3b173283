package ring

import (
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/election"
	"github.com/ringkad/ringkad/protocol"
)

// Pass is a token that this server sent.
type Pass struct {
	election.Token
	Term uint64
	To   peer.ID
	At   time.Time
}

// note keeps the passes of the latest election, for those who watch. It needs the lock.
func (r *Ring) note(s Send) {
	elect, _ := s.Call.(protocol.Elect)
	if elect.Token == nil {
		return
	} else if len(r.passes) > 0 && r.passes[0].View != elect.Token.View {
		r.passes = nil
	}
	if len(r.passes) < protocol.MaxRing {
		r.passes = append(r.passes, Pass{*elect.Token, elect.View.Term, s.To.ID(), r.config.Now()})
	}
}

// Passes returns the tokens that this server sent in the last election that it took part in.
func (r *Ring) Passes() []Pass {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.passes)
}
