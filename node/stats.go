package node

import (
	"cmp"
	"context"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// Stats describes the swarm's ringkad servers.
type Stats struct {
	// Estimate is what EstimateSize returns.
	Estimate int
	// Reach has the count of servers. The rest is summed over those.
	Reach
	// Entries counts copies, so an entry is in it up to 8 times. Deletions and expired
	// entries count for as long as they are kept.
	Entries int64
	// Bytes is what is held for the swarm, and Requests is how many were served per
	// second over about the last minute.
	Bytes, Requests Load
}

// Load is an amount over all servers.
type Load struct {
	Total float64
	// Most is the amount of the busiest server, and Peer is that server.
	Most float64
	Peer peer.ID
}

// Stats asks every ringkad server for its figures. Those that do not answer
// lower the Coverage, and are no error unless none answers.
func (n *Node) Stats(ctx context.Context) (Stats, error) {
	if err := n.inSwarm(ctx); err != nil {
		return Stats{}, err
	}
	var estimate int
	var estimateErr error
	var beside sync.WaitGroup
	sampling, cancel := context.WithCancel(ctx)
	defer cancel()
	beside.Go(func() { estimate, estimateErr = n.member.Tree.Estimate(sampling) })
	tally, err := n.member.Tree.Send(ctx, protocol.Errand{Kind: protocol.Census})
	if err == nil && tally.Servers == 0 {
		err = n.shortfall(tally, "no server gave its figures")
	}
	if err != nil {
		cancel()
	}
	beside.Wait()
	return Stats{estimate, reachOf(tally, kbucket.Prefix{}), tally.Entries, Load(tally.Bytes), Load(tally.Requests)}, cmp.Or(err, estimateErr)
}

// EstimateSize returns about how many ringkad servers there are, from how close together
// they lie around 16 keys. It takes 16 lookups in a swarm of any size, and counts only
// servers that answer this node itself.
func (n *Node) EstimateSize(ctx context.Context) (int, error) {
	if err := n.inSwarm(ctx); err != nil {
		return 0, err
	}
	return n.member.Tree.Estimate(ctx)
}
