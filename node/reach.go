package node

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/ringkad/ringkad/internal/tree"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// The causes of failure of Broadcast, Listen, Stats and Query.
var (
	// ErrRateLimited means that the node has sent too many of one kind of these, or
	// that servers refused it for their own limits.
	ErrRateLimited = tree.ErrRateLimited
	// ErrNotServing means that the node is a client, which no broadcast or query reaches.
	ErrNotServing = tree.ErrNotServing
	// ErrIncomplete means that too little of the swarm answered to say more.
	ErrIncomplete = errors.New("part of the swarm did not answer")
)

// Reach says how far a broadcast, a count or a query got. It rests on the word of
// the servers that passed it on.
type Reach struct {
	// Servers counts those that confirmed, this node included if it is one.
	Servers int
	// Coverage is the share of the keyspace, or of the prefix, in which every known
	// server confirmed. It is 1 only if all did.
	Coverage float64
	// Messages counts the requests that carried it, those to dead peers too, and
	// Polls the small ones that fetched the confirmations.
	Messages, Polls int
}

// Complete reports whether every known server confirmed.
func (r Reach) Complete() bool { return r.Coverage == 1 }

func reachOf(t protocol.Tally, scope kbucket.Prefix) Reach {
	r := Reach{Servers: int(t.Servers), Coverage: max(1-t.Missed/scope.Share(), 0), Messages: int(t.Messages), Polls: int(t.Polls)}
	if t.Missed > 0 {
		r.Coverage = min(r.Coverage, math.Nextafter(1, 0)) // rounding must not hide a miss
	}
	return r
}

// inSwarm returns nil if the node's table can stand for the swarm.
func (n *Node) inSwarm(ctx context.Context) error {
	if err := n.member.Settled(ctx); err != nil {
		return err
	} else if n.member.CutOff() {
		return ErrCutOff
	} else if !n.dht.Serving.Load() && n.entries.Servers.Len() == 0 {
		return ErrNoServers
	}
	return ctx.Err()
}

// shortfall explains a tally that has missed something.
func (n *Node) shortfall(t protocol.Tally, outcome string) error {
	if n.member.CutOff() {
		return fmt.Errorf("%s: %w: %w", outcome, ErrIncomplete, ErrCutOff)
	} else if t.Throttled > 0 {
		return fmt.Errorf("%s: %w: servers are %w; wait and try again", outcome, ErrIncomplete, ErrRateLimited)
	}
	return fmt.Errorf("%s: %w", outcome, ErrIncomplete)
}
