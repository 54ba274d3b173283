package node

import (
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
)

// Ring is a server's ring as it sees it: the servers whose positions start with
// one prefix. They elect a coordinator, which sets the pace of repair and has no
// other power.
type Ring struct {
	// Prefix is a string of 0s and 1s, and empty for the whole keyspace.
	Prefix string
	// Members is empty for a client.
	Members []peer.ID
	// Coordinator is empty while there is none.
	Coordinator peer.ID
	// Term rises with each election.
	Term uint64
	// Phases and Messages are what the coordinator's election took.
	Phases, Messages int
	Repair           Repair
}

// Repair says what a server's repair has done since it started.
type Repair struct {
	// Rounds counts those that it led as coordinator, and AloneRounds those that
	// it made by itself.
	Rounds      int64 `json:"rounds"`
	AloneRounds int64 `json:"alone_rounds"`
	// Pulled counts the entries that it fetched from other holders.
	Pulled      int64 `json:"pulled"`
	PulledBytes int64 `json:"pulled_bytes"`
	// Dropped counts the surplus copies that it deleted, and Surplus those that
	// it still keeps.
	Dropped int64 `json:"dropped"`
	Surplus int64 `json:"surplus"`
	// Pulling says that it is fetching now.
	Pulling bool `json:"pulling"`
	// LastRound is when it last took part in a round.
	LastRound time.Time `json:"last_round,omitzero"`
}

// Ring answers at once, without the network.
func (n *Node) Ring() Ring {
	if !n.dht.Serving.Load() {
		return Ring{}
	}
	s := n.entries.Repair.Ring()
	ring := Ring{
		Prefix: s.Prefix.String(), Coordinator: s.Coordinator, Term: s.Term, Phases: s.Phases, Messages: s.Messages,
		Repair: Repair(n.entries.Repair.Stats()),
	}
	for _, c := range s.Members {
		ring.Members = append(ring.Members, c.ID())
	}
	return ring
}

// Token is one message of an election, as its sender passed it on.
type Token struct {
	Term uint64    `json:"term"`
	To   peer.ID   `json:"to"`
	Sent time.Time `json:"sent"`
	// Phase and ID are what its first sender drew. The greatest pair wins.
	Phase int    `json:"phase"`
	ID    uint64 `json:"id,string"`
	// Hop counts the links that it has crossed, this one included.
	Hop int `json:"hop"`
}

// Tokens returns those that the node sent in the last election that it took part in.
func (n *Node) Tokens() []Token {
	tokens := []Token{}
	for _, p := range n.entries.Repair.Passes() {
		tokens = append(tokens, Token{p.Term, p.To, p.At, int(p.Phase), p.ID, int(p.Hop)})
	}
	return tokens
}
